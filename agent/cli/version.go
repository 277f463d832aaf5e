package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/agent/cli/internal/output"
	"stowage.dev/stowage/agent/internal/version"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version of this binary",
		Example:           "  stowage version -o json",
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := output.AddFlag(cmd, output.JSON, output.YAML)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if format.Structured() {
			return format.Encode(cmd.OutOrStdout(),
				map[string]string{"version": version.String(), "goVersion": runtime.Version(), "platform": platform})
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "stowage %s (%s, %s)\n", version.String(), runtime.Version(), platform)
		return err
	}
	return cmd
}
