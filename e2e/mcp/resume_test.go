package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const resumeTool = "countersign_resume"

func byRef(ref string) string { return `{"ref":"` + ref + `"}` }

func resume(id any, ref string, more ...string) testkit.Request {
	return call(id, resumeTool, byRef(ref), more...)
}

// fileServer is made with the Go SDK. On 2026-07-28 it refuses a call whose Mcp-Param-Path is not its path.
func fileServer(stateless bool) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, nil)
	schema := json.RawMessage(`{"type":"object","properties":{"path":{"type":"string","x-mcp-header":"Path"},"content":{"type":"string"}}}`)
	server.AddTool(&mcp.Tool{Name: "write_file", InputSchema: schema}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if token := r.Params.GetProgressToken(); token != nil {
			_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Message: "writing"})
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "wrote " + gjson.GetBytes(r.Params.Arguments, "path").Str}}}, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

func file(path, content string) string { return `{"path":"` + path + `","content":"` + content + `"}` }

func swapped(path, content string) string {
	return `{"content":"` + content + `","path":"` + path + `"}`
}

// The model here is as careless as real ones: it swaps keys, and can't repeat an edit.
func TestOfficialClientsAndLateApprovals(t *testing.T) {
	for _, tc := range officialClients {
		t.Run(tc.String(), func(t *testing.T) {
			t.Parallel()
			g := start(t, fileServer(tc.revision == "2026-07-28"), "token_in_url\nresume\nhold 100ms")
			c := tc.connect(t, g)
			c.verbatim = true
			ask := func(arguments string) string {
				c.begin("write_file", arguments)
				ref := g.awaitHold(t, arguments, false)
				c.want(t, true, "did not run", resumeTool, byRef(ref))
				return ref
			}

			ref := ask(file("a.txt", "one"))
			g.Approve(t, "dana", ref)
			c.begin("write_file", swapped("a.txt", "one"))
			c.want(t, true, "did not run", resumeTool, byRef(ref))
			g.ran(t, "write_file")
			c.begin(resumeTool, byRef(ref))
			c.want(t, false, "wrote a.txt")
			c.begin(resumeTool, byRef(ref))
			c.want(t, true, "already_executed")

			long := strings.Repeat("0123456789", 1024)
			moved := file("docs/b.txt", long)
			ref = ask(file("b.txt", long))
			g.Decide(t, "dana", ref, api.Decision{Decision: "approve", Body: []byte(moved)})
			c.begin(resumeTool, byRef(ref))
			c.want(t, false, "wrote docs/b.txt", "A person changed this call", moved)

			escaped := file(`caf\u00e9.txt`, "three")
			ref = ask(file("c.txt", "three"))
			g.Decide(t, "dana", ref, api.Decision{Decision: "approve", Body: []byte(escaped)})
			c.begin("write_file", file("café.txt", "three"))
			c.want(t, true, "did not run", byRef(ref))
			c.begin(resumeTool, byRef(ref))
			c.want(t, false, "wrote café.txt")

			ref = ask(file("d.txt", "four"))
			g.Reject(t, "dana", ref, "not that file")
			c.begin("write_file", swapped("d.txt", "four"))
			c.want(t, true, "rejected", "not that file")

			if calls := g.Calls(t, api.Filter{}); len(calls) != 4 {
				t.Errorf("there are %d calls", len(calls))
			}
			g.ran(t, "write_file", file("a.txt", "one"), moved, escaped)
			g.ran(t, resumeTool)
			if checks := g.Check(t); checks["bytes_identical"] != "PASS" || checks["at_most_once"] != "PASS" {
				t.Errorf("checks: %v", checks)
			}
		})
	}
}

func TestOfficialClientsAreToldOfProgress(t *testing.T) {
	for _, tc := range officialClients {
		t.Run(tc.String(), func(t *testing.T) {
			t.Parallel()
			g := start(t, fileServer(tc.revision == "2026-07-28"), "token_in_url\nresume\nhold 5m")
			c := tc.connect(t, g)
			c.verbatim, c.watching = true, true
			held := func(arguments string) string {
				c.begin("write_file", arguments)
				ref := g.awaitHold(t, arguments, true)
				link := g.Call(t, "audit", ref).ReviewURL
				testkit.Eventually(t, "a notification with the link", func() bool {
					return len(c.progress) > 0 && strings.Contains(<-c.progress, link)
				})
				return ref
			}

			g.Approve(t, "dana", held(file("a.txt", "one")))
			c.want(t, false, "wrote a.txt")
			g.Reject(t, "dana", held(file("b.txt", "two")), "not that file")
			c.want(t, true, "not that file")

			held(file("c.txt", "three"))
			c.cancel()
			c.end(t)
			g.Approve(t, "dana", g.awaitHold(t, file("c.txt", "three"), false))
			g.ran(t, "write_file", file("a.txt", "one"))
		})
	}
}

