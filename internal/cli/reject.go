package cli

import (
	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
)

func rejectCommand() *cobra.Command {
	decision := api.Decision{Decision: api.Reject}
	cmd := &cobra.Command{
		Use:   "reject REF",
		Short: "Reject a call",
		Long: `Reject a call for good. The agent is told the reason. Without --binding the call
is shown first, and on a terminal you are asked to confirm.`,
		Example: `  countersign reject REF --reason "The order was already refunded"`,
		Args:    cobra.ExactArgs(1),
	}
	remote := remoteFlags(cmd)
	decisionFlags(cmd, &decision)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return decide(cmd, remote, args[0], decision)
	}
	return cmd
}
