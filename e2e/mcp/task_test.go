package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const (
	newest     = `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":`
	takesTasks = `"_meta":{` + newest + `{"extensions":{"io.modelcontextprotocol/tasks":{}}}}`
	noTasks    = `"_meta":{` + newest + `{}}`
)

func mirrored(r testkit.Request, method, name string) testkit.Request {
	return with(r, "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method, "Mcp-Name", name)
}

func aboutTask(method, id, meta string) testkit.Request {
	return mirrored(post(fmt.Sprintf(`{"jsonrpc":"2.0","id":3,"method":%q,"params":{"taskId":%q,%s}}`, method, id, meta)), method, id)
}

// task makes a call that the gate must answer with a task, at once however long its hold.
func (g rig) task(t *testing.T, tool, arguments string) (id, ref string) {
	t.Helper()
	r := g.Send(t, mirrored(held(call(1, tool, arguments, takesTasks)), "tools/call", tool)).Want(t, 200, "pending")
	result := gjson.Get(r.Body, "result")
	if result.Get("resultType").Str != "task" || result.Get("status").Str != "working" || result.Get("ttlMs").Int() <= 0 || result.Get("createdAt").Time().IsZero() {
		t.Fatalf("not a task: %s", r.Body)
	}
	return result.Get("taskId").Str, r.Ref
}

// awaitTask polls as a client does.
func (g rig) awaitTask(t *testing.T, id, status string) (task gjson.Result) {
	t.Helper()
	testkit.Eventually(t, "the task to be "+status, func() bool {
		task = gjson.Get(g.Send(t, aboutTask("tasks/get", id, takesTasks)).Body, "result")
		return task.Get("status").Str != "working" || status == "working"
	})
	if task.Get("status").Str != status || task.Get("taskId").Str != id || task.Get("resultType").Str != "complete" {
		t.Fatalf("the task is %s", task)
	}
	return task
}

func TestTasks(t *testing.T) {
	g := start(t, fileServer(true), "resume\nhold 5m")
	open := func(t *testing.T, path string) (id, ref string) {
		t.Helper()
		r := g.Send(t, with(mirrored(held(call(1, "write_file", file(path, "x"), takesTasks)), "tools/call", "write_file"), "Mcp-Param-Path", path))
		return gjson.Get(r.Body, "result.taskId").Str, r.Ref
	}

	t.Run("the gate declares the extension", func(t *testing.T) {
		r := g.Send(t, mirrored(post(`{"jsonrpc":"2.0","id":1,"method":"server/discover","params":{`+noTasks+`}}`), "server/discover", ""))
		says(t, r.Body, `"io.modelcontextprotocol/tasks":{}`, `"tools"`)
	})

	t.Run("a task outlasts a kill, and its result is the tool's", func(t *testing.T) {
		id, ref := open(t, "a.txt")
		if again, _ := g.task(t, "write_file", swapped("a.txt", "x")); again != id {
			t.Errorf("a retry got the task %s, not %s", again, id)
		}
		g.Kill()
		g.Start(t)
		shown := g.Call(t, "dana", ref)
		says(t, g.awaitTask(t, id, "working").Get("statusMessage").Str, shown.ReviewURL)
		g.Approve(t, "dana", ref)
		for range 2 {
			says(t, g.awaitTask(t, id, "completed").Get("result.content.0.text").Str, "wrote a.txt")
		}
		if !g.event(t, ref, evidence.Proposed).RunsOnApproval {
			t.Error("the evidence does not say that approving runs it")
		}
		says(t, g.Send(t, aboutTask("tasks/cancel", id, takesTasks)).Body, `"result":{"resultType":"complete"}`)
		g.awaitTask(t, id, "completed")
	})

	t.Run("an edit runs, and the result says so", func(t *testing.T) {
		id, ref := open(t, "b.txt")
		g.Decide(t, "dana", ref, api.Decision{Decision: "approve", Body: []byte(file("c.txt", "x"))})
		says(t, g.awaitTask(t, id, "completed").Get("result.content").Raw, "wrote c.txt", "A person changed")
	})

	t.Run("a rejection is an error result", func(t *testing.T) {
		id, ref := open(t, "rejected.txt")
		g.Reject(t, "dana", ref, "not that file")
		says(t, g.awaitTask(t, id, "completed").Get("result").Raw, `"isError":true`, "not that file")
	})

	t.Run("only its agent can read or cancel it", func(t *testing.T) {
		id, ref := open(t, "cancelled.txt")
		for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
			r := aboutTask(method, id, takesTasks)
			r.Agent = "bot2"
			says(t, g.Send(t, r).Body, `"code":-32602`)
			says(t, g.Send(t, aboutTask(method, id, noTasks)).Body, `"code":-32021`, "requiredCapabilities")
		}
		says(t, g.Send(t, aboutTask("tasks/update", id, takesTasks)).Body, `"result":{"resultType":"complete"}`)
		g.awaitTask(t, id, "working")
		says(t, g.Send(t, aboutTask("tasks/cancel", id, takesTasks)).Body, `"result":{"resultType":"complete"}`)
		g.awaitTask(t, id, "cancelled")
		g.AwaitState(t, ref, "revoked")
	})

	t.Run("a call that was opened as no task never becomes one", func(t *testing.T) {
		ref := refusal(t, g.Send(t, call(1, "write_file", file("plain.txt", "x"), noTasks)), "pending").Ref
		refusal(t, g.Send(t, call(1, "write_file", file("plain.txt", "x"), takesTasks)), "pending")
		says(t, g.Send(t, aboutTask("tasks/get", "countersign:tools:"+ref, takesTasks)).Body, `"code":-32602`)
		g.Approve(t, "dana", ref)
	})

	g.Check(t)
	g.ran(t, "write_file", file("a.txt", "x"), file("c.txt", "x"))
}

