package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// BenchmarkStdio serves the reference memory server in two ways: by a gate's stdio, and by mcp-proxy with no gate.
func BenchmarkStdio(b *testing.B) {
	node, bridge := testkit.Need(b, "node"), testkit.Need(b, "mcp-proxy")
	server := filepath.Join(testkit.Cache(), "mcp/node/node_modules/@modelcontextprotocol/server-memory/dist/index.js")
	dir, port := b.TempDir(), testkit.Port(b)
	memory := filepath.Join(dir, "memory.jsonl")
	g := testkit.Start(b, testkit.Config{Global: "log {\noutput discard\n}", Site: `countersign memory {
		mcp
		tool search_nodes {
			read_only
		}
		tool open_nodes {
			allow ` + "`size(args.names) == 1`" + `
		}
		stdio ` + node + " " + server + ` {
			env MEMORY_FILE_PATH ` + memory + `
		}
	}`})
	cmd := exec.Command(bridge, "--port", fmt.Sprint(port), "--log-level", "ERROR", "--env", "MEMORY_FILE_PATH", memory, node, server)
	cmd.Env = testkit.Environ(dir)
	testkit.Spawn(b, cmd)

	// All connections share one session, so each way has one process of the server.
	sent := 0
	open := func(url, header string) func(connections int, params string) func() float64 {
		var session string
		testkit.Eventually(b, "a session at "+url, func() bool {
			session = postMCP(url, "", `"id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
			return session != ""
		})
		postMCP(url, session, `"method":"notifications/initialized"`)
		return func(connections int, params string) func() float64 {
			return func() float64 {
				first, ids := sent+1, randomIDs(*requests/25)
				sent += len(ids)
				rate, _ := load{urls: []string{url}, connections: connections, count: len(ids), want: `"structuredContent":{"entities":[]`,
					request: func(_, n int) (string, []byte) {
						return header + mcpHeader + "Mcp-Session-Id: " + session + "\r\nCountersign-Call-Id: " + ids[n] + "\r\n",
							fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`, first+n, params)
					}}.run(b)
				return rate
			}
		}
	}
	bridged, gated := open(fmt.Sprint("http://127.0.0.1:", port, "/mcp"), ""), open(g.URL+"/mcp", asAgent)

	pairs := 2 * *rounds
	table(fmt.Sprintf("A stdio server, %d pairs, with the ratios' quartiles:", pairs), "Case", "Calls/s by mcp-proxy", "By `stdio`", "Times mcp-proxy")
	for _, c := range [][2]string{
		{"Read-only", `{"name":"search_nodes","arguments":{"query":"A-1"}}`},
		{"`allow` with a condition", `{"name":"open_nodes","arguments":{"names":["A-1"]}}`},
	} {
		for _, connections := range []int{connections, 1} {
			bases, others := inPairs(pairs, bridged(connections, c[1]), gated(connections, c[1]))
			pairRow(fmt.Sprintf("%s, %d at once", c[0], connections), bases, others)
		}
	}
	verify(b, g)
}
