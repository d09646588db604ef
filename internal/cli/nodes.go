package cli

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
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
	cmd.Flags().StringVar(&enforce, "enforce", "", "put the policy of the node `ID` in force on all")
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, _ []string) error {
		method, path := http.MethodGet, "/nodes"
		if cmd.Flags().Changed("enforce") {
			if enforce == "" {
				return unusable("--enforce needs the ID of a node")
			}
			method, path = http.MethodPost, "/nodes/"+url.PathEscape(enforce)+"/enforce"
		}
		var list api.NodeList
		if err := client.Do(cmd.Context(), method, path, nil, &list); err != nil {
			return err
		}
		return printResult(cmd, list, "%s", describeNodes(list.Nodes))
	})
}

func describeNodes(nodes []api.Node) string {
	if len(nodes) == 0 {
		return "This gate is no part of a cluster: its store is a bbolt file.\n"
	}
	rows := [][]string{{"ID", "HOST", "UP", "SEEN", "POLICY"}}
	for _, n := range nodes {
		policy := "in force"
		if len(n.Lagging) > 0 {
			policy = "lagging: " + strings.Join(n.Lagging, ", ")
		}
		rows = append(rows, []string{n.ID, n.Host, wording.Span(time.Since(n.StartedAt)), wording.Span(time.Since(n.SeenAt)) + " ago", policy})
	}
	return table(rows)
}
