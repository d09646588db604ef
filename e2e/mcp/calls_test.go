package mcp_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestCalls(t *testing.T) {
	g := start(t, plain, `
		bind_meta acme/tenant
		tool get_* {
			read_only
		}
		tool refund {
			deny  "args.amount > 1000" "Over the limit"
			allow "args.amount <= 20"
		}`)

	t.Run("pending, approved, run once", func(t *testing.T) {
		const arguments = `{ "b":1.0, "a":"\u00e9" }`
		first := g.Send(t, call("a\"1", "once", arguments, `"_meta":{"progressToken":1}`))
		refusal(t, first, "pending", "did not run", "same arguments", g.Call(t, "audit", first.Ref).ReviewURL)
		if id := gjson.Get(first.Body, "id").Str; id != `a"1` {
			t.Errorf("the answer's id is %q", id)
		}
		retry := call(2, "once", arguments, `"_meta":{"progressToken":2}`)
		if again := refusal(t, g.Send(t, retry), "pending"); again.Ref != first.Ref {
			t.Errorf("a retry opened call %s beside %s", again.Ref, first.Ref)
		}
		shown := g.Call(t, "dana", first.Ref)
		if !shown.MCP || shown.Tool != "once" || string(shown.Body) != arguments || shown.SHA256 != digest(arguments) {
			t.Errorf("the approver was shown %+v", shown)
		}
		g.Approve(t, "dana", first.Ref)
		g.ran(t, "once")

		g.Send(t, retry).Want(t, 200, "executed")
		if e := g.event(t, first.Ref, evidence.Started); e.SHA256 != digest(arguments) || e.BodySHA256 != digest(retry.Body) {
			t.Errorf("started = %+v", e)
		}
		if twin := refusal(t, g.Send(t, retry), "pending"); twin.Ref == first.Ref {
			t.Error("a request after the start joined the spent call")
		}
		g.ran(t, "once", arguments)
		if got := g.server.Received("/mcp"); got[len(got)-1].Body != retry.Body {
			t.Errorf("the server got %s", got[len(got)-1].Body)
		}
	})

	t.Run("a held call runs when it is approved", func(t *testing.T) {
		answer := g.Go(t, held(call(1, "held", `{"n":"held"}`)))
		g.Approve(t, "dana", g.awaitHold(t, `{"n":"held"}`, true))
		(<-answer).Want(t, 200, "executed")
		g.ran(t, "held", `{"n":"held"}`)
	})

	t.Run("resultType is given to the revisions that have it", func(t *testing.T) {
		for version, want := range map[string]string{"": "", "2025-11-25": "", "2026-07-28": "complete"} {
			r := g.Send(t, with(call(1, "typed", `{}`), "Mcp-Protocol-Version", version))
			if got := gjson.Get(r.Body, "result.resultType").Str; got != want {
				t.Errorf("on %q, resultType is %q", version, got)
			}
		}
	})

	t.Run("rejected", func(t *testing.T) {
		r := call(1, "rejected", `{}`)
		g.Reject(t, "dana", g.Send(t, r).Ref, `not "today"`)
		refusal(t, g.Send(t, r), "rejected", "did not run", `not "today"`)
		g.ran(t, "rejected")
	})

	t.Run("edited", func(t *testing.T) {
		r := call(1, "edited", `{"to":"a"}`)
		ref := g.Send(t, r).Ref
		for _, bad := range []string{`[1]`, `{"to":`, `{"to":1,"to":2}`} {
			_, err := g.Console("dana").Decide(t.Context(), ref, api.Decision{Decision: "approve", Binding: g.Call(t, "dana", ref).Binding, Body: []byte(bad)})
			testkit.WantProblem(t, err, 400)
		}
		g.Decide(t, "dana", ref, api.Decision{Decision: "approve", Body: []byte("{\n  \"to\": \"<b>\"\n}\n")})
		refusal(t, g.Send(t, r), "modified", "did not run", `{"to":"<b>"}`)
		g.ran(t, "edited")
		if ran := g.Send(t, call(2, "edited", `{"to":"<b>"}`)).Want(t, 200, "executed"); ran.Ref != ref {
			t.Errorf("the edit ran as %s, not %s", ran.Ref, ref)
		}
		g.ran(t, "edited", `{"to":"<b>"}`)
	})

	t.Run("rules read the arguments", func(t *testing.T) {
		refusal(t, g.Send(t, call(1, "refund", `{"amount":5000}`)), "denied", "Over the limit")
		refusal(t, g.Send(t, call(1, "refund", `{}`)), "policy_error")
		refusal(t, g.Send(t, call(1, "refund", `{"amount":5,"Amount":5000}`)), "bad_request")
		refusal(t, g.Send(t, call(1, "refund", `{"amount":500}`)), "pending")
		g.Send(t, call(1, "refund", `{"amount":5}`)).Want(t, 200, "executed")
		g.Send(t, call(1, "get_order", `{}`)).Want(t, 200, "forwarded")
		g.ran(t, "refund", `{"amount":5}`)
		g.ran(t, "get_order", `{}`)
	})

	t.Run("the content type hides no call", func(t *testing.T) {
		for _, contentType := range []string{"", "text/plain", "application/x-www-form-urlencoded"} {
			refusal(t, g.Send(t, with(call(1, "typeless", `{}`), "Content-Type", contentType)), "pending")
			refusal(t, g.Send(t, with(call(1, "refund", `{"amount":5000}`), "Content-Type", contentType)), "denied")
		}
		g.ran(t, "typeless")
	})

	t.Run("what is bound", func(t *testing.T) {
		const arguments, meta = `{"a":1,"b":2}`, `"_meta":{"countersign/call-id":"c1","acme/tenant":"x"}`
		ref := g.approved(t, call(1, "bound", arguments, meta, `"extra":1`))
		for status, changed := range map[string][]testkit.Request{
			"digest_mismatch": {
				call(1, "bound", `{"b":2,"a":1}`, meta, `"extra":1`),
				call(1, "bound", `{"a":1, "b":2}`, meta, `"extra":1`),
			},
			"binding_mismatch": {
				call(1, "other", arguments, meta, `"extra":1`),
				call(1, "bound", arguments, meta),
				call(1, "bound", arguments, meta, `"extra":1.0`),
				call(1, "bound", arguments, meta, `"extra":1`, `"task":{}`),
				call(1, "bound", arguments, strings.Replace(meta, `"x"`, `"y"`, 1), `"extra":1`),
			},
		} {
			for _, r := range changed {
				refusal(t, g.Send(t, r), status, "did not run")
			}
		}
		refusal(t, g.Send(t, with(call(1, "bound", arguments, meta, `"extra":1`), "Countersign-Call-Id", "c2")), "bad_request")
		refusal(t, g.Send(t, call(1, "bound", arguments, `"_meta":{"countersign/call-id":"c 1"}`)), "bad_request")
		g.ran(t, "bound")
		g.ran(t, "other")

		same := with(call(9, "bound", arguments, `"extra":1`, `"_meta":{"trace":"t","acme/tenant":"x"}`),
			"Countersign-Call-Id", "c1", "Mcp-Session-Id", "another")
		if ran := g.Send(t, same).Want(t, 200, "executed"); ran.Ref != ref {
			t.Errorf("ran as %s, not %s", ran.Ref, ref)
		}
		refusal(t, g.Send(t, same), "already_executed")
		g.ran(t, "bound", arguments)
	})

	t.Run("absent arguments are zero bytes", func(t *testing.T) {
		r := with(post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bare"}}`), "Prefer", "wait=0")
		if c := g.Call(t, "audit", g.approved(t, r)); c.SHA256 != digest("") {
			t.Errorf("sha256 = %s", c.SHA256)
		}
		refusal(t, g.Send(t, call(1, "bare", `{}`)), "pending")
		g.Send(t, r).Want(t, 200, "executed")
		g.ran(t, "bare", "")
	})

	t.Run("approved before the call", func(t *testing.T) {
		_, err := g.Console("dana").DecideFirst(t.Context(), api.Approval{
			Agent: "bot", CallID: "first", Gate: "tools", Method: "POST", URL: g.URL + "/mcp",
			Tool: "first", SHA256: digest(`{"n":1}`),
			MCPParams: map[string]json.RawMessage{"task": []byte(`{"ttl":5}`), "_meta": []byte(`{"acme/tenant":"x"}`)},
		})
		if err != nil {
			t.Fatal(err)
		}
		const meta = `"_meta":{"countersign/call-id":"first","acme/tenant":"x"}`
		refusal(t, g.Send(t, call(1, "first", `{"n":1}`, meta)), "binding_mismatch")
		g.Send(t, call(1, "first", `{"n":1}`, meta, `"task":{"ttl":5}`)).Want(t, 200, "executed")
		g.ran(t, "first", `{"n":1}`)
	})

	t.Run("a server that is down", func(t *testing.T) {
		r := call(1, "down", `{}`)
		g.approved(t, r)
		g.server.Down()
		refusal(t, g.Send(t, r), "not_sent")
		g.server.Up(t)
		g.Send(t, r).Want(t, 200, "executed")
		g.ran(t, "down", `{}`)
	})

	g.Check(t)
}

func TestOnlyTheProtocolPasses(t *testing.T) {
	g := start(t, plain, "pass_method acme/status\ntool * {\nallow\n}")
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	refund := call(1, "refund", `{"region":"eu"}`)
	to := func(method, path string, r testkit.Request) testkit.Request {
		r.Method, r.Path = method, path
		return r
	}

	refused := map[string]struct {
		r            testkit.Request
		status, code int
	}{
		"call in a batch":    {post(`[` + ping + `,` + refund.Body + `]`), 400, -32600},
		"repeated method":    {post(`{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call","params":{"name":"a"}}`), 400, -32600},
		"Method":             {post(`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call","params":{"name":"a"}}`), 400, -32600},
		"repeated name":      {call(1, "a", `{}`, `"name":"b"`), 400, -32600},
		"Arguments":          {call(1, "a", `{}`, `"Arguments":{"n":1}`), 400, -32600},
		"no id":              {post(`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}`), 400, -32600},
		"no name":            {post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{}}`), 400, -32602},
		"invalid JSON":       {post(ping[:20]), 400, -32700},
		"trailing JSON":      {post(ping + refund.Body), 400, -32700},
		"deep JSON":          {post(strings.Repeat("[", 8<<20)), 400, -32600},
		"UTF-7":              {with(post(ping), "Content-Type", "text/plain; charset=utf-7"), 400, -32600},
		"wrong Mcp-Name":     {with(refund, "Mcp-Name", "get_order"), 400, -32020},
		"wrong Mcp-Method":   {with(post(ping), "Mcp-Method", "tools/call"), 400, -32020},
		"foreign Mcp-Param":  {with(refund, "Mcp-Param-Region", "us"), 400, -32020},
		"undefined method":   {post(`{"jsonrpc":"2.0","id":1,"method":"tools/run"}`), 404, -32601},
		"Tools/Call":         {post(strings.Replace(refund.Body, "tools/call", "Tools/Call", 1)), 404, -32601},
		"undefined in batch": {post(`[` + ping + `,{"jsonrpc":"2.0","method":"tools/run"}]`), 404, -32601},
		"call in a GET":      {to("GET", "/mcp", refund), 400, -32600},
		"PUT":                {to("PUT", "/mcp", refund), 405, -32600},
		"another path":       {to("POST", "/admin", refund), 404, -32600},
		"a path below":       {to("POST", "/mcp/x", post(ping)), 404, -32600},
		"discovery":          {to("GET", "/.well-known/oauth-protected-resource", post("")), 404, -32600},
	}
	for name, tc := range refused {
		r := g.Send(t, tc.r)
		if r.Code != tc.status || r.Status != "bad_request" || gjson.Get(r.Body, "error.code").Int() != int64(tc.code) {
			t.Errorf("%s: %d %s %s", name, r.Code, r.Status, r.Body)
		}
	}
	stranger := post(ping)
	stranger.Agent = "-"
	g.Send(t, stranger).Want(t, 401, "unauthenticated")
	g.Send(t, to("POST", "/mcp?countersign_token="+testkit.Token("bot"), stranger)).Want(t, 401, "unauthenticated")
	g.Send(t, with(refund, "Content-Encoding", "gzip")).Want(t, 415, "unsupported_encoding")
	g.server.Want(t, "")
	g.event(t, "", evidence.Refused)

	for _, r := range []testkit.Request{
		post(ping),
		post(`{"jsonrpc":"2.0","id":1,"method":"acme/status"}`),
		post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`),
		post(`{"jsonrpc":"2.0","id":0,"result":{"action":"accept"}}`),
		post(`[` + ping + `,{"jsonrpc":"2.0","id":2,"method":"tools/list"}]`),
		with(to("GET", "/mcp", post("")), "Last-Event-Id", "7"),
		to("DELETE", "/mcp", post("")),
		with(refund, "Prefer", "", "Mcp-Method", "tools/call", "Mcp-Name", "refund", "Mcp-Param-Region", "eu"),
	} {
		r = with(r, "Mcp-Session-Id", "s1", "Mcp-Protocol-Version", "2025-03-26")
		if answer := g.Send(t, r); answer.Code/100 != 2 || answer.Status != "forwarded" && answer.Status != "executed" {
			t.Fatalf("%s %s: %d %s %s", r.Method, r.Body, answer.Code, answer.Status, answer.Body)
		}
		all := g.server.Received("/mcp")
		got := all[len(all)-1]
		if got.Body != r.Body || got.Header.Get("Authorization") != "" {
			t.Errorf("sent %s, and the server got %+v", r.Body, got)
		}
		for name, value := range r.Header {
			if got.Header.Get(name) != value {
				t.Errorf("sent %s: %s, and the server got %q", name, value, got.Header.Get(name))
			}
		}
	}
	g.Check(t)
}

func TestBindingAcceptHeadersLeavesCallsRunnable(t *testing.T) {
	g := start(t, plain, "bind_header Accept*")
	r := with(call(1, "write", `{}`), "Accept-Encoding", "br", "Accept-Language", "en", "Countersign-Call-Id", "c1")
	g.approved(t, r)
	refusal(t, g.Send(t, with(r, "Accept-Language", "fr")), "binding_mismatch")
	g.ran(t, "write")
	g.Send(t, r).Want(t, 200, "executed")
	g.ran(t, "write", `{}`)
	if got := g.server.Received("")[0].Header; got.Get("Accept-Language") != "en" || got.Get("Accept-Encoding") != "gzip" {
		t.Errorf("the server got %v", got)
	}
}
