package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

func approveCommand() *cobra.Command {
	var editFile string
	decision := api.Decision{Decision: api.Approve}
	cmd := &cobra.Command{
		Use:   "approve REF",
		Short: "Approve a call, as it is or edited",
		Long: `Show a call and ask whether to approve it. A script gives --binding instead: the
digest that "show" printed for the request that was reviewed.

Approving runs nothing. The call runs when the agent sends the approved bytes.`,
		Example: `  countersign approve REF
  countersign approve REF --binding DIGEST
  countersign approve REF --edit edited.json --reason "Half is due"`,
		Args: cobra.ExactArgs(1),
	}
	remote := remoteFlags(cmd)
	decisionFlags(cmd, &decision)
	cmd.Flags().StringVar(&editFile, "edit", "", "approve the body in `FILE` in place of the agent's")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if decision.Binding == "" && !isTerminal(cmd.InOrStdin()) {
			return unusable(`there is no terminal to ask on: review the call with "show", then give its --binding`)
		}
		if cmd.Flags().Changed("edit") {
			if decision.Body, err = os.ReadFile(editFile); err != nil {
				return exit(exitUnusable, err)
			}
		}
		return decide(cmd, remote, args[0], decision)
	}
	return cmd
}

func decisionFlags(cmd *cobra.Command, d *api.Decision) {
	cmd.Flags().StringVar(&d.Binding, "binding", "", "decide without asking, if the call's binding is this `DIGEST`")
	cmd.Flags().StringVar(&d.Reason, "reason", "", "why, in words that stay in the evidence")
}

// decide sends a decision. If it names no binding, the call is shown first,
// and the decision is for what was shown.
func decide(cmd *cobra.Command, remote *remote, ref string, d api.Decision) error {
	client, err := remote.client()
	if err != nil {
		return err
	}
	if d.Binding == "" {
		call, err := client.VerifiedCall(cmd.Context(), ref)
		if err != nil {
			return err
		}
		if err := confirm(cmd, call, d); err != nil {
			return err
		}
		d.Binding = call.Binding
	}
	call, err := client.Decide(cmd.Context(), ref, d)
	if err != nil {
		return err
	}
	return printDecided(cmd, remote, call)
}

func confirm(cmd *cobra.Command, call api.Call, d api.Decision) error {
	out := cmd.ErrOrStderr() // standard output may be JSON
	fmt.Fprint(out, describe(call, time.Now()))
	if call.State != "pending" && call.State != "approved" || !isTerminal(cmd.InOrStdin()) {
		return nil // there is nothing to decide, as the console will say, or nobody to ask
	}
	question := "Reject"
	if d.Decision == api.Approve {
		question = "Approve"
	}
	if d.Body != nil {
		var edit description
		edit.body("\nYour edit, which replaces that body", d.Body)
		fmt.Fprint(out, edit.String())
		question += " your edit of"
	}
	fmt.Fprintf(out, "\n%s call %s from %s? [y/N] ", question, text.Line(call.Ref), text.Line(call.Agent))
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was decided")
	}
	return nil
}

func printDecided(cmd *cobra.Command, remote *remote, call api.Call) error {
	if remote.json {
		return printJSON(cmd.OutOrStdout(), call)
	}
	content := fmt.Sprintf("Call %s is %s.", call.Ref, call.State)
	switch {
	case call.State == "pending":
		content = fmt.Sprintf("Call %s has %d of %s.", call.Ref, len(call.Votes), wording.Requirement(&call))
	case call.State == "approved" && call.Revision > 1:
		content += fmt.Sprintf(" It runs once, when %s sends the edited bytes (SHA-256 %s).", call.Agent, call.SHA256)
	case call.State == "approved":
		content += fmt.Sprintf(" It runs once, when %s sends these exact bytes.", call.Agent)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), text.Line(content))
	return err
}
