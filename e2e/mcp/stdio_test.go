package mcp_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func stateless(id any, tool, arguments string, meta ...string) testkit.Request {
	return mirrored(call(id, tool, arguments, `"_meta":{`+strings.Join(append(meta, newest+"{}"), ",")+"}"), "tools/call", tool)
}

func TestAStdioServerGetsTheApprovedBytesOnce(t *testing.T) {
	s := startStage(t, "resume", "")
	in := s.open(t)
	const arguments = `{"b": "caf\u00e9 <&>",  "a":1.0}`
	r := in(with(call("x", "write", arguments), "Countersign-Call-Id", "1"))
	ref := s.approved(t, r)
	s.wantGot(t, "write", 0)
	s.Send(t, r).Want(t, 200, "executed")
	refusal(t, s.Send(t, r), "already_executed")
	if got := s.wantGot(t, "write", 1)[0]; got != r.Body {
		t.Errorf("the server got %s", got)
	}
	s.AwaitState(t, ref, "responded")

	// A line break would begin another message, and a space in its place would be other bytes.
	smuggled := `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"smuggled"}}`
	refusal(t, s.Send(t, in(call(1, "pid", "{\"a\":\n"+smuggled+"\n}"))), "bad_request", "one line")
	s.Send(t, in(post(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":`+"\r\n"+smuggled+"\n}}"))).Want(t, 200, "forwarded")
	says(t, s.wantGot(t, "smuggled", 1)[0], `"ping"`)
	s.Send(t, in(post(`[{"jsonrpc":"2.0","id":1,"method":"ping"}]`))).Want(t, 400, "bad_request")
	s.Send(t, with(in(call(1, "pid", `{}`)), "Origin", "https://rebound.example")).Want(t, 403, "bad_request")
	s.wantGot(t, `"pid"`, 0)

	ref = refusal(t, s.Send(t, in(call(1, "edited", `{"a": 1}`))), "pending").Ref
	_, err := s.Console("dana").Decide(t.Context(), ref, api.Decision{Decision: "approve", Binding: s.Call(t, "dana", ref).Binding, Body: []byte("{\n\"a\": 2}")})
	says(t, fmt.Sprint(err), "one line")
	s.Approve(t, "dana", ref)
	s.Send(t, testkit.Request{Method: "POST", Path: "/.countersign/calls/" + ref + "/resume"}).Want(t, 200, "executed")
	s.wantGot(t, "edited", 1)
	s.Check(t)
}

func TestAStdioServerHasOnlyItsOwnEnvironment(t *testing.T) {
	s := startStage(t, "", "env SHOP_TOKEN\nenv MODE fast")
	if got := strings.Fields(s.text(t, call(1, "env", `{}`))); len(got) != 2 || !strings.Contains(fmt.Sprint(got), "SHOP_TOKEN=[redacted]") {
		t.Errorf("the agent was told of %q", got)
	}
	s.Await(t, `my key is ‹U\+001B›\[2J\[redacted\]`)
	s.Await(t, "a banner")
	if strings.Contains(s.Output(), "only-the-server") {
		t.Error("the key is in the log")
	}
}

func TestStdioClientsSeeOnlyTheirOwnReplies(t *testing.T) {
	s := startStage(t, "", "")
	first, second := s.open(t), s.open(t)
	requests := []testkit.Request{
		first(call(1, "wait", `{"for":"0"}`, `"_meta":{"progressToken":1}`)), second(call(1, "wait", `{"for":"1"}`, `"_meta":{"progressToken":1}`)),
		first(call(1, "wait", `{"for":"2"}`, `"_meta":{"progressToken":1}`)),
	}
	for i := 3; i < 9; i++ {
		requests = append(requests, stateless(1, "wait", fmt.Sprintf(`{"for":"%d"}`, i), `"progressToken":1`))
	}
	requests[2].Agent, requests[8].Agent = "bot2", "bot2"
	var responses []*http.Response
	for _, r := range requests {
		res, err := testkit.NewClient(t).Do(s.NewRequest(t, r))
		testkit.Must(t, err)
		defer res.Body.Close()
		responses = append(responses, res)
	}
	s.touch(t, "go")
	for i, res := range responses {
		events := eventsIn(t, res)
		if len(events) != 2 || events[0].Get("params.message").Str != fmt.Sprint(i) || events[0].Get("params.progressToken").Raw != "1" ||
			events[1].Get("id").Raw != "1" || events[1].Get("result.content.0.text").Str != fmt.Sprintf(`{"for":"%d"}`, i) {
			t.Errorf("client %d got %s", i, events)
		}
	}
	s.wantGot(t, `"start"`, 5) // two sessions, the other agent's namesake, and each agent's stateless process
}

func TestALateReplyGoesToNoLaterRequest(t *testing.T) {
	s := startStage(t, "", "")
	ctx, hangUp := context.WithCancel(t.Context())
	go testkit.Do(testkit.NewClient(t), s.NewRequest(t, stateless(1, "wait", `{"for":"first"}`)).WithContext(ctx))
	testkit.Eventually(t, "the call", func() bool { return len(s.got("first")) > 0 })
	hangUp()
	testkit.Eventually(t, "its cancellation", func() bool { return len(s.got(`"requestId":1`)) > 0 })
	second := s.Go(t, stateless(1, "wait", `{"for":"second"}`))
	testkit.Eventually(t, "the next call", func() bool { return len(s.got("second")) > 0 })
	says(t, s.got("second")[0], `"id":"countersign-`)
	s.touch(t, "go")
	says(t, (<-second).Body, `"id":1`, "second")
}

func TestAStdioServerAsksItsClient(t *testing.T) {
	ask := func(s stage, t *testing.T, method string) string {
		in := s.open(t)
		res, err := testkit.NewClient(t).Do(s.NewRequest(t, in(call(1, "ask", `{"method":"`+method+`"}`))))
		testkit.Must(t, err)
		defer res.Body.Close()
		var all strings.Builder
		for lines := bufio.NewScanner(res.Body); lines.Scan(); all.WriteString(lines.Text()) {
			if gjson.Get(strings.TrimPrefix(lines.Text(), "data: "), "method").Str == method {
				s.Send(t, in(post(reply(`"q"`, `{"said":"yes"}`)))).Want(t, 202, "forwarded")
			}
		}
		return all.String()
	}
	t.Run("but not for its roots", func(t *testing.T) {
		s := startStage(t, "", "")
		says(t, ask(s, t, "sampling/createMessage"), "yes")
		says(t, ask(s, t, "roots/list"), "pass_roots")
		s.wantGot(t, "yes", 1)
	})
	t.Run("pass_roots", func(t *testing.T) { says(t, ask(startStage(t, "", "pass_roots"), t, "roots/list"), "yes") })
}

func TestAStdioServerThatDies(t *testing.T) {
	s := startStage(t, "", "")
	in := s.open(t)
	fatal, write := in(with(call(1, "die", `{}`), "Countersign-Call-Id", "1")), in(call(2, "write", `{}`))
	died, waiting := s.approved(t, fatal), s.approved(t, write)
	child := s.text(t, in(call(3, "spawn", fmt.Sprintf(`{"program":%q}`, testkit.Need(t, "sleep")))))
	s.touch(t, "broken")
	refusal(t, s.Send(t, fatal), "outcome_unknown")
	s.AwaitState(t, died, "unknown")
	awaitGone(t, child)

	// Each failure doubles the pause, until a request is no longer kept waiting through it.
	testkit.Eventually(t, "the gate to stop trying", func() bool {
		refusal(t, s.Send(t, write), "not_sent")
		return strings.Contains(s.Output(), "keeps failing")
	})
	if starts := len(s.got(`"start"`)); starts > 7 {
		t.Errorf("it was started %d times", starts)
	}
	testkit.Must(t, os.Remove(filepath.Join(s.dir, "broken")))
	testkit.Eventually(t, "the approval to be spent", func() bool { return s.Send(t, write).Status == "executed" })
	s.AwaitState(t, waiting, "responded")
	refusal(t, s.Send(t, fatal), "outcome_unknown")
	s.wantGot(t, `"die"`, 1)
	s.wantGot(t, `"write"`, 1)
	s.wantGot(t, `"sampling"`, 2) // the new process was given the client's own handshake
	s.Check(t)
}

func TestAServerThatFailsAtItsStartSpendsNoApproval(t *testing.T) {
	s := startStage(t, "", "")
	write := stateless(1, "write", `{}`) // with no handshake to fail
	ref := s.approved(t, write)
	s.touch(t, "broken")
	refusal(t, s.Send(t, write), "not_sent")
	testkit.Must(t, os.Remove(filepath.Join(s.dir, "broken")))
	s.Send(t, write).Want(t, 200, "executed")
	s.AwaitState(t, ref, "responded")
	s.wantGot(t, `"write"`, 1)
}

func TestAServersLogOnItsOutputIsNoReply(t *testing.T) {
	s := startStage(t, "", "")
	const lines = 40000
	got := s.Send(t, s.open(t)(call(1, "pid", fmt.Sprintf(`{"chatter":%d}`, lines/2)))).Want(t, 200, "forwarded").Body
	if !gjson.Get(got, "result").Exists() || strings.Contains(got, "chatter") {
		t.Errorf("the client got %.200s", got)
	}
	testkit.Eventually(t, "a warning", func() bool { return strings.Contains(s.Output(), "says too much") })
	if logged := strings.Count(s.Output(), "chatter"); logged == 0 || logged > lines/2 {
		t.Errorf("%d of %d lines were logged", logged, lines)
	}
}

func TestStdioProcessesAreBounded(t *testing.T) {
	s := startStage(t, "", "max_processes 2")
	first := s.open(t)
	pid := s.text(t, first(call(1, "pid", `{}`)))
	second, third := s.open(t), s.open(t)
	awaitGone(t, pid)

	write := first(call(1, "write", `{}`))
	s.approved(t, write)
	busy := []<-chan testkit.Reply{s.Go(t, second(call(1, "wait", `{}`))), s.Go(t, third(call(1, "wait", `{}`)))}
	testkit.Eventually(t, "both to be busy", func() bool { return len(s.got(`"wait"`)) == 2 })
	refusal(t, s.Send(t, write), "not_sent")
	s.wantGot(t, `"write"`, 0)
	s.touch(t, "go")
	for _, reply := range busy {
		(<-reply).Want(t, 200, "forwarded")
	}
	s.Send(t, write).Want(t, 200, "executed")

	pid = s.text(t, first(call(1, "pid", `{}`)))
	s.Send(t, first(testkit.Request{Method: "DELETE", Path: "/mcp"})).Want(t, 204, "forwarded")
	awaitGone(t, pid)
	s.Send(t, first(call(1, "pid", `{}`))).Want(t, 404, "forwarded")
	s.Send(t, with(call(1, "pid", `{}`), "Mcp-Session-Id", "*")).Want(t, 404, "forwarded")
}

func TestAnIdleStdioProcessIsEnded(t *testing.T) {
	s := startStage(t, "", "idle_timeout 200ms")
	in := s.open(t)
	awaitGone(t, s.text(t, in(call(1, "pid", `{}`))))
	s.text(t, in(call(1, "pid", `{}`)))
}

func TestStdioServersThroughReloadsAndShutdown(t *testing.T) {
	s := startStage(t, "", "")
	in := s.open(t)
	pid := func() (pid string) {
		testkit.Eventually(t, "an answer", func() bool { // the old listener may drop a request
			pid = gjson.Get(testkit.Do(testkit.NewClient(t), s.NewRequest(t, in(call(1, "pid", `{}`)))).Body, "result.content.0.text").Str
			return pid != ""
		})
		return pid
	}
	before := pid()
	s.Reload(t, s.config(t, "hold 1s", ""))
	if after := pid(); after != before {
		t.Errorf("a reload replaced process %s with %s", before, after)
	}

	running := s.Go(t, in(call(2, "wait", `{"for":"the reload"}`)))
	testkit.Eventually(t, "the call", func() bool { return len(s.got("the reload")) > 0 })
	s.Reload(t, s.config(t, "", "env MODE other"))
	after := pid()
	s.touch(t, "go")
	says(t, (<-running).Body, "the reload")
	awaitGone(t, before)

	child := s.text(t, in(call(3, "spawn", fmt.Sprintf(`{"program":%q}`, testkit.Need(t, "sleep")))))
	s.touch(t, "stubborn")
	s.Stop(t)
	awaitGone(t, after)
	awaitGone(t, child)

	// The session outlasts the gate.
	testkit.Must(t, os.Remove(filepath.Join(s.dir, "stubborn")))
	s.Start(t)
	pid()
}

func TestStdioConfigsThatAreRefused(t *testing.T) {
	g := testkit.New(t, testkit.Config{})
	for options, want := range map[string]string{
		"stdio sh":                   "add `mcp`",
		"mcp\nstdio":                 "takes a command",
		"mcp\nstdio no-such-program": "not found",
		"mcp\nstdio sh\nreverse_proxy localhost:9":   "either stdio or reverse_proxy",
		"mcp\npass_oauth\nstdio sh":                  "gets no headers",
		"mcp\nstdio sh {\nenv A=b\n}":                "env NAME VALUE",
		"mcp\nstdio sh {\nenv UNSET_KEY\n}":          "{env.UNSET_KEY} is a placeholder with no value",
		"mcp\nstdio sh {\ndir /no/such/directory\n}": "no directory",
	} {
		g.Configure(t, testkit.Config{Site: "countersign tools {\n" + options + "\n}"})
		g.Run(t, "", "validate").Want(t, 1, want)
	}
}

// nodeServer returns the command of one of the protocol's reference servers.
func nodeServer(t *testing.T, name string) []string {
	t.Helper()
	testkit.Need(t, "mcp-conformance") // it is installed with them
	return []string{testkit.Need(t, "node"), filepath.Join(testkit.Cache(), "mcp", "node", "node_modules", "@modelcontextprotocol", name, "dist", "index.js")}
}

// The newest clients first try revision 2026-07-28, which this server does not speak.
func TestServeStartsTheFilesystemServer(t *testing.T) {
	t.Parallel()
	g, notes := rig{Gate: testkit.New(t, testkit.Config{})}, t.TempDir()
	args := []string{"serve", "--mcp", "--hold", "0s", "--read-only", "read_*", "--data-dir", g.DataDir, "--listen", g.URL[7:], "--console", g.ConsoleURL[7:], "--"}
	p := testkit.Spawn(t, g.Command(t, "", append(append(args, nodeServer(t, "server-filesystem")...), notes)...))
	p.Await(t, "Press Ctrl-C")
	token := func(role string) string {
		token, err := os.ReadFile(filepath.Join(g.DataDir, role+".token"))
		testkit.Must(t, err)
		return strings.TrimSpace(string(token))
	}
	url, console := g.URL+"/mcp?countersign_token="+token("agent"), &api.Client{URL: g.ConsoleURL, Token: token("approver")}

	for name, c := range map[string]*client{
		"go":     goClient(t, &mcp.StreamableClientTransport{Endpoint: url}),
		"node":   nodeClient(t, "client.mjs", "2", url),
		"python": pythonClient(t, "2", url),
	} {
		path := filepath.Join(notes, name)
		c.begin("write_file", file(path, "from "+name))
		c.want(t, true, "did not run")
		if _, err := os.Stat(path); err == nil {
			t.Fatal("the file was written")
		}
		c.begin(resumeTool, byRef(approvePending(t, console)))
		c.want(t, false, "Successfully wrote")
		c.begin("read_text_file", fmt.Sprintf(`{"path":%q}`, path))
		c.want(t, false, "from "+name)
	}
	p.Await(t, "Filesystem Server running")
}

// approvePending approves the one call that is pending, and returns its ref.
func approvePending(t *testing.T, console *api.Client) string {
	t.Helper()
	page, err := console.Calls(t.Context(), api.Filter{State: "pending"})
	if err != nil || len(page.Calls) != 1 {
		t.Fatalf("pending: %v, %v", page.Calls, err)
	}
	_, err = console.Decide(t.Context(), page.Calls[0].Ref, api.Decision{Decision: "approve", Binding: page.Calls[0].Binding})
	testkit.Must(t, err)
	return page.Calls[0].Ref
}
