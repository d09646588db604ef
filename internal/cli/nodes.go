package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

func nodesCommand() *cobra.Command {
	var enforce string
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the nodes of a cluster, and those whose policy is not in force",
		Long: `Nodes lists the gates that share a PostgreSQL store. A node whose policy is not
the one in force is lagging, and refuses calls to the gates that differ.

A policy that has been replaced does not come back just because a node starts
with it. To go back to one on purpose, an operator names such a node with --enforce.`,
		Args: cobra.NoArgs,
	}
	remote := remoteFlags(cmd)
	cmd.Flags().StringVar(&enforce, "enforce", "", "put the policy of the node `ID` in force on all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		method, path := http.MethodGet, "/nodes"
		if cmd.Flags().Changed("enforce") {
			if enforce == "" {
				return unusable("--enforce needs the ID of a node")
			}
			method, path = http.MethodPost, "/nodes/"+url.PathEscape(enforce)+"/enforce"
		}
		client, err := remote.client()
		if err != nil {
			return err
		}
		var list api.NodeList
		if err := client.Do(cmd.Context(), method, path, nil, &list); err != nil {
			return err
		}
		if remote.json {
			return printJSON(cmd.OutOrStdout(), list)
		}
		return printNodes(cmd.OutOrStdout(), list.Nodes, time.Now())
	}
	return cmd
}

func printNodes(w io.Writer, nodes []api.Node, now time.Time) error {
	if len(nodes) == 0 {
		_, err := fmt.Fprintln(w, "This gate is no part of a cluster: its store is a bbolt file.")
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tHOST\tUP\tSEEN\tPOLICY")
	for _, n := range nodes {
		policy := "in force"
		if len(n.Lagging) > 0 {
			policy = "lagging: " + strings.Join(n.Lagging, ", ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s ago\t%s\n",
			text.Line(n.ID), text.Line(n.Host), wording.Span(now.Sub(n.StartedAt)), wording.Span(now.Sub(n.SeenAt)), text.Line(policy))
	}
	return table.Flush()
}
