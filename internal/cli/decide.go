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
	decisionFlags(cmd, &decision)
	cmd.Flags().StringVar(&editFile, "edit", "", "approve the body in `FILE` in place of the agent's")
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, args []string) (err error) {
		if decision.Binding == "" && !isTerminal(cmd.InOrStdin()) {
			return unusable(`there is no terminal to ask on: review the call with "show", then give its --binding`)
		}
		if cmd.Flags().Changed("edit") {
			decision.Body, err = os.ReadFile(editFile)
			if err != nil {
				return exit(exitUnusable, err)
			}
		}
		return decide(cmd, client, args[0], decision)
	})
}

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
	decisionFlags(cmd, &decision)
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, args []string) error {
		return decide(cmd, client, args[0], decision)
	})
}

func revokeCommand() *cobra.Command {
	var revocation api.Revocation
	cmd := &cobra.Command{
		Use:     "revoke REF",
		Short:   "Take back an approval that has not been spent",
		Example: `  countersign revoke REF --reason "The customer withdrew the request"`,
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&revocation.Reason, "reason", "", "why, in words that stay in the evidence")
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, args []string) error {
		call, err := client.Revoke(cmd.Context(), args[0], revocation)
		if err != nil {
			return err
		}
		return printDecided(cmd, call)
	})
}

func decisionFlags(cmd *cobra.Command, d *api.Decision) {
	cmd.Flags().StringVar(&d.Binding, "binding", "", "decide without asking, if the call's binding is this `DIGEST`")
	cmd.Flags().StringVar(&d.Reason, "reason", "", "why, in words that stay in the evidence")
}

// decide sends a decision. If it names no binding, the call is shown first,
// and the decision is for what was shown.
func decide(cmd *cobra.Command, client *api.Client, ref string, d api.Decision) error {
	if d.Binding == "" {
		call, err := client.Call(cmd.Context(), ref)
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
	return printDecided(cmd, call)
}

func confirm(cmd *cobra.Command, call api.Call, d api.Decision) error {
	out := cmd.ErrOrStderr() // standard output may be JSON
	fmt.Fprint(out, describe(call, time.Now()))
	if call.State != "pending" && call.State != "approved" || !isTerminal(cmd.InOrStdin()) {
		return nil // nobody can be asked, or the call has ended and the console will refuse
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
	if word := strings.ToLower(strings.TrimSpace(answer)); word != "y" && word != "yes" {
		return errors.New("nothing was decided")
	}
	return nil
}

func printDecided(cmd *cobra.Command, call api.Call) error {
	content := fmt.Sprintf("Call %s is %s.", call.Ref, call.State)
	switch {
	case call.State == "pending":
		content = fmt.Sprintf("Call %s has %d of %s.", call.Ref, len(call.Votes), wording.Requirement(&call))
	case call.State == "approved" && call.Revision > 1:
		content += fmt.Sprintf(" It runs once, when %s sends the edited bytes (SHA-256 %s).", call.Agent, call.SHA256)
	case call.State == "approved":
		content += fmt.Sprintf(" It runs once, when %s sends these exact bytes.", call.Agent)
	}
	return printResult(cmd, call, "%s\n", text.Line(content))
}
