package policy_test

import (
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestNoGateSpendsOrReplaysAnothersCall(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	gate := func(name, options string) string {
		return "handle /" + name + " {\ncountersign " + name + " {\n" + options + "\nreverse_proxy " + tool.Addr + "\n}\n}\n"
	}
	allow := "replay_results 1h\ntool all * /** {\nallow\n}\n"
	g := testkit.Start(t, testkit.Config{Site: gate("own", "replay_results 1h") + gate("other", allow) + gate("shadow", allow+"mode shadow")})
	at := func(gate string) testkit.Request { return testkit.Request{Path: "/" + gate, CallID: "X", Body: `{}`} }
	ref := g.Approved(t, at("own"))

	g.Send(t, at("other")).Want(t, 409, "binding_mismatch")
	shadowed := g.Send(t, at("shadow")).Want(t, 200, "shadowed").Ref
	if c := g.Call(t, "dana", ref); c.State != "approved" || shadowed == ref {
		t.Fatalf("the shadow gate ran %s, and left %+v", shadowed, c)
	}
	if e := event(t, g, shadowed, evidence.Refused); e.Code != "binding_mismatch" || e.Gate != "shadow" || !e.Shadow {
		t.Errorf("the shadow gate recorded %+v", e)
	}

	g.Send(t, at("own")).Want(t, 200, "executed")
	g.Send(t, at("own")).Want(t, 200, "replayed")
	g.Send(t, at("other")).Want(t, 409, "already_executed")
	g.Send(t, at("shadow")).Want(t, 200, "shadowed")
	tool.Want(t, "/own", `{}`)
	tool.Want(t, "/other")
	tool.Want(t, "/shadow", `{}`, `{}`)

	g.Run(t, "", "check", g.WriteFile(t, "all.jsonl", g.Export(t)), "--key", g.WriteFile(t, "key", g.Key(t))).Want(t, 1, "rejected_not_executed")
	receipt := g.WriteFile(t, "receipt.jsonl", g.Fetch(t, "/evidence?call="+ref))
	g.Run(t, "", "check", receipt, "--key", g.WriteFile(t, "key", g.Key(t))).Want(t, 3, "3 PASS, 0 FAIL")
}
