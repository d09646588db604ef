package sdks_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// Countersign's own clients read RFC 9457, so a gate's style must not hide a reason or an edit from them.
func TestOwnClientsAtAStyledGate(t *testing.T) {
	t.Parallel()
	source := filepath.Join(testkit.Root(), "clients")
	for name, c := range map[string]struct {
		start func(*testing.T, *world) client
		call  string // takes a call ID
	}{
		"python": {func(t *testing.T, w *world) client {
			code := fmt.Sprintf("import os, sys\nsys.path.append(%q)\nimport countersign\nclient = countersign.Gate(%q, os.environ['AGENT_TOKEN'])", filepath.Join(source, "python", "src"), w.url)
			return w.drive(t, pythonCommand(t, code), testkit.Token("bot"))
		}, `client.call("/refunds", {"amount": 25}, call_id=%q, wait=0.2, accept_edit=True).text`},
		"typescript": {func(t *testing.T, w *world) client {
			code := fmt.Sprintf("import { Gate } from %q;\nconst client = new Gate(%q, process.env.AGENT_TOKEN);\n", filepath.Join(source, "typescript", "src", "index.ts"), w.url)
			return w.drive(t, nodeCommand(t, code), testkit.Token("bot"))
		}, `client.call("/refunds", {amount: 25}, {callId: %q, wait: 0.2, acceptEdit: true}).then((r) => r.text)`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, "Stripe", "http", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "done") })
			own := c.start(t, w)
			call := func(id string) outcome { return own(fmt.Sprintf(c.call, id)) }
			open := func(id string) string {
				call(id).has(t, "Not executed (pending): This call has not run")
				pending := w.Call(t, "dana", w.Calls(t, api.Filter{State: "pending"})[0].Ref)
				if len(pending.Dropped) > 0 {
					t.Errorf("the approver is warned that %v are dropped", pending.Dropped)
				}
				return pending.Ref
			}
			w.Reject(t, "dana", open("c1"), "Too much")
			call("c1").has(t, "Not executed (rejected)", "Reason: Too much")
			w.Decide(t, "dana", open("c2"), api.Decision{Decision: api.Approve, Body: []byte(`{"amount":5}`)})
			call("c2").has(t, "An approver edited the call", "done")
			w.tool.Want(t, "", `{"amount":5}`)
		})
	}
}