func TestAGateThatCannotRunACallAloneGivesNoTask(t *testing.T) {
	for name, options := range map[string]string{"without resume": "", "pass_oauth": "resume\npass_oauth", "a passed key": "resume\npass_header X-Tenant-Token"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, plain, options)
			ref := g.approved(t, call(1, "alone", `{}`, takesTasks))
			if g.event(t, ref, evidence.Proposed).RunsOnApproval {
				t.Error("it runs on approval")
			}
			g.ran(t, "alone")
		})
	}
}

func TestATaskWhoseServerDoesNotSimplyAnswer(t *testing.T) {
	g := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := gjson.ParseBytes(body)
		id := request.Get("id").Raw
		w.Header().Set("Content-Type", "application/json")
		switch name := r.Header.Get("Mcp-Name"); {
		case name == "fails":
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":"disk full"}}`, id)
		case name == "asks":
			fmt.Fprint(w, reply(id, `{"resultType":"input_required","requestState":"s1"}`))
		case name == "slow":
			fmt.Fprint(w, reply(id, `{"resultType":"task","taskId":"job 1","status":"working"}`))
		case name == "job 1" && request.Get("params.taskId").Str == name:
			fmt.Fprint(w, reply(id, `{"resultType":"complete","taskId":"job 1","status":"completed","result":`+done+`}`))
		default:
			http.Error(w, "gone", http.StatusInternalServerError)
		}
	}), "resume")

	for tool, want := range map[string]struct{ status, path, text string }{
		"fails":  {"failed", "error.message", "disk full"},
		"asks":   {"completed", "result.content.0.text", resumeTool},
		"slow":   {"completed", "result.content.0.text", "done"},
		"broken": {"completed", "result.content.0.text", "outcome_unknown"},
	} {
		t.Run(tool, func(t *testing.T) {
			id, ref := g.task(t, tool, `{}`)
			g.Approve(t, "dana", ref)
			says(t, g.awaitTask(t, id, want.status).Get(want.path).Str, want.text)
			g.ran(t, tool, `{}`)
			if tool == "asks" {
				says(t, g.Send(t, resume(2, ref)).Want(t, 200, "replayed").Body, "input_required")
			}
		})
	}
	g.Check(t)
}

func TestTheOfficialTasksClient(t *testing.T) {
	g := start(t, sdkServer(true, "refund"), "token_in_url\nresume")
	c := nodeClient(t, "tasks.mjs", g.URL+"/mcp?countersign_token="+testkit.Token("bot"))
	amount := func(n int) string { return fmt.Sprintf(`{"amount":%d,"order":"A1"}`, n) }
	begin := func(n int) string {
		c.begin("refund", amount(n))
		says(t, <-c.progress, "task")
		return g.awaitHold(t, amount(n), false)
	}

	g.Approve(t, "dana", begin(1))
	c.want(t, false, "refunded 1")
	g.Reject(t, "dana", begin(2), "wrong order")
	c.want(t, true, "wrong order")
	ref := begin(3)
	c.cancel()
	g.AwaitState(t, ref, "revoked")
	g.ran(t, "refund", amount(1))
}

func TestATaskWhoseGateChangesBeforeItRuns(t *testing.T) {
	g := start(t, plain, "resume")
	for _, tc := range []struct{ tool, options, status, says string }{
		{"forbidden", "tool forbidden {\ndeny\n}", "working", "now forbid"},
		{"stricter", "tool stricter {\nask {\napprovals 2\n}\n}", "working", "waiting for a person"},
		{"personal", "pass_oauth", "working", "Send the request itself"},
		{"harmless", "tool harmless {\nread_only\n}", "completed", "done"},
	} {
		t.Run(tc.tool, func(t *testing.T) {
			g.Reload(t, config(g.server.Addr, "resume"))
			id, ref := g.task(t, tc.tool, `{}`)
			g.Run(t, "ops", "freeze").Want(t, 0)
			g.Approve(t, "dana", ref)
			says(t, g.awaitTask(t, id, "working").Raw, "has not run", "frozen")
			g.Reload(t, config(g.server.Addr, "resume\n"+tc.options))
			g.Run(t, "ops", "unfreeze").Want(t, 0)
			says(t, g.awaitTask(t, id, tc.status).Raw, tc.says)
			if tc.status == "completed" {
				g.ran(t, tc.tool, `{}`)
				return
			}
			if tc.tool != "stricter" {
				testkit.Eventually(t, "the gate to log why", func() bool {
					return regexp.MustCompile("could not be run.*" + ref).MatchString(g.Output())
				})
			}
			g.Send(t, aboutTask("tasks/cancel", id, takesTasks))
			g.awaitTask(t, id, "cancelled")
			g.ran(t, tc.tool)
		})
	}
	g.Check(t)
}
