package web_test

import (
	"fmt"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// limited is a gate that denies refunds over a limit, and wants finance for those over 100.
func limited(tool *testkit.Tool, limit int) testkit.Config {
	return testkit.Config{Site: fmt.Sprintf(`countersign payments {
		tool refund POST /refunds {
			deny "args.amount > %d" "Over the refund limit"
			ask "args.amount > 100" {
				from finance
			}
		}
		reverse_proxy %s
	}`, limit, tool.Addr)}
}

func TestAnEditThatCouldNotBeApprovedStaysInTheForm(t *testing.T) {
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, limited(tool, 1000))
	call := testkit.Request{Path: "/refunds", CallID: "edit", Body: `{"amount":50,"memo":"a"}`}
	ref := g.Send(t, call).Want(t, 428, "pending").Ref
	binding := g.Call(t, "audit", ref).Binding
	v := newVisitor(t, g.ConsoleURL).signIn("omar")
	review := func(fields ...string) testkit.Reply {
		return v.post("/calls/"+ref+"/edit", append(fields, "binding", binding)...)
	}

	want(t, review("field-0", "5000", "field-1", "my words"), 403, "Over the refund limit", "\n5000</textarea>", "\nmy words</textarea>")
	want(t, review("view", "whole", "body", `{"amount": 5000}`), 403, "Over the refund limit", ": 5000}</textarea>")
	want(t, review("field-0", "500"), 403, "would not count", "\n500</textarea>")
	want(t, review("field-0", "60"), 200, "1 change")
	if c := g.Call(t, "audit", ref); c.Revision != 1 || len(c.Votes) != 0 {
		t.Errorf("a review changed the call: %+v", c)
	}
	g.Send(t, call).Want(t, 428, "pending")
	tool.Want(t, call.Path)
}
