package policy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestMCPGateFollowsTheSamePolicy(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"done"}]}}`, gjson.GetBytes(body, "id").Raw)
	}))
	config := func(mode string) testkit.Config {
		return testkit.Config{Site: site(tool, "mode "+mode+`
			mcp
			hold 0
			replay_results 1h
			tool refund_* {
				deny 'tool == "refund_all" || args.amount > 10000'
				ask {
					approvals 2
					from finance
				}
			}`)}
	}
	g := testkit.Start(t, config("enforce"))
	id := 0
	send := func(callID, name, arguments, status string, received int) testkit.Reply {
		t.Helper()
		id++
		reply := g.Send(t, testkit.Request{
			Path: "/mcp", CallID: callID, Header: map[string]string{"Accept": "application/json, text/event-stream"},
			Body: fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, name, arguments),
		})
		if got := len(tool.Received("")); reply.Status != status || got != received {
			t.Fatalf("got %s after %d requests to the tool, want %s after %d: %s", reply.Status, got, status, received, reply.Body)
		}
		return reply
	}

	send("a", "refund_all", `{}`, "denied", 0)
	send("b", "Refund_one", `{"amount":10001}`, "denied", 0)
	send("c", "refund_one", `{"amount":"5"}`, "policy_error", 0)
	ref := send("d", "refund_one", `{"amount":5}`, "pending", 0).Ref
	g.Approve(t, "dana", ref)
	send("d", "refund_one", `{"amount":5}`, "pending", 0)
	g.Approve(t, "erin", ref)
	g.Run(t, "ops", "freeze", "--gate", "payments").Want(t, 0)
	send("d", "refund_one", `{"amount":5}`, "frozen", 0)
	g.Run(t, "ops", "unfreeze", "--gate", "payments").Want(t, 0)
	send("d", "refund_one", `{"amount":5}`, "executed", 1)
	if body := send("d", "refund_one", `{"amount":5}`, "replayed", 1).Body; !strings.Contains(body, "done") || gjson.Get(body, "id").Int() != int64(id) {
		t.Errorf("request %d got %s", id, body)
	}
	g.Check(t)

	g.Reload(t, config("shadow"))
	send("e", "refund_all", `{}`, "shadowed", 2)
}