func TestTheResumeToolIsListedOnce(t *testing.T) {
	const page = `{"tools":[{"name":"a","inputSchema":{}}],` + "\n" + `"nextCursor":"2"}`
	list := func(params string) testkit.Request {
		return post(`{"jsonrpc":"2.0","id":7,"method":"tools/list","params":` + params + `}`)
	}
	g := start(t, scripted(func(gjson.Result) string { return page }), "resume")
	if got := gjson.Get(g.Send(t, list(`{}`)).Body, "result.tools.#.name").Raw; got != `["a","`+resumeTool+`"]` {
		t.Errorf("the first page has %s", got)
	}
	if got := g.Send(t, list(`{"cursor":"2"}`)).Body; got != reply("7", page)+"\n" {
		t.Errorf("the second page is %s", got)
	}

	g.Reload(t, config(g.server.Addr, ""))
	g.Send(t, list(`{}`)) // the old server may take it
	if got := g.Send(t, list(`{}`)).Body; got != reply("7", page)+"\n" {
		t.Errorf("without resume, the first page is %s", got)
	}
	refusal(t, g.Send(t, resume(1, "x")), "pending", "same arguments") // it is the server's tool then, and gated like any
}

func TestResume(t *testing.T) {
	g := start(t, plain, "resume\nbind_meta tenant\nreplay_results 1h")
	last := func() testkit.Received { all := g.server.Received(""); return all[len(all)-1] }

	t.Run("takes what is unbound from the live request, and nothing else", func(t *testing.T) {
		first := call(1, "bound", `{"a": 1}`, `"extra":[1]`, `"_meta":{"tenant":"north","trace":"old"}`)
		ref := g.approved(t, with(first, "Mcp-Session-Id", "old"))
		r := resume("later", ref, `"extra":[2]`, `"_meta":{"tenant":"south","trace":"new"}`)
		if got := g.Send(t, with(r, "Mcp-Session-Id", "new")).Want(t, 200, "executed"); got.Ref != ref || gjson.Get(got.Body, "id").Str != "later" {
			t.Errorf("the reply is %+v", got)
		}
		const want = `{"jsonrpc":"2.0","id":"later","method":"tools/call","params":{"name":"bound","extra":[1],"_meta":{"tenant":"north","trace":"new"},"arguments":{"a": 1}}}`
		if got := last(); got.Body != want || got.Header.Get("Mcp-Session-Id") != "new" {
			t.Errorf("the server got %+v", got)
		}
		if via := g.event(t, ref, evidence.Started).Via; via != evidence.ViaResume {
			t.Errorf("it ran via %q", via)
		}
	})

	t.Run("runs nothing that is not this agent's and approved", func(t *testing.T) {
		waiting := refusal(t, g.Send(t, call(1, "refused", `{"n":1}`)), "pending").Ref
		refusal(t, g.Send(t, resume(2, waiting)), "pending", byRef(waiting))
		ref := g.approved(t, call(1, "refused", `{"n":2}`))
		other := resume(2, ref)
		other.Agent = "bot2"
		refusal(t, g.Send(t, other), "not_found")
		refusal(t, g.Send(t, resume(2, "nothing")), "not_found")
		for _, arguments := range []string{`{}`, `{"ref":1}`, `null`, `{"ref":"` + ref + `","n":3}`} {
			refusal(t, g.Send(t, call(2, resumeTool, arguments)), "bad_request", "one argument")
		}
		refusal(t, g.Send(t, resume(2, ref, `"requestState":"invented"`)), "not_found")
		g.ran(t, "refused")
	})

	t.Run("gives the stored reply again, with the edit", func(t *testing.T) {
		ref := refusal(t, g.Send(t, with(call(1, "edited", `{"n":1}`), "Countersign-Call-Id", "e1")), "pending").Ref
		g.Decide(t, "dana", ref, api.Decision{Decision: "approve", Body: []byte(`{"n":2}`)})
		for id, status := range []string{"executed", "replayed"} {
			got := gjson.Parse(g.Send(t, resume(id, ref)).Want(t, 200, status).Body)
			says(t, got.Get("result.content.1.text").Str, `{"n":2}`)
			if got.Get("id").Int() != int64(id) || got.Get("result.content.0.text").Str != "done" || got.Get("result._meta.countersign/edited").Str != digest(`{"n":2}`) {
				t.Errorf("the reply is %s", got)
			}
		}
		g.ran(t, "edited", `{"n":2}`)
		if got := g.event(t, ref, evidence.Finished).ResultSHA256; got != digest(reply("0", done)) {
			t.Errorf("the evidence has %s, which is not the digest of what the server sent", got)
		}
	})
	g.Check(t)
}

