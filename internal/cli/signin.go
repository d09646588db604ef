package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/text"
)

func signInCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sign-in",
		Short: "Print a link that signs a browser in to the console, once",
		Args:  cobra.NoArgs,
	}
	remote := remoteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := remote.client()
		if err != nil {
			return err
		}
		link, err := client.SignInLink(cmd.Context())
		if err != nil {
			return err
		}
		if remote.json {
			return printJSON(cmd.OutOrStdout(), link)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), text.Line(link.URL))
		return err
	}
	return cmd
}
