package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

func callsCommand() *cobra.Command {
	var filter api.Filter
	var limit int
	cmd := &cobra.Command{
		Use:   "calls",
		Short: "List calls: by default, those that wait for a decision",
		Example: `  countersign calls
  countersign calls --state all --agent support-bot --json`,
		Args: cobra.NoArgs,
	}
	remote := remoteFlags(cmd)
	cmd.Flags().StringVar(&filter.State, "state", "pending", "pending, approved, running, responded, unknown, rejected, expired, revoked or all")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "only this agent's calls")
	cmd.Flags().StringVar(&filter.Tool, "tool", "", "only calls to this tool")
	cmd.Flags().IntVar(&limit, "limit", 100, "list at most this many; 0 lists all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if limit < 0 {
			return unusable("--limit can't be negative")
		}
		client, err := remote.client()
		if err != nil {
			return err
		}
		if filter.State == "all" {
			filter.State = ""
		}
		calls := []api.Call{}
		for {
			page, err := client.Calls(cmd.Context(), filter)
			if err != nil {
				return err
			}
			calls, filter.Cursor = append(calls, page.Calls...), page.Next
			if limit > 0 && len(calls) > limit {
				calls = calls[:limit]
				defer fmt.Fprintln(cmd.ErrOrStderr(), "There are more: raise --limit, or give --limit 0 for all.")
				break
			}
			if page.Next == "" {
				break
			}
		}
		if remote.json {
			return printJSON(cmd.OutOrStdout(), api.CallList{Calls: calls})
		}
		if len(calls) == 0 {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace("No "+filter.State), "calls.")
			return err
		}
		return printCalls(cmd.OutOrStdout(), calls, time.Now())
	}
	return cmd
}

func printCalls(w io.Writer, calls []api.Call, now time.Time) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "REF\tSTATE\tAGE\tVOTES\tAGENT\tGATE\tTOOL\tREQUEST")
	for _, c := range calls {
		cells := []string{
			c.Ref, c.State, wording.Span(now.Sub(c.CreatedAt)), fmt.Sprintf("%d/%d", len(c.Votes), c.ApprovalsNeeded),
			c.Agent, c.Gate, cmp.Or(c.Tool, "-"), c.Method + " " + c.URL,
		}
		for i, cell := range cells {
			cells[i] = text.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
