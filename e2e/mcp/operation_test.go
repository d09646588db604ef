package mcp_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

func TestConfigMistakesNameTheirLine(t *testing.T) {
	for options, message := range map[string]string{
		"mcp mcp":                      "exact path",
		"mcp /a?b":                     "exact path",
		"mcp /a /b":                    "at most the endpoint's path",
		"mcp {\ntoken_in_url\n}":       "beside it",
		"bind_meta tenant":             "only for an MCP gate",
		"mcp\npass_method Tools/Call":  "pass_method can't name",
		"mcp\nbind_meta progressToken": "changes with each retry",
		"mcp\npass_oauth":              "header_up can't change Authorization",
	} {
		site := "countersign tools {\n" + options + "\nreverse_proxy 127.0.0.1:1 {\nheader_up Authorization x\n}\n}"
		testkit.New(t, testkit.Config{Site: site}).Run(t, "", "adapt").Want(t, 1, message, "Caddyfile:")
	}
}

func TestOperation(t *testing.T) {
	streaming := func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			plain(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, ": open\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	server := testkit.NewTool(t, http.HandlerFunc(streaming))
	configWith := func(options string) testkit.Config {
		return testkit.Config{Site: "log\ncountersign tools {\n" + options + "\nmcp /v1/rpc\nreverse_proxy " + server.Addr + "\n}"}
	}
	g := rig{testkit.Start(t, configWith("token_in_url\nreplay_results 1m")), server}
	at := func(path string, r testkit.Request) testkit.Request {
		r.Path = path
		return r
	}

	t.Run("only the configured path is open", func(t *testing.T) {
		g.Send(t, call(1, "path", `{}`)).Want(t, 404, "bad_request")
		server.Want(t, "")
	})

	t.Run("a token in the URL goes no further", func(t *testing.T) {
		r := at("/v1/rpc?a=1&countersign_token="+testkit.Token("bot2")+"&b=2", call(1, "by_url", `{}`))
		r.Agent = "-"
		if c := g.Call(t, "dana", g.approved(t, r)); c.Agent != "bot2" || c.URL != g.URL+"/v1/rpc?a=1&b=2" {
			t.Errorf("the approver was shown %s calling %s", c.Agent, c.URL)
		}
		g.Send(t, r).Want(t, 200, "executed")
		if got := server.Want(t, "/v1/rpc", r.Body)[0].URI; got != "/v1/rpc?a=1&b=2" {
			t.Errorf("the server got %s", got)
		}
		r.Path = "/v1/rpc?countersign_token=" + testkit.Token("dana")
		g.Send(t, r).Want(t, 401, "unauthenticated")
		g.Await(t, `"/v1/rpc\?countersign_token=REDACTED"`)
		if strings.Contains(g.Output(), "test-token-") {
			t.Error("a token is in the log")
		}
	})

	t.Run("a retry gets the stored reply under its own id", func(t *testing.T) {
		const id = `"_meta":{"countersign/call-id":"again"}`
		first := at("/v1/rpc", call(1, "again", `{}`, id))
		g.approved(t, first)
		g.Send(t, first).Want(t, 200, "executed")
		if r := g.Send(t, at("/v1/rpc", call("two", "again", `{}`, id))).Want(t, 200, "replayed"); r.Body != reply(`"two"`, done) {
			t.Errorf("replayed %s", r.Body)
		}
		g.ran(t, "again", `{}`)
	})

	t.Run("a freeze is worded for the model", func(t *testing.T) {
		ops := g.Console("ops")
		if err := ops.Do(t.Context(), "POST", "/freeze", api.Freeze{Reason: "drill"}, nil); err != nil {
			t.Fatal(err)
		}
		r := refusal(t, g.Send(t, at("/v1/rpc", call(1, "frozen", `{}`))), "frozen")
		if code := gjson.Get(r.Body, `result._meta.countersign/problem.code`).Str; code != "frozen" {
			t.Errorf("the result's _meta gives the code %q", code)
		}
		g.ran(t, "frozen")
		if err := ops.Do(t.Context(), "POST", "/unfreeze", api.Freeze{}, nil); err != nil {
			t.Fatal(err)
		}
	})

	t.Run("shadow mode sends a call, but nothing ambiguous", func(t *testing.T) {
		g.Reload(t, configWith("mode shadow"))
		ref := g.Send(t, at("/v1/rpc", call(1, "shadow", `{}`))).Want(t, 200, "shadowed").Ref
		if e := g.event(t, ref, evidence.Finished); e.ResultSHA256 != digest(reply("1", done)) {
			t.Errorf("finished = %+v", e)
		}
		g.Send(t, at("/v1/rpc", call(1, "shadow", `{}`, `"Name":"b"`))).Want(t, 400, "bad_request")
		g.ran(t, "shadow", `{}`)
		g.Reload(t, configWith("hold 5m"))
	})

	t.Run("a shutdown answers holds, and does not wait for streams", func(t *testing.T) {
		stream, err := testkit.NewClient(t).Do(g.NewRequest(t, testkit.Request{Method: "GET", Path: "/v1/rpc"}))
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Body.Close()
		answer := g.Go(t, at("/v1/rpc", held(call(1, "stopped", `{"n":0}`))))
		g.awaitHold(t, `{"n":0}`, true)
		g.Stop(t)
		refusal(t, <-answer, "pending")
		g.ran(t, "stopped")
	})
}

func TestServe(t *testing.T) {
	upstream := sdkServer(false, "refund", "get_order")
	server := testkit.NewTool(t, upstream)
	g := rig{testkit.New(t, testkit.Config{}), server}
	serve := testkit.Spawn(t, g.Command(t, "", "serve", "--mcp", "--upstream", server.URL+"/api/mcp/", "--read-only", "get_*",
		"--data-dir", g.DataDir, "--listen", strings.TrimPrefix(g.URL, "http://"), "--console", strings.TrimPrefix(g.ConsoleURL, "http://")))
	endpoint := serve.Await(t, `(http://\S+\?countersign_token=)'`)[1]
	token := func(role string) string {
		text, err := os.ReadFile(filepath.Join(g.DataDir, role+".token"))
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(text))
	}
	approver := &api.Client{URL: g.ConsoleURL, Token: token("approver")}
	c := goClient(t, &mcp.StreamableClientTransport{Endpoint: endpoint + token("agent")})

	const arguments = `{"amount":1,"order":"A1"}`
	c.begin("get_order", arguments)
	c.want(t, false)
	c.begin("refund", arguments)
	var pending api.CallList
	testkit.Eventually(t, "a held call", func() bool {
		pending, _ = approver.Calls(t.Context(), api.Filter{State: "pending"})
		return len(pending.Calls) == 1 && pending.Calls[0].Waiting
	})
	g.ran(t, "refund")
	if _, err := approver.Decide(t.Context(), pending.Calls[0].Ref, api.Decision{Decision: "approve", Binding: pending.Calls[0].Binding}); err != nil {
		t.Fatal(err)
	}
	c.want(t, false, "refunded 1")
	g.ran(t, "refund", arguments)
	if len(server.Received("/api/mcp/")) != len(server.Received("")) {
		t.Error("the server was called at another path")
	}
}

