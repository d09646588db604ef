package gate_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const halved = `{"order":"A-1","amount":12.50}`

func TestAsk(t *testing.T) {
	g := start(t, setup{gate: readOnlyOrders})

	t.Run("approve", func(t *testing.T) {
		call := newCall(t)
		pending := g.Send(t, call).Want(t, 428, "pending")
		ref := pending.Ref
		wantEqual(t, "ref", pending.Problem.Ref, ref)
		wantContains(t, "review_url", pending.Problem.ReviewURL, g.ConsoleURL+"/")
		wantContains(t, "detail", pending.Problem.Detail, "has not run")
		if pending.Header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
		wantEqual(t, "the ref of a retry", g.Send(t, call).Want(t, 428, "pending").Ref, ref)

		g.Approve(t, "dana", ref)
		g.tool.Want(t, call.Path) // approving runs nothing
		wantEqual(t, "the reply", g.Send(t, call).Want(t, 200, "executed").Body, `{"ok":true}`)
		wantEqual(t, "tool_status", g.Send(t, call).Want(t, 409, "already_executed").Problem.ToolStatus, 200)
		g.tool.Want(t, call.Path, refund)
		events := g.wantStory(t, ref, "proposed approved started finished:responded refused:already_executed")
		wantEqual(t, "the approver", events[1].Approver, "dana")
		wantEqual(t, "result_sha256", events[3].ResultSHA256, digest(`{"ok":true}`))
	})

	t.Run("reject", func(t *testing.T) {
		call := newCall(t)
		ref := g.Send(t, call).Want(t, 428, "pending").Ref
		binding := g.Reject(t, "dana", ref, "Already refunded").Binding
		wantEqual(t, "reason", g.Send(t, call).Want(t, 403, "rejected").Problem.Reason, "Already refunded")

		_, err := g.Console("erin").Decide(t.Context(), ref, api.Decision{Decision: api.Approve, Binding: binding})
		testkit.WantProblem(t, err, 409)
		g.Send(t, call).Want(t, 403, "rejected")
		g.tool.Want(t, call.Path)
	})

	t.Run("revoke", func(t *testing.T) {
		call := newCall(t)
		ref := g.Approved(t, call)
		if _, err := g.Console("erin").Revoke(t.Context(), ref, api.Revocation{Reason: "Withdrawn"}); err != nil {
			t.Fatal(err)
		}
		wantEqual(t, "reason", g.Send(t, call).Want(t, 403, "revoked").Problem.Reason, "Withdrawn")
		g.tool.Want(t, call.Path)
		g.wantStory(t, ref, "proposed approved revoked refused:revoked")
	})

	t.Run("revoke too late", func(t *testing.T) {
		call := newCall(t)
		ref := g.Approved(t, call)
		g.Send(t, call).Want(t, 200, "executed")
		_, err := g.Console("dana").Revoke(t.Context(), ref, api.Revocation{})
		testkit.WantProblem(t, err, 409)
	})

	t.Run("edit", func(t *testing.T) {
		call := newCall(t)
		ref := g.Send(t, call).Want(t, 428, "pending").Ref
		stale := g.Call(t, "erin", ref).Binding
		g.Decide(t, "dana", ref, api.Decision{Decision: api.Approve, Body: []byte(halved)})
		_, err := g.Console("erin").Decide(t.Context(), ref, api.Decision{Decision: api.Approve, Binding: stale})
		testkit.WantProblem(t, err, 409)

		problem := g.Send(t, call).Want(t, 409, "modified").Problem
		wantEqual(t, "approved_body_base64", string(problem.ApprovedBody), halved)
		g.tool.Want(t, call.Path) // the gate never sends an edit itself
		g.Send(t, withBody(call, halved)).Want(t, 200, "executed")
		g.tool.Want(t, call.Path, halved)
		for _, e := range g.Events(t, ref) {
			if e.Type == evidence.Approved {
				wantEqual(t, "disposition", e.Disposition, evidence.Modified)
			}
		}
	})

	t.Run("an edit must be a body that the gate would take", func(t *testing.T) {
		call := newCall(t)
		ref := g.Send(t, call).Want(t, 428, "pending").Ref
		edit := api.Decision{Decision: api.Approve, Binding: g.Call(t, "dana", ref).Binding, Body: []byte(`{"a":1,"a":2}`)}
		_, err := g.Console("dana").Decide(t.Context(), ref, edit)
		testkit.WantProblem(t, err, 400)
		g.Send(t, call).Want(t, 428, "pending")
	})

	t.Run("read-only", func(t *testing.T) {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			g.Send(t, testkit.Request{Method: method, Path: "/orders/1"}).Want(t, 200, "forwarded")
		}
		g.Send(t, testkit.Request{Method: http.MethodDelete, Path: "/orders/1"}).Want(t, 428, "pending")
		g.tool.Want(t, "/orders/1", "", "")
	})

	for id, outcome := range g.Check(t) {
		wantEqual(t, id, outcome, "PASS")
	}
}

