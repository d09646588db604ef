package mcp_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// puppet answers a call with its own arguments' status, type and body, and a
// resumed stream with the events that it has under that Last-Event-ID.
func puppet(resumed map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, resumed[r.Header.Get("Last-Event-Id")])
			return
		}
		body, _ := io.ReadAll(r.Body)
		script := gjson.GetBytes(body, "params.arguments")
		w.Header().Set("Content-Type", script.Get("type").Str)
		var out io.Writer = w
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") && !script.Get("linger").Bool() {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			out = zipped
		}
		w.WriteHeader(max(200, int(script.Get("status").Int())))
		fmt.Fprint(out, script.Get("body").Str)
		if script.Get("linger").Bool() {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}
}

func streamed(events string) string {
	return fmt.Sprintf(`{"type":"text/event-stream","body":%q}`, events)
}
func asJSON(body string) string  { return fmt.Sprintf(`{"type":"application/json","body":%q}`, body) }
func data(message string) string { return "data: " + message + "\n\n" }

func TestOutcomes(t *testing.T) {
	var (
		result   = reply("7", done)
		failed   = reply("7", `{"content":[],"isError":true}`)
		rpcError = `{"jsonrpc":"2.0","id":7,"error":{"code":-32602,"message":"no"}}`
		oldTask  = reply("7", `{"task":{"taskId":"t","status":"working"}}`)
		newTask  = reply("7", `{"resultType":"task","taskId":"t","status":"working"}`)
		others   = data(`{"jsonrpc":"2.0","id":7,"method":"ping"}`) + data(reply("8", done)) + data(reply(`"7"`, done))
	)
	g := start(t, puppet(map[string]string{
		"a1": "id: a2\ndata:\n\n",
		"a2": "id: a3\n" + data(result),
		"b1": data(result),
		"x":  data(failed),
	}), "tool * {\nallow\n}")

	for name, tc := range map[string]struct {
		script            string
		reply             string // empty if the outcome is unknown
		isError, accepted bool
	}{
		"JSON":               {script: asJSON(result + "\n"), reply: result},
		"stream":             {script: streamed(others + data(result) + data(failed)), reply: result},
		"error result":       {script: streamed(data(failed)), reply: failed, isError: true},
		"JSON-RPC error":     {script: asJSON(rpcError), reply: rpcError, isError: true},
		"task, 2025":         {script: asJSON(oldTask), reply: oldTask, accepted: true},
		"task, 2026":         {script: asJSON(newTask), reply: newTask, accepted: true},
		"another id":         {script: asJSON(reply("8", done))},
		"stream with no end": {script: streamed(others)},
		"half a reply":       {script: streamed("data: " + result[:len(result)-1])},
		"not even JSON":      {script: `{"type":"text/html","body":"<p>"}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := g.Send(t, with(call(7, "tool", tc.script), "Accept-Encoding", "gzip")).Want(t, 200, "executed")
			if r.Body != gjson.Get(tc.script, "body").Str {
				t.Errorf("the agent got %q", r.Body)
			}
			want := evidence.Event{Outcome: evidence.Unknown}
			if tc.reply != "" {
				want = evidence.Event{Outcome: evidence.Responded, ResultSHA256: digest(tc.reply)}
			}
			e := g.event(t, r.Ref, evidence.Finished)
			if e.Outcome != want.Outcome || e.ResultSHA256 != want.ResultSHA256 || e.IsError != tc.isError || e.Accepted != tc.accepted || e.Status != 200 {
				t.Errorf("finished = %+v", e)
			}
		})
	}

	t.Run("a stream that stays open after the reply", func(t *testing.T) {
		script := fmt.Sprintf(`{"type":"text/event-stream","linger":true,"body":%q}`, data(result))
		res, err := testkit.NewClient(t).Do(g.NewRequest(t, call(7, "tool", script)))
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		if _, err := io.ReadFull(res.Body, make([]byte, len(data(result)))); err != nil {
			t.Fatal(err)
		}
		g.AwaitState(t, res.Header.Get("Countersign-Ref"), "responded")
	})

	resume := func(agent, session, from string) testkit.Request {
		return testkit.Request{Agent: agent, Method: "GET", Path: "/mcp", Header: map[string]string{"Mcp-Session-Id": session, "Last-Event-Id": from}}
	}
	for session, hops := range map[string][]string{"s1": {"a1", "a2"}, "": {"b1"}} {
		t.Run("a reply on a resumed stream, in session "+session, func(t *testing.T) {
			ref := g.Send(t, with(call(7, "tool", streamed("id: "+hops[0]+"\ndata:\n\n")), "Mcp-Session-Id", session)).Ref
			for _, stranger := range []testkit.Request{resume("bot2", session, "x"), resume("bot", "s2", "x"), resume("bot", "", "x")} {
				g.Send(t, stranger).Want(t, 200, "forwarded")
			}
			for _, from := range hops {
				if state := g.Call(t, "audit", ref).State; state != "running" {
					t.Fatalf("before the reply, the call is %s", state)
				}
				g.Send(t, resume("bot", session, from)).Want(t, 200, "forwarded")
			}
			if e := g.event(t, ref, evidence.Finished); e.Outcome != evidence.Responded || e.ResultSHA256 != digest(result) || e.IsError {
				t.Errorf("finished = %+v", e)
			}
		})
	}

	t.Run("a reply after the deadline does not count", func(t *testing.T) {
		g.Reload(t, config(g.server.Addr, "answer_timeout 1s\ntool * {\nallow\n}"))
		ref := g.Send(t, with(call(7, "late", streamed("id: b1\ndata:\n\n")), "Mcp-Session-Id", "s3")).Ref
		g.AwaitState(t, ref, "unknown")
		says(t, g.Send(t, resume("bot", "s3", "b1")).Body, result)
		g.AwaitState(t, ref, "unknown")
	})

	g.Check(t)
}
