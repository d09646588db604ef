package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
)

func showCommand() *cobra.Command {
	var onlyBody bool
	cmd := &cobra.Command{
		Use:   "show REF",
		Short: "Print the whole request of a call",
		Long: `Print a call and its whole request. Invisible, control and direction characters
are written by name, as in ‹U+202E›, and a body that is not text is written in hex.
The evidence records that an approver was shown the call.`,
		Example: `  countersign show REF
  countersign show REF --body > edited.json`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&onlyBody, "body", false, "write only the body's exact bytes, to a file or a pipe")
	remoteCommand(cmd, usualTimeout, func(client *api.Client, args []string) error {
		out := cmd.OutOrStdout()
		if onlyBody && isTerminal(out) {
			return unusable("--body writes an agent's bytes as they are, which could control your terminal: send them to a file or a pipe")
		}
		call, err := client.Call(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case !onlyBody:
			return printResult(cmd, call, "%s", describe(call, time.Now()))
		case call.Body == nil:
			return errors.New("the body is not available: " + whyNoArguments)
		}
		_, err = out.Write(call.Body)
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("body", "json")
	return cmd
}
