// Package gate_test drives the real binary against a tool that records what it
// receives. Every test of a refusal also asserts on that record.
package gate_test

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const refund = `{"order":"A-1","amount":25}`

// rig is a gate named payments in front of a recording tool.
type rig struct {
	*testkit.Gate
	tool *testkit.Tool
}

// setup says how a rig differs from the plainest one.
type setup struct {
	env    []string
	global string // global options
	app    string // lines of the global countersign block
	gate   string // lines of the gate's block
	proxy  string // lines of its reverse_proxy's block
	tool   http.HandlerFunc
}

func (s setup) config(tool *testkit.Tool) testkit.Config {
	return testkit.Config{Global: s.global, App: s.app, Site: s.block("payments", tool.Addr), Sites: metricsSite, Env: s.env}
}

func (s setup) block(name, upstream string) string {
	return fmt.Sprintf("countersign %s {\n%s\nreverse_proxy %s {\n%s\n}\n}", name, s.gate, upstream, s.proxy)
}

const readOnlyOrders = "tool get_order GET /orders/** {\nread_only\n}\n"

// start also runs the test in parallel with others.
func start(t *testing.T, s setup) rig {
	t.Helper()
	var handler http.Handler
	if s.tool != nil {
		handler = s.tool
	}
	t.Parallel()
	tool := testkit.NewTool(t, handler)
	return rig{testkit.Start(t, s.config(tool)), tool}
}

var notInPath = regexp.MustCompile(`[^A-Za-z0-9]+`)

// newCall returns a refund whose path and call ID are this test's alone, so that subtests can share a rig.
func newCall(t *testing.T) testkit.Request {
	name := notInPath.ReplaceAllString(t.Name(), "-")
	return testkit.Request{Path: "/" + name, CallID: name, Body: refund}
}

var with = testkit.Request.With

func withBody(r testkit.Request, body string) testkit.Request {
	r.Body = body
	return r
}

func held(r testkit.Request) testkit.Request { return with(r, "Prefer", "wait=50") }

func digest(body string) string { return approval.Sum([]byte(body)).String() }

// advance describes r as an app with its own prompt would.
func (g rig) advance(r testkit.Request) api.Approval {
	return api.Approval{
		Agent: "bot", CallID: r.CallID, Gate: "payments",
		Method: cmp.Or(r.Method, http.MethodPost), URL: g.URL + r.Path, SHA256: digest(r.Body),
	}
}

func (g rig) decideFirst(t *testing.T, a api.Approval) api.Call {
	t.Helper()
	call, err := g.Console("dana").DecideFirst(t.Context(), a)
	if err != nil {
		t.Fatal(err)
	}
	return call
}

// hold sends r with a wish to wait, and returns once the gate is holding it.
func (g rig) hold(t *testing.T, r testkit.Request) (ref string, reply <-chan testkit.Reply) {
	t.Helper()
	reply = g.Go(t, held(r))
	return g.awaitWaiting(t, r), reply
}

func (g rig) awaitWaiting(t *testing.T, r testkit.Request) (ref string) {
	t.Helper()
	return g.AwaitCall(t, func(c api.Call) bool { return c.CallID == r.CallID && c.Waiting }).Ref
}

// wantStory compares a call's events, leaving out "shown", with words such as
// "proposed approved refused:digest_mismatch started finished:responded".
func (g rig) wantStory(t *testing.T, ref, want string) []evidence.Event {
	t.Helper()
	events := slices.DeleteFunc(g.Events(t, ref), func(e evidence.Event) bool { return e.Type == evidence.Shown })
	var words []string
	for _, e := range events {
		words = append(words, strings.TrimSuffix(fmt.Sprint(e.Type, ":", e.Code+string(e.Outcome)), ":"))
	}
	if got := strings.Join(words, " "); got != want {
		t.Errorf("the evidence says\n\t%s\nwant\n\t%s", got, want)
	}
	return events
}

// refusals counts the refusals with a code in the whole evidence.
func (g rig) refusals(t *testing.T, code string) (n int) {
	t.Helper()
	for _, e := range g.Events(t, "") {
		if e.Type == evidence.Refused && e.Code == code {
			n += max(e.Count, 1)
		}
	}
	return n
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func wantContains(t *testing.T, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%s lacks %q: %s", what, part, got)
	}
}