// Each request of a client may reach a different node.
func TestCluster(t *testing.T) {
	result := reply("7", done)
	resumable := puppet(map[string]string{"e1": data(result)})
	server := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Session-Id") == "resumable" {
			resumable(w, r)
		} else {
			asking(w, r)
		}
	}))
	c := config(server.Addr, "hold 5m\ntool allowed {\nallow\n}")
	c.App = fmt.Sprintf("postgres %q", pgtest.Start(t).DSN(t))
	a, b := rig{testkit.Start(t, c), server}, rig{testkit.New(t, c), server}
	if err := os.Mkdir(b.DataDir, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"log.key", "arguments.key"} {
		key, err := os.ReadFile(filepath.Join(a.DataDir, name))
		if err != nil {
			t.Fatal(err)
		}
		b.WriteFile(t, filepath.Join("data", name), string(key))
	}
	b.Start(t)

	t.Run("a cancellation at another node", func(t *testing.T) {
		for i := range 10 { // the approval races the news of the cancellation
			h := a.hold(t, fmt.Sprint("cancelled", i), i, "bot", "s1")
			b.Send(t, cancel(i, "s1")).Want(t, 202, "forwarded")
			h.wasCancelled(t)
		}
		h := a.hold(t, "woken", 99, "bot", "s1")
		b.Send(t, cancel(99, "s1"))
		refusal(t, <-h.answer, "pending")
	})

	t.Run("a next round at another node", func(t *testing.T) {
		first := with(call(1, "round", `{}`), "Host", "tools.example")
		echo := with(call(2, "round", `{}`, `"requestState":"state"`), "Host", "tools.example")
		a.approved(t, first)
		a.Send(t, first).Want(t, 200, "executed")
		b.Send(t, echo).Want(t, 200, "executed")
		if again := a.Send(t, echo); again.Status == "executed" {
			t.Error("the echo ran at both nodes")
		}
		a.ran(t, "round", `{}`, `{}`)
	})

	t.Run("a stream resumed at another node", func(t *testing.T) {
		ref := a.Send(t, with(call(7, "allowed", streamed("id: e1\ndata:\n\n")), "Mcp-Session-Id", "resumable")).Ref
		b.Send(t, with(testkit.Request{Method: "GET", Path: "/mcp"}, "Mcp-Session-Id", "resumable", "Last-Event-Id", "e1"))
		if e := a.event(t, ref, evidence.Finished); e.ResultSHA256 != digest(result) {
			t.Errorf("finished = %+v", e)
		}
	})

	a.Check(t)
}
