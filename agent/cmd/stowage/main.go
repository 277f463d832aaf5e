// Command stowage is the node agent, the controller and the operator's tool.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/agent/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	var settings modeFlags
	root := &cobra.Command{
		Use:   "stowage",
		Short: "Node-local storage for Kubernetes",
		Long: "Stowage gives pods storage on their own node's disk.\n\n" +
			"The subcommands are for operators. The flags of the command itself are for the pods that the chart runs.",
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if settings.mode == "" {
				return command.Help()
			}
			return settings.run(command)
		},
	}
	settings.register(root.Flags())
	cli.AddCommands(root)
	return root
}
