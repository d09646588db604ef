// Package policy_test drives rules, quorums, rollout and identity through the real binary.
package policy_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// site is a gate named payments. In options, ' stands for a backtick.
func site(tool *testkit.Tool, options string) string {
	return namedSite("payments", tool, options)
}

func namedSite(name string, tool *testkit.Tool, options string) string {
	return "countersign " + name + " {\n" + strings.ReplaceAll(options, "'", "`") + "\nreverse_proxy " + tool.Addr + "\n}\n"
}

// call is a POST whose path, under /tool/, and call ID are this test's own.
func call(t *testing.T, tool, body string) testkit.Request {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(t.Name()+tool+body)))[:12]
	return testkit.Request{Path: "/" + tool + "/" + id, CallID: id, Body: body}
}

func held(r testkit.Request) testkit.Request {
	r.Header = map[string]string{"Prefer": "wait=60"}
	return r
}

// hold sends r and returns once the gate is holding it.
func hold(t *testing.T, g *testkit.Gate, r testkit.Request) (ref string, reply <-chan testkit.Reply) {
	t.Helper()
	reply = g.Go(t, held(r))
	return g.AwaitCall(t, func(c api.Call) bool { return c.CallID == r.CallID && c.Waiting }).Ref, reply
}

func pending(t *testing.T, g *testkit.Gate, r testkit.Request) (ref string) {
	t.Helper()
	return g.Send(t, r).Want(t, http.StatusPreconditionRequired, "pending").Ref
}

// runs asserts that r has not reached the tool, and that sending it now does.
func runs(t *testing.T, g *testkit.Gate, tool *testkit.Tool, r testkit.Request) {
	t.Helper()
	tool.Want(t, r.Path)
	g.Send(t, r).Want(t, http.StatusOK, "executed")
	tool.Want(t, r.Path, r.Body)
}

// try decides on the call's current binding, and returns any refusal.
func try(t *testing.T, g *testkit.Gate, who, ref string, d api.Decision) error {
	t.Helper()
	d.Binding = g.Call(t, "audit", ref).Binding
	if d.Decision == "" {
		d.Decision = api.Approve
	}
	_, err := g.Console(who).Decide(t.Context(), ref, d)
	return err
}

// advance describes r to POST /approvals by its digest alone.
func advance(g *testkit.Gate, r testkit.Request) api.Approval {
	return api.Approval{
		Agent: "bot", Gate: "payments", CallID: r.CallID, Method: http.MethodPost, URL: g.URL + r.Path,
		SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(r.Body))),
	}
}

func decideFirst(t *testing.T, g *testkit.Gate, who string, a api.Approval) api.Call {
	t.Helper()
	c, err := g.Console(who).DecideFirst(t.Context(), a)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantCall(t *testing.T, c api.Call, state string, needed int, voters ...string) {
	t.Helper()
	var got []string
	for _, vote := range c.Votes {
		got = append(got, vote.Approver)
	}
	if c.State != state || c.ApprovalsNeeded != needed || !slices.Equal(got, voters) {
		t.Fatalf("the call is %s with %v of %d, want %s with %v of %d", c.State, got, c.ApprovalsNeeded, state, voters, needed)
	}
}

// events returns those of one type, for a call or, with no ref, for all.
func events(t *testing.T, g *testkit.Gate, ref string, kind evidence.Type) []evidence.Event {
	t.Helper()
	return slices.DeleteFunc(g.Events(t, ref), func(e evidence.Event) bool { return e.Type != kind })
}

func event(t *testing.T, g *testkit.Gate, ref string, kind evidence.Type) evidence.Event {
	t.Helper()
	found := events(t, g, ref, kind)
	if len(found) != 1 {
		t.Fatalf("want one %s event, got %+v", kind, found)
	}
	return found[0]
}
