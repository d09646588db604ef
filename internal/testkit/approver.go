package testkit

import (
	"errors"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
)

// Console returns a client of the console API with a person's token.
func (g *Gate) Console(who string) *api.Client {
	return &api.Client{URL: g.ConsoleURL, Token: Token(who), HTTP: g.client}
}

// Call reads a call as who.
func (g *Gate) Call(t testing.TB, who, ref string) api.Call {
	t.Helper()
	call, err := g.Console(who).Call(t.Context(), ref)
	if err != nil {
		t.Fatalf("reading call %q as %s: %v", ref, who, err)
	}
	return call
}

// Decide reads a call and decides on the binding that it showed.
func (g *Gate) Decide(t testing.TB, who, ref string, d api.Decision) api.Call {
	t.Helper()
	d.Binding = g.Call(t, who, ref).Binding
	call, err := g.Console(who).Decide(t.Context(), ref, d)
	if err != nil {
		t.Fatalf("%s could not %s call %s: %v", who, d.Decision, ref, err)
	}
	return call
}

// Approve approves a call as it stands.
func (g *Gate) Approve(t testing.TB, who, ref string) api.Call {
	t.Helper()
	return g.Decide(t, who, ref, api.Decision{Decision: api.Approve})
}

// Reject rejects a call.
func (g *Gate) Reject(t testing.TB, who, ref, reason string) api.Call {
	t.Helper()
	return g.Decide(t, who, ref, api.Decision{Decision: api.Reject, Reason: reason})
}

// Approved sends r, which must be pending, has dana approve it, and returns its ref.
func (g *Gate) Approved(t testing.TB, r Request) string {
	t.Helper()
	ref := g.Send(t, r).Want(t, 428, "pending").Ref
	g.Approve(t, "dana", ref)
	return ref
}

// Calls lists every call that matches, as the auditor.
func (g *Gate) Calls(t testing.TB, f api.Filter) (calls []api.Call) {
	t.Helper()
	for {
		page, err := g.Console("audit").Calls(t.Context(), f)
		Must(t, err)
		calls, f.Cursor = append(calls, page.Calls...), page.Next
		if page.Next == "" {
			return calls
		}
	}
}

// AwaitCall waits until some call matches, and returns it.
func (g *Gate) AwaitCall(t testing.TB, match func(api.Call) bool) (found api.Call) {
	t.Helper()
	Eventually(t, "a call that matches", func() bool {
		for _, found = range g.Calls(t, api.Filter{}) {
			if match(found) {
				return true
			}
		}
		return false
	})
	return found
}

// AwaitState waits until a call is in a state, and returns it as the auditor sees it.
func (g *Gate) AwaitState(t testing.TB, ref, state string) (call api.Call) {
	t.Helper()
	Eventually(t, "call "+ref+" to be "+state, func() bool {
		call = g.Call(t, "audit", ref)
		return call.State == state
	})
	return call
}

// WantProblem fails the test unless err is the console's refusal with this HTTP status.
func WantProblem(t testing.TB, err error, status int) api.Problem {
	t.Helper()
	p, ok := errors.AsType[*api.Problem](err)
	if !ok || p.Status != status {
		t.Fatalf("want a problem with status %d, got %#v", status, err)
	}
	return *p
}
