package cli

import (
	"net/url"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/connect"
)

func connectCommand() *cobra.Command {
	var tokenFile string
	cmd := &cobra.Command{
		Use:   "connect URL",
		Short: "Be a stdio MCP server that relays to a gate",
		Long: `Relay MCP between standard input and output and the gate at URL. Give this command
to a client that can only start one. The agent's token is read from --token-file
for each request, or else from $COUNTERSIGN_AGENT_TOKEN.`,
		Example: `  countersign connect https://mcp.example.com/mcp --token-file agent.token`,
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "read the agent's token from `FILE`")
	token := func() (string, error) { return agentToken(tokenFile) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if u, err := url.Parse(args[0]); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return unusable("give the gate's MCP endpoint, as https://mcp.example.com/mcp")
		}
		if _, err := token(); err != nil {
			return exit(exitUnusable, err)
		}
		relay := &connect.Relay{URL: args[0], Token: token, Out: cmd.OutOrStdout(), Log: cmd.ErrOrStderr()}
		return relay.Run(cmd.Context(), cmd.InOrStdin())
	}
	return cmd
}