// A client that is asked for input repeats its own request, which is the resume.
func TestAResumedCallThatAsksForInput(t *testing.T) {
	g := start(t, scripted(func(request gjson.Result) string {
		if request.Get("params.requestState").Exists() {
			return done
		}
		return `{"resultType":"input_required","requestState":"s1"}`
	}), "resume")
	const state, inputs = `"requestState":"s1"`, `"inputResponses":{"sure":{"action":"accept"}}`

	ref := refusal(t, g.Send(t, call(1, "echo", `{"n":1}`)), "pending").Ref
	g.Decide(t, "dana", ref, api.Decision{Decision: "approve", Body: []byte(`{"n":2}`)})
	says(t, g.Send(t, resume(2, ref)).Want(t, 200, "executed").Body, "input_required")
	says(t, g.Send(t, resume(3, ref, state)).Want(t, 200, "executed").Body, "done", "A person changed")
	refusal(t, g.Send(t, resume(4, ref, state)), "already_executed")
	g.ran(t, "echo", `{"n":2}`, `{"n":2}`)

	ref = g.approved(t, call(1, "inputs", `{"n":1}`))
	g.Send(t, resume(2, ref)).Want(t, 200, "executed")
	next := refusal(t, g.Send(t, resume(3, ref, state, inputs)), "pending").Ref
	g.ran(t, "inputs", `{"n":1}`)
	g.Approve(t, "dana", next)
	says(t, g.Send(t, resume(4, next)).Want(t, 200, "executed").Body, "done")
	g.ran(t, "inputs", `{"n":1}`, `{"n":1}`)
	g.Check(t)
}

func TestATwinResumesOnItsOwnSession(t *testing.T) {
	g := start(t, plain, "resume twins")
	ref := g.approved(t, call(1, "write_file", file("a", "b")))
	if got := g.Send(t, call(9, "write_file", swapped("a", "b"))).Want(t, 200, "executed"); got.Ref != ref || got.Body != reply("9", done)+"\n" {
		t.Errorf("the reply is %+v", got)
	}
	g.ran(t, "write_file", file("a", "b"))
}

// Once a stream has begun, whatever the server answers must become an event with the request's id.
func TestWhatFollowsProgress(t *testing.T) {
	answers := map[string]struct {
		status            int
		contentType, body string
	}{
		"json":     {200, "application/json", "{\"jsonrpc\":\"2.0\",\r\n\"id\":1,\n\n\"result\":" + done + "}\n"},
		"error":    {400, "application/json", `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no such file"}}`},
		"page":     {500, "text/html", "<p>\n\ndata: {}"},
		"declined": {404, "text/plain", "no such session"},
	}
	g := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a := answers[r.Header.Get("Mcp-Name")]
		w.Header().Set("Content-Type", a.contentType)
		w.WriteHeader(a.status)
		fmt.Fprint(w, a.body)
	}), "resume\ndeclined_on 404\nhold 5m")

	for tool, want := range map[string]struct{ path, text, state string }{
		"json":     {"result.content.0.text", "done", "responded"},
		"error":    {"error.message", "no such file", "responded"},
		"page":     {"result.content.0.text", "may have run", "unknown"},
		"declined": {"result.content.0.text", "approval still stands", "approved"},
	} {
		t.Run(tool, func(t *testing.T) {
			arguments := `{"for":"` + tool + `"}`
			res, err := testkit.NewClient(t).Do(g.NewRequest(t, with(held(call(1, tool, arguments, `"_meta":{"progressToken":5}`)), "Mcp-Name", tool)))
			testkit.Must(t, err)
			defer res.Body.Close()
			ref := res.Header.Get("Countersign-Ref")
			g.Approve(t, "dana", ref)
			messages := eventsIn(t, res)
			if first := messages[0].Get("params"); first.Get("progressToken").Raw != "5" || first.Get("progress").Num >= 0 {
				t.Errorf("the first event is %s", messages[0])
			}
			final := messages[len(messages)-1]
			says(t, final.Get(want.path).Str, want.text)
			if final.Get("id").Raw != "1" || res.Header.Get("Countersign-Status") != "held" || res.Trailer.Get("Countersign-Ref") != ref {
				t.Errorf("got %s with %v and %v", final, res.Header, res.Trailer)
			}
			g.AwaitState(t, ref, want.state)
			g.ran(t, tool, arguments)
		})
	}

	t.Run("a gate without resume keeps its status and headers", func(t *testing.T) {
		g := start(t, plain, "hold 100ms")
		refusal(t, g.Send(t, held(call(1, "old", `{}`, `"_meta":{"progressToken":5}`))), "pending")
	})
}

