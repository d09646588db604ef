package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

const toolHiveConfig = `name: bench
groupRef: bench
backends:
  - {name: tool, url: "http://%s/mcp", transport: streamable-http}
incomingAuth: {type: anonymous}
outgoingAuth: {source: inline, default: {type: unauthenticated}}
aggregation: {conflictResolution: prefix, conflictResolutionConfig: {prefixFormat: "{workload}_"}}
audit: {enabled: true, logFile: %q}
`

// toolHive starts another MCP gateway before the same tool, with its audit log
// on. It returns nil, and says so, if thv is not in PATH.
func toolHive(b *testing.B, t *tool, base *contender) *contender {
	thv, err := exec.LookPath("thv")
	if err != nil {
		fmt.Println("ToolHive is left out: thv is not in PATH. scripts/bench installs it.")
		return nil
	}
	dir, port := b.TempDir(), testkit.Port(b)
	config, audit := filepath.Join(dir, "vmcp.yaml"), filepath.Join(dir, "audit.log")
	if err := os.WriteFile(config, fmt.Appendf(nil, toolHiveConfig, t.addr, audit), 0o600); err != nil {
		b.Fatal(err)
	}
	cmd := exec.Command(thv, "vmcp", "serve", "--config", config, "--port", fmt.Sprint(port))
	cmd.Env = append(testkit.Environ(dir), "TOOLHIVE_SKIP_UPDATE_CHECK=true", "TOOLHIVE_USAGE_METRICS_ENABLED=false")
	process, url := testkit.Spawn(b, cmd), fmt.Sprint("http://127.0.0.1:", port, "/mcp")

	// Each connection is a client with a session of its own.
	sessions := make([]string, connections)
	for i := range sessions {
		testkit.Eventually(b, "a session with ToolHive", func() bool {
			if process.Exited() {
				b.Fatal(process.Output())
			}
			sessions[i] = postMCP(url, "", `"id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
			return sessions[i] != ""
		})
		postMCP(url, sessions[i], `"method":"notifications/initialized"`)
	}
	sent := 0
	b.Cleanup(func() {
		if log, _ := os.ReadFile(audit); strings.Count(string(log), "\n") < sent {
			b.Errorf("ToolHive's audit log has fewer lines than the %d calls", sent)
		}
	})
	return &contender{name: "ToolHive with its audit log, MCP", base: base, pid: process.PID(), prepare: func() load {
		first, count := sent+1, *requests/10
		sent += count
		return load{urls: []string{url}, connections: connections, count: count, request: func(c, n int) (string, []byte) {
			return mcpHeader + "Mcp-Session-Id: " + sessions[c] + "\r\n", toolCall(first+n, "tool_refund")
		}}
	}}
}

// postMCP returns the session that the answer names, if any.
func postMCP(url, session, members string) string {
	req, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(`{"jsonrpc":"2.0",`+members+`}`))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	req.Header.Set("Countersign-Token", testkit.Token("bot")) // for a gate; other servers ignore it
	if session != "" {
		req.Header.Set("Mcp-Session-Id", session)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return ""
	}
	defer res.Body.Close()
	return res.Header.Get("Mcp-Session-Id")
}