func TestHold(t *testing.T) {
	g := start(t, setup{})

	t.Run("approved", func(t *testing.T) {
		call := newCall(t)
		ref, reply := g.hold(t, call)
		g.tool.Want(t, call.Path)
		g.Approve(t, "dana", ref)
		(<-reply).Want(t, 200, "executed")
		g.tool.Want(t, call.Path, refund)
	})

	for status, c := range map[string]struct {
		code     int
		decision api.Decision
	}{
		"rejected": {403, api.Decision{Decision: api.Reject}},
		"modified": {409, api.Decision{Decision: api.Approve, Body: []byte(halved)}},
	} {
		t.Run(status, func(t *testing.T) {
			call := newCall(t)
			ref, reply := g.hold(t, call)
			g.Decide(t, "dana", ref, c.decision)
			(<-reply).Want(t, c.code, status)
			g.tool.Want(t, call.Path)
		})
	}

	t.Run("nobody decides", func(t *testing.T) {
		g.Send(t, with(newCall(t), "Prefer", "wait=1")).Want(t, 428, "pending")
	})

	t.Run("an agent that has left spends nothing", func(t *testing.T) {
		call := newCall(t)
		hangUp := g.sendUntilHangUp(t, held(call))
		ref := g.awaitWaiting(t, call)
		hangUp()
		g.AwaitCall(t, func(c api.Call) bool { return c.Ref == ref && !c.Waiting })
		g.Approve(t, "dana", ref)
		g.tool.Want(t, call.Path)
		g.Send(t, call).Want(t, 200, "executed")
	})

	t.Run("by the gate's own setting", func(t *testing.T) {
		g.Reload(t, setup{gate: "hold 50s"}.config(g.tool))
		call := newCall(t)
		reply := g.Go(t, call)
		g.Approve(t, "dana", g.awaitWaiting(t, call))
		(<-reply).Want(t, 200, "executed")
	})

	t.Run("no longer than max_hold", func(t *testing.T) {
		g.Reload(t, setup{gate: "max_hold 100ms"}.config(g.tool))
		g.Send(t, with(newCall(t), "Prefer", "wait=86400")).Want(t, 428, "pending")
	})
}

func TestApproveFirst(t *testing.T) {
	g := start(t, setup{gate: readOnlyOrders})
	refused := func(t *testing.T, a api.Approval, status int) {
		t.Helper()
		_, err := g.Console("dana").DecideFirst(t.Context(), a)
		testkit.WantProblem(t, err, status)
	}

	t.Run("by digest, twice", func(t *testing.T) {
		call := newCall(t)
		ref := g.decideFirst(t, g.advance(call)).Ref
		wantEqual(t, "the ref of a repeat", g.decideFirst(t, g.advance(call)).Ref, ref)
		g.tool.Want(t, call.Path)
		g.Send(t, call).Want(t, 200, "executed")
		refused(t, g.advance(call), 409)
		g.Send(t, call).Want(t, 409, "already_executed")
		g.tool.Want(t, call.Path, refund)
		g.wantStory(t, ref, "proposed approved started finished:responded refused:already_executed")
	})

	t.Run("by body, with a query and headers", func(t *testing.T) {
		call := with(with(withBody(newCall(t), "a=1"), "If-Match", "v1"), "Content-Type", "text/plain")
		path := call.Path
		call.Path += "?x=%41"
		a := g.advance(call)
		a.SHA256, a.Body, a.ContentType, a.Headers = "", []byte("a=1"), new("text/plain"), map[string]string{"if-match": "v1"}
		g.decideFirst(t, a)
		g.Send(t, call).Want(t, 200, "executed")
		wantEqual(t, "the target", g.tool.Want(t, path, "a=1")[0].URI, call.Path)
	})

	t.Run("no body", func(t *testing.T) {
		call := withBody(newCall(t), "")
		call.Method = http.MethodDelete
		g.decideFirst(t, g.advance(call))
		g.Send(t, call).Want(t, 200, "executed")
	})

	t.Run("a rejection", func(t *testing.T) {
		call := newCall(t)
		a := g.advance(call)
		a.Decision, a.Reason = api.Reject, "No"
		g.decideFirst(t, a)
		refused(t, g.advance(call), 409)
		wantEqual(t, "reason", g.Send(t, call).Want(t, 403, "rejected").Problem.Reason, "No")
		g.tool.Want(t, call.Path)
	})

	t.Run("the app's own edit", func(t *testing.T) {
		call := newCall(t)
		a := g.advance(withBody(call, halved))
		a.Body, a.ProposedSHA256 = []byte(halved), digest(refund)
		g.decideFirst(t, a)
		g.Send(t, call).Want(t, 409, "modified")
		g.Send(t, withBody(call, halved)).Want(t, 200, "executed")
		g.tool.Want(t, call.Path, halved)
	})

	t.Run("of a call that is already waiting", func(t *testing.T) {
		call := newCall(t)
		_, reply := g.hold(t, call)
		refused(t, g.advance(withBody(call, halved)), 409)
		g.decideFirst(t, g.advance(call))
		(<-reply).Want(t, 200, "executed")
	})

	t.Run("of a read-only tool", func(t *testing.T) {
		refused(t, g.advance(testkit.Request{Method: http.MethodGet, Path: "/orders/1", CallID: "read"}), 409)
	})

	for name, spoil := range map[string]func(*api.Approval){
		"no call ID":         func(a *api.Approval) { a.CallID = "" },
		"no agent":           func(a *api.Approval) { a.Agent = "" },
		"an unknown gate":    func(a *api.Approval) { a.Gate = "nowhere" },
		"a relative URL":     func(a *api.Approval) { a.URL = "/refunds" },
		"no digest":          func(a *api.Approval) { a.SHA256 = "" },
		"a short digest":     func(a *api.Approval) { a.SHA256 = "abc" },
		"two bodies":         func(a *api.Approval) { a.Body = []byte(halved) },
		"an unbound header":  func(a *api.Approval) { a.Headers = map[string]string{"X-Tenant": "a"} },
		"an unknown verdict": func(a *api.Approval) { a.Decision = "maybe" },
	} {
		t.Run(name, func(t *testing.T) {
			call := newCall(t)
			a := g.advance(call)
			spoil(&a)
			refused(t, a, 400)
			g.Send(t, call).Want(t, 428, "pending")
		})
	}
	g.Check(t)
}

