package cli

import (
	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
)

func revokeCommand() *cobra.Command {
	var revocation api.Revocation
	cmd := &cobra.Command{
		Use:     "revoke REF",
		Short:   "Take back an approval that has not been spent",
		Example: `  countersign revoke REF --reason "The customer withdrew the request"`,
		Args:    cobra.ExactArgs(1),
	}
	remote := remoteFlags(cmd)
	cmd.Flags().StringVar(&revocation.Reason, "reason", "", "why, in words that stay in the evidence")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := remote.client()
		if err != nil {
			return err
		}
		call, err := client.Revoke(cmd.Context(), args[0], revocation)
		if err != nil {
			return err
		}
		return printDecided(cmd, remote, call)
	}
	return cmd
}
