// Package mcp_test drives the real binary with real MCP clients and servers,
// and with raw requests against a scripted server.
package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// rig is a gate and the MCP server behind it.
type rig struct {
	*testkit.Gate
	server *testkit.Tool
}

func config(upstream, options string) testkit.Config {
	return testkit.Config{Site: "countersign tools {\nmcp\n" + options + "\nreverse_proxy " + upstream + "\n}"}
}

func start(t *testing.T, server http.Handler, options string) rig {
	t.Helper()
	tool := testkit.NewTool(t, server)
	return rig{testkit.Start(t, config(tool.Addr, options)), tool}
}

// scripted is a server that answers each request with the result that it is given.
func scripted(result func(request gjson.Result) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := gjson.ParseBytes(body)
		if !request.Get("id").Exists() || !request.Get("method").Exists() {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, reply(request.Get("id").Raw, result(request)))
	}
}

const done = `{"content":[{"type":"text","text":"done"}]}`

var plain = scripted(func(gjson.Result) string { return done })

func reply(id, result string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"result":` + result + `}`
}

func post(body string) testkit.Request {
	return testkit.Request{Path: "/mcp", Body: body, Header: map[string]string{"Accept": "application/json, text/event-stream"}}
}

// call is a tools/call that is answered at once. more is other members of params.
func call(id any, name, arguments string, more ...string) testkit.Request {
	params := append([]string{fmt.Sprintf(`"name":%q,"arguments":%s`, name, arguments)}, more...)
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%#v,"method":"tools/call","params":{%s}}`, id, strings.Join(params, ","))
	return with(post(body), "Prefer", "wait=0")
}

// held leaves the length of the hold to the gate.
func held(r testkit.Request) testkit.Request { return with(r, "Prefer", "") }

var with = testkit.Request.With

func digest(s string) string { return approval.Sum([]byte(s)).String() }

// refusal checks that a reply is an error result that a model can read, and that it says each text.
func refusal(t *testing.T, r testkit.Reply, status string, texts ...string) testkit.Reply {
	t.Helper()
	r.Want(t, 200, status)
	result := gjson.Get(r.Body, "result")
	if !gjson.Valid(r.Body) || !result.Get("isError").Bool() || result.Get("structuredContent").Exists() {
		t.Fatalf("not an error result: %s", r.Body)
	}
	says(t, result.Get("content.0.text").Str, texts...)
	return r
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in: %s", part, text)
		}
	}
}

// approved sends r, which must be pending, and has it approved.
func (g rig) approved(t *testing.T, r testkit.Request) string {
	t.Helper()
	ref := refusal(t, g.Send(t, r), "pending").Ref
	g.Approve(t, "dana", ref)
	return ref
}

// ran checks the arguments of every call of a tool that the server has received.
func (g rig) ran(t *testing.T, tool string, want ...string) {
	t.Helper()
	var got []string
	for _, r := range g.server.Received("") {
		if params := gjson.Get(r.Body, "params"); params.Get("name").Str == tool {
			got = append(got, params.Get("arguments").Raw)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the server got %s with %q, want %q", tool, got, want)
	}
}

// awaitHold waits until a request with these arguments is held, or no longer is.
func (g rig) awaitHold(t *testing.T, arguments string, waiting bool) string {
	t.Helper()
	return g.AwaitCall(t, func(c api.Call) bool {
		return c.SHA256 == digest(arguments) && c.State == "pending" && c.Waiting == waiting
	}).Ref
}

// event returns a call's last event of one type, once there is one.
func (g rig) event(t *testing.T, ref string, kind evidence.Type) (found evidence.Event) {
	t.Helper()
	testkit.Eventually(t, "an event of type "+string(kind), func() bool {
		for _, e := range g.Events(t, ref) {
			if e.Type == kind {
				found = e
			}
		}
		return found.Type != ""
	})
	return found
}

// eventsIn returns the message of each event in a stream.
func eventsIn(t *testing.T, res *http.Response) (messages []gjson.Result) {
	t.Helper()
	stream, err := io.ReadAll(res.Body)
	testkit.Must(t, err)
	for event := range strings.SplitSeq(strings.TrimSpace(string(stream)), "\n\n") {
		_, data, _ := strings.Cut(event, "data: ")
		if data = strings.ReplaceAll(strings.TrimSuffix(data, "\ndata:"), "\ndata: ", "\n"); !gjson.Valid(data) {
			t.Fatalf("an event is not JSON: %q", event)
		}
		messages = append(messages, gjson.Parse(data))
	}
	return messages
}
