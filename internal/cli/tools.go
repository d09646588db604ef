package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

func toolsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "Show how MCP servers have changed their pinned tools",
		Args:  cobra.NoArgs,
	}
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, _ []string) error {
		var list api.ToolChangeList
		if err := client.Do(cmd.Context(), http.MethodGet, "/tools", nil, &list); err != nil {
			return err
		}
		return printResult(cmd, list, "%s", cmp.Or(describeToolChanges(list), "No pinned tool has changed.\n"))
	})
}

func acceptCommand() *cobra.Command {
	var a api.Acceptance
	cmd := &cobra.Command{
		Use:   "accept GATE TOOL",
		Short: "Pin the new definition of an MCP tool",
		Long: `Accept a tool as its server now defines it. The model is then given that definition,
and the tool's read_only and allow apply again. Without --sha256 the difference is
shown first, and you are asked to confirm.`,
		Example: `  countersign accept files cleanup`,
		Args:    cobra.ExactArgs(2),
	}
	cmd.Flags().StringVar(&a.SHA256, "sha256", "", "accept without asking, if the definition has this `DIGEST`")
	cmd.Flags().StringVar(&a.Reason, "reason", "", "why, in words that stay in the evidence")
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, args []string) error {
		a.Gate, a.Tool = args[0], args[1]
		var list api.ToolChangeList
		if a.SHA256 == "" {
			if err := client.Do(cmd.Context(), http.MethodGet, "/tools?"+url.Values{"gate": {a.Gate}, "tool": {a.Tool}}.Encode(), nil, &list); err != nil {
				return err
			}
			fmt.Fprint(cmd.ErrOrStderr(), describeToolChanges(list)) // standard output may be JSON
			switch {
			case len(list.Changes) != 1 || list.Changes[0].SHA256 == "":
				return errors.New("that tool has no change to accept")
			case !isTerminal(cmd.InOrStdin()):
				return unusable("nobody can be asked here: give --sha256 %s", list.Changes[0].SHA256)
			}
			if err := ask(cmd, "Accept this definition"); err != nil {
				return err
			}
			a.SHA256 = list.Changes[0].SHA256
		}
		if err := client.Do(cmd.Context(), http.MethodPost, "/tools/accept", a, &list); err != nil {
			return err
		}
		return printResult(cmd, list, "%s is pinned.\n", text.Line(a.Tool))
	})
}

func describeToolChanges(list api.ToolChangeList) string {
	d := description{labelWidth: 7}
	for _, c := range list.Changes {
		d.row("Gate", c.Gate)
		d.row("Tool", c.Tool)
		d.row("Since", timestamp(c.Since))
		d.row("Digest", c.SHA256)
		d.WriteString(wording.ToolChange(&c) + "\n")
		d.changes("The difference", wording.Redefinitions(&c))
		d.WriteString("\n")
	}
	if list.More > 0 {
		d.WriteString("And " + wording.Plural(list.More, "more tool") + ".\n")
	}
	return d.String()
}