func TestExpiry(t *testing.T) {
	g := start(t, setup{gate: `
		tool slow_to_run POST /*-approved {
			ask {
				approval_ttl 100ms
			}
		}
		tool slow_to_decide POST /* {
			ask {
				pending_ttl 300ms
			}
		}`})

	t.Run("approved", func(t *testing.T) {
		call := newCall(t)
		ref := g.Approved(t, call)
		g.AwaitState(t, ref, "expired")
		g.Send(t, call).Want(t, 403, "expired")
		g.wantStory(t, ref, "proposed approved expired refused:expired")
	})

	t.Run("pending", func(t *testing.T) {
		call := newCall(t)
		ref := g.Send(t, held(call)).Want(t, 403, "expired").Ref
		_, err := g.Console("dana").Decide(t.Context(), ref, api.Decision{Decision: api.Approve, Binding: g.Call(t, "dana", ref).Binding})
		testkit.WantProblem(t, err, 409)
		g.Send(t, call).Want(t, 403, "expired")
	})

	g.tool.Want(t, "")
	wantEqual(t, "rejected_not_executed", g.Check(t)["rejected_not_executed"], "PASS")
}

func TestCallIDs(t *testing.T) {
	g := start(t, setup{gate: "call_id_from meta.id"})
	anonymous := func(t *testing.T) testkit.Request {
		call := newCall(t)
		call.CallID = ""
		return call
	}

	t.Run("where they come from", func(t *testing.T) {
		call := withBody(anonymous(t), `{"meta":{"id":"from-body"}}`)
		keyed := with(call, "Idempotency-Key", `"from-key"`)
		for want, r := range map[string]testkit.Request{
			"from-body": call, "from-key": keyed, "from-header": with(keyed, "Countersign-Call-Id", "from-header"),
		} {
			wantEqual(t, "call_id", g.Call(t, "dana", g.Send(t, r).Want(t, 428, "pending").Ref).CallID, want)
		}
	})

	t.Run("with none, each run needs its own approval", func(t *testing.T) {
		call := anonymous(t)
		first := g.Approved(t, call)
		g.Send(t, withBody(call, halved)).Want(t, 428, "pending")
		wantEqual(t, "the ref that ran", g.Send(t, call).Want(t, 200, "executed").Ref, first)

		second := g.Send(t, call).Want(t, 428, "pending").Ref
		g.tool.Want(t, call.Path, refund)
		if twin := g.Call(t, "dana", second).Duplicate; twin == nil || twin.Ref != first || twin.State != "responded" {
			t.Errorf("the approver is told of twin %+v, want %s", twin, first)
		}
	})

	t.Run("with none, a rejection sticks", func(t *testing.T) {
		call := anonymous(t)
		g.Reject(t, "dana", g.Send(t, call).Want(t, 428, "pending").Ref, "No")
		g.Send(t, call).Want(t, 403, "rejected")
		g.tool.Want(t, call.Path)
	})

	t.Run("with none, an edit is found", func(t *testing.T) {
		call := anonymous(t)
		ref := g.Send(t, call).Want(t, 428, "pending").Ref
		g.Decide(t, "dana", ref, api.Decision{Decision: api.Approve, Body: []byte(halved)})
		g.Send(t, call).Want(t, 409, "modified")
		wantEqual(t, "the ref that ran", g.Send(t, withBody(call, halved)).Want(t, 200, "executed").Ref, ref)
		g.tool.Want(t, call.Path, halved)
	})

	t.Run("the longest", func(t *testing.T) {
		call := newCall(t)
		call.CallID = strings.Repeat("x", 200)
		g.Send(t, call).Want(t, 428, "pending")
	})
	g.Check(t)
}
