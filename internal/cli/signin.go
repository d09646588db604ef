package cli

import (
	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
)

func signInCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sign-in",
		Short: "Print a link that signs a browser in to the console, once",
		Args:  cobra.NoArgs,
	}
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, _ []string) error {
		link, err := client.SignInLink(cmd.Context())
		if err != nil {
			return err
		}
		return printResult(cmd, link, "%s\n", text.Line(link.URL))
	})
}
