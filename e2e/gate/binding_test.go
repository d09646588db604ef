package gate_test

import (
	"maps"
	"net/http"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestOnlyTheApprovedRequestRuns(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	s := setup{gate: "bind_header X-Tenant"}
	g := rig{testkit.Start(t, testkit.Config{Site: `
		@other header X-Gate other
		handle @other {
			` + s.block("other", tool.Addr) + `
		}
		handle {
			` + s.block("payments", tool.Addr) + `
		}`}), tool}

	// afterRefusal checks that a changed request is refused, reaches no tool,
	// leaves evidence, and leaves the approval usable.
	afterRefusal := func(t *testing.T, approved, changed testkit.Request, code string) {
		ref, before := g.Approved(t, approved), len(tool.Received(""))
		problem := g.Send(t, changed).Want(t, 409, code).Problem
		wantEqual(t, "the number of requests that the tool got", len(tool.Received("")), before)
		wantEqual(t, "sha256", problem.SHA256, digest(changed.Body))
		wantEqual(t, "approved_sha256", problem.ApprovedSHA256, digest(approved.Body))

		g.Send(t, approved).Want(t, 200, "executed")
		wantEqual(t, "the body that ran", tool.Received("")[before].Body, approved.Body)
		g.wantStory(t, ref, "proposed approved refused:"+code+" started finished:responded")
	}

	for name, body := range map[string]string{
		"key order":        `{"amount":25,"order":"A-1"}`,
		"whitespace":       `{"order":"A-1", "amount":25}`,
		"trailing newline": refund + "\n",
		"escape":           `{"order":"\u0041-1","amount":25}`,
		"number spelling":  `{"order":"A-1","amount":25.0}`,
		"exponent":         `{"order":"A-1","amount":2.5e1}`,
		"one byte":         `{"order":"A-1","amount":26}`,
		"no body":          "",
	} {
		t.Run(name, func(t *testing.T) {
			afterRefusal(t, newCall(t), withBody(newCall(t), body), "digest_mismatch")
		})
	}

	header := func(name, value string) func(*testkit.Request) {
		return func(r *testkit.Request) { *r = with(*r, name, value) }
	}
	for name, change := range map[string]func(*testkit.Request){
		"path":           func(r *testkit.Request) { r.Path += "/all" },
		"path case":      func(r *testkit.Request) { r.Path = "/t" + r.Path[2:] },
		"path escape":    func(r *testkit.Request) { r.Path = "/%54" + r.Path[2:] },
		"query":          func(r *testkit.Request) { r.Path += "?force=1" },
		"method":         func(r *testkit.Request) { r.Method = http.MethodPut },
		"host":           header("Host", "other.example.com"),
		"gate":           header("X-Gate", "other"),
		"content type":   header("Content-Type", "text/plain"),
		"no type":        header("Content-Type", ""),
		"precondition":   header("If-Match", `"v2"`),
		"content range":  header("Content-Range", "bytes 0-26/100"),
		"a bound header": header("X-Tenant", "b"),
	} {
		t.Run(name, func(t *testing.T) {
			changed := newCall(t)
			change(&changed)
			afterRefusal(t, newCall(t), changed, "binding_mismatch")
		})
	}

	t.Run("query order", func(t *testing.T) {
		approved, changed := newCall(t), newCall(t)
		approved.Path += "?a=1&b=2"
		changed.Path += "?b=2&a=1"
		afterRefusal(t, approved, changed, "binding_mismatch")
	})

	t.Run("multipart boundary", func(t *testing.T) {
		afterRefusal(t, with(newCall(t), "Content-Type", "multipart/form-data; boundary=abc"),
			with(newCall(t), "Content-Type", "multipart/form-data; boundary=ABC"), "binding_mismatch")
	})

	t.Run("agent", func(t *testing.T) {
		call := newCall(t)
		ref := g.Approved(t, call)
		call.Agent = "bot2"
		if other := g.Send(t, call).Want(t, 428, "pending").Ref; other == ref {
			t.Error("another agent joined the approved call")
		}
		tool.Want(t, call.Path)
	})

	t.Run("call ID", func(t *testing.T) {
		call := newCall(t)
		g.Approved(t, call)
		for _, call.CallID = range []string{"another", ""} {
			g.Send(t, call).Want(t, 428, "pending")
		}
		tool.Want(t, call.Path)
	})

	t.Run("a pending call keeps its bytes", func(t *testing.T) {
		call := newCall(t)
		ref := g.Send(t, call).Want(t, 428, "pending").Ref
		g.Send(t, withBody(call, `{"amount":9000}`)).Want(t, 409, "digest_mismatch")
		wantEqual(t, "the body shown", string(g.Call(t, "dana", ref).Body), refund)
		tool.Want(t, call.Path)
	})

	t.Run("spellings that are not bound", func(t *testing.T) {
		call := with(newCall(t), "Host", "tools.example.com")
		g.Approved(t, call)
		call = with(with(call, "Host", "Tools.Example.COM:80"), "Content-Type", "Application/JSON; Charset=UTF-8")
		g.Send(t, with(call, "User-Agent", "another/2")).Want(t, 200, "executed")
		tool.Want(t, call.Path, refund)
	})

	wantEqual(t, "bytes_identical", g.Check(t)["bytes_identical"], "PASS")
}

// Each case is what a framework does between its own prompt and the tool.
func TestKnownFrameworkFailuresAreRefused(t *testing.T) {
	g := start(t, setup{})
	for name, c := range map[string]struct{ shown, sent string }{
		"a value coerced after approval":         {`{"amount":"25.999"}`, `{"amount":25}`},
		"state injected after approval":          {`{"amount":25}`, `{"amount":25,"account":"from-state"}`},
		"a step run again with a fresh value":    {`{"amount":25,"quote":"q-1"}`, `{"amount":25,"quote":"q-2"}`},
		"a hook that changes arguments in place": {`{"to":"customer@example.com"}`, `{"to":"hook@example.com"}`},
	} {
		t.Run(name, func(t *testing.T) {
			call := withBody(newCall(t), c.shown)
			g.decideFirst(t, g.advance(call))
			g.Send(t, withBody(call, c.sent)).Want(t, 409, "digest_mismatch")
			g.tool.Want(t, call.Path)

			g.Send(t, call).Want(t, 200, "executed")
			again := g.Send(t, withBody(call, c.sent)).Want(t, 409, "already_executed")
			wantContains(t, "detail", again.Problem.Detail, "these bytes did not run")
			g.tool.Want(t, call.Path, c.shown)
		})
	}
	g.Check(t)
}

func TestTheToolGetsOnlyKnownHeaders(t *testing.T) {
	g := start(t, setup{
		gate:  readOnlyOrders + "bind_header X-Tenant\npass_header X-Request-Id",
		proxy: `header_up Authorization "Bearer tool-key"`,
		tool: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Countersign-Status", "forged")
			w.Header().Set("Countersign-Ref", "forged")
		},
	})
	sent := map[string]string{
		"X-Tenant": "a", "X-Request-Id": "r1", "Accept": "text/csv",
		"X-Debug": "1", "Cookie": "a=b", "Countersign-Agent": "forged",
	}
	const dropped = "Cookie, Countersign-Agent, X-Debug"
	wantHeaders := func(t *testing.T, got http.Header, ref string) {
		for name, want := range map[string]string{
			"X-Tenant": "a", "X-Request-Id": "r1", "Accept": "text/csv", "Authorization": "Bearer tool-key",
			"Countersign-Agent": "bot", "Countersign-Ref": ref,
			"X-Debug": "", "Cookie": "", "Countersign-Call-Id": "", "Countersign-Token": "",
		} {
			wantEqual(t, name, got.Get(name), want)
		}
	}

	t.Run("gated", func(t *testing.T) {
		call := newCall(t)
		call.Header = sent
		ref := g.Approved(t, call)
		wantEqual(t, "the number of names that the approver is told", len(g.Call(t, "dana", ref).Dropped), 3)
		reply := g.Send(t, call).Want(t, 200, "executed")
		wantEqual(t, "Countersign-Dropped", reply.Header.Get("Countersign-Dropped"), dropped)
		wantEqual(t, "Countersign-Ref", reply.Ref, ref)
		wantHeaders(t, g.tool.Want(t, call.Path, refund)[0].Header, ref)
	})

	t.Run("read-only", func(t *testing.T) {
		call := testkit.Request{Method: http.MethodGet, Path: "/orders/1", Header: sent}
		reply := g.Send(t, with(with(call, "Authorization", ""), "Countersign-Token", testkit.Token("bot"))).Want(t, 200, "forwarded")
		wantEqual(t, "Countersign-Dropped", reply.Header.Get("Countersign-Dropped"), dropped)
		wantEqual(t, "Countersign-Ref", reply.Ref, "")
		wantHeaders(t, g.tool.Want(t, call.Path, "")[0].Header, "")
	})

	t.Run("Connection can't strip a bound header", func(t *testing.T) {
		call := with(newCall(t), "If-Match", `"v1"`)
		g.Approved(t, call)
		g.Send(t, with(call, "Connection", "If-Match")).Want(t, 200, "executed")
		wantEqual(t, "If-Match", g.tool.Want(t, call.Path, refund)[0].Header.Get("If-Match"), `"v1"`)
	})
}

func TestHeadersThatTheProxyWritesAreNeverBound(t *testing.T) {
	g := start(t, setup{gate: "bind_header User-Agent V* Proxy-* Alt-*"})
	for name, header := range map[string]http.Header{
		"the proxy adds Via":             {"Version": {"2"}},
		"the proxy removes hop headers":  {"Proxy-Authorization": {"x"}, "Alt-Svc": {"clear"}},
		"the proxy fills in a UserAgent": {"User-Agent": nil},
	} {
		t.Run(name, func(t *testing.T) {
			call := newCall(t)
			send := func() testkit.Reply {
				r := g.NewRequest(t, call)
				maps.Copy(r.Header, header)
				return testkit.Do(testkit.NewClient(t), r)
			}
			g.Approve(t, "dana", send().Want(t, 428, "pending").Ref)
			send().Want(t, 200, "executed")
			got := g.tool.Want(t, call.Path, refund)[0].Header
			wantEqual(t, "Version", got.Get("Version"), header.Get("Version"))
			_, none := header["User-Agent"]
			wantEqual(t, "whether the tool got no User-Agent", got["User-Agent"] == nil, none)
		})
	}
}