// A restarted server has lost the session, and answers 404.
func TestALostSessionCostsNoApproval(t *testing.T) {
	g := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Mcp-Session-Id") {
		case "lost":
			http.NotFound(w, r)
		case "odd":
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, reply("1", done))
		default:
			plain(w, r)
		}
	}), "declined_on 404")
	r := with(call(1, "lost", `{}`), "Countersign-Call-Id", "1")
	ref := g.approved(t, r)
	g.Send(t, with(r, "Mcp-Session-Id", "lost")).Want(t, 404, "declined")
	if got := g.Send(t, with(r, "Mcp-Session-Id", "new")).Want(t, 200, "executed"); got.Ref != ref {
		t.Errorf("it ran as %s", got.Ref)
	}

	r = with(call(1, "answered", `{}`), "Countersign-Call-Id", "2", "Mcp-Session-Id", "odd")
	g.approved(t, r)
	g.Send(t, r).Want(t, 404, "executed")
	refusal(t, g.Send(t, r), "already_executed")
	g.ran(t, "answered", `{}`)
	g.Check(t)
}

// An approval in advance has no Mcp-Param headers, without which this server refuses a call.
func TestAnEditThatWasApprovedInAdvanceIsResumed(t *testing.T) {
	g := start(t, fileServer(true), "resume")
	proposed, edited := file("a.txt", "x"), file("b.txt", "x")
	_, err := g.Console("dana").DecideFirst(t.Context(), api.Approval{
		Agent: "bot", CallID: "1", Gate: "tools", Tool: "write_file", URL: g.URL + "/mcp", Body: []byte(edited), ProposedSHA256: digest(proposed),
	})
	testkit.Must(t, err)
	r := with(mirrored(call(1, "write_file", proposed, noTasks), "tools/call", "write_file"), "Mcp-Param-Path", "a.txt", "Countersign-Call-Id", "1")
	ref := refusal(t, g.Send(t, r), "modified", resumeTool).Ref
	g.ran(t, "write_file")
	says(t, g.Send(t, mirrored(resume(2, ref, noTasks), "tools/call", resumeTool)).Want(t, 200, "executed").Body, "wrote b.txt")
	g.ran(t, "write_file", edited)
	g.Check(t)
}

func TestACredentialIsInNoKeptOrAmendedReply(t *testing.T) {
	const key = "sk_live_only-the-gate-knows"
	server := testkit.NewTool(t, scripted(func(gjson.Result) string { return `{"content":[{"type":"text","text":"` + key + `"}]}` }))
	g := rig{testkit.Start(t, config(server.Addr+" {\nheader_up X-Key "+key+"\n}", "resume\nreplay_results 1h")), server}
	edit := api.Decision{Decision: api.Approve, Body: []byte(`{"a":1}`)}
	id, task := g.task(t, "task", `{}`)
	g.Decide(t, "dana", task, edit)
	ref := g.Send(t, call(1, "resumed", `{}`)).Ref
	g.Decide(t, "dana", ref, edit)
	for _, text := range []string{
		g.awaitTask(t, id, "completed").Raw,
		g.Send(t, resume(2, ref)).Want(t, 200, "executed").Body,
		g.Send(t, resume(3, ref)).Want(t, 200, "replayed").Body,
	} {
		says(t, text, `"text":"[redacted]"`, "A person changed")
	}
}
