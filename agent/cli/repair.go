package cli

import (
	"context"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/cli/internal/repair"
)

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair CLAIM",
		Short: "Check and repair an idle volume's filesystem",
		Long: `Have the volume's node run e2fsck or xfs_repair on it, and show the output. No pod may
be running on the claim. A repair can drop damaged files, so take a snapshot first if you can.`,
		Example: "  stowage repair data -n shop",
		Args:    arguments("CLAIM"),
	}
	return planned(cmd, claimNames, func(ctx context.Context, s *session, args []string) (*plan.Plan, error) {
		name, err := claimName(args[0])
		if err != nil {
			return nil, err
		}
		return repair.Plan(ctx, s.Set, s.namespace, name, s.out)
	})
}
