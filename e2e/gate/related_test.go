package gate_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func order(id string, amount int) testkit.Request {
	return testkit.Request{Path: "/refunds", CallID: id, Body: fmt.Sprintf(`{"order":"A-7","amount":%d}`, amount)}
}

// relatedOf words a call's related calls as "REF state match this/other".
func relatedOf(c api.Call) string {
	var lines []string
	for _, r := range c.Related {
		line := r.Ref + " " + r.State + " " + r.Match
		for _, d := range r.Differences {
			line += " " + *d.This + "/" + *d.Other
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func TestAnApproverSeesCallsLikeThisOne(t *testing.T) {
	g := start(t, setup{gate: "keep_arguments 1h"})
	open := func(r testkit.Request) string { return g.Send(t, r).Want(t, 428, "pending").Ref }
	pending, rejected := open(order("pending", 1)), open(order("rejected", 2))
	g.Reject(t, "erin", rejected, "Too much")
	approved, ran := g.Approved(t, order("approved", 3)), g.Approved(t, order("ran", 4))
	g.Send(t, order("ran", 4)).Want(t, 200, "executed")
	open(testkit.Request{Path: "/refunds", Body: `{"order":"B-9","amount":900}`})
	others := order("others", 5)
	others.Agent = "bot2"
	open(others)

	ref := open(order("this", 5))
	c := g.Call(t, "dana", ref)
	wantEqual(t, "related", relatedOf(c), ran+" responded similar 5/4; "+approved+" approved similar 5/3; "+
		rejected+" rejected similar 5/2; "+pending+" pending similar 5/1")
	wantEqual(t, "the reason", c.Related[2].By+": "+c.Related[2].Reason, "erin: Too much")
	wantEqual(t, "what an auditor sees", relatedOf(g.Call(t, "audit", ref)), "")
	wantEqual(t, "the events of a call that was only compared", len(g.Events(t, pending)), 1)
}

func TestOfAnEndedCallOnlyItsDigestsAreCompared(t *testing.T) {
	g := start(t, setup{gate: "resume"})
	open := func(r testkit.Request) api.Call { return g.Call(t, "dana", g.Send(t, r).Want(t, 428, "pending").Ref) }
	ran := g.Approved(t, order("", 4711))
	g.Send(t, order("", 4711)).Want(t, 200, "executed")
	end := func(c api.Call, want string, uncompared int) {
		t.Helper()
		wantEqual(t, "related", relatedOf(c), want)
		wantEqual(t, "uncompared", c.Uncompared, uncompared)
		if listed, _ := json.Marshal(c.Related); strings.Contains(string(listed), "differences") {
			t.Errorf("dropped arguments were shown: %s", listed)
		}
		_, err := g.Console("dana").Revoke(t.Context(), c.Ref, api.Revocation{})
		testkit.Must(t, err)
	}

	end(open(testkit.Request{Path: "/refunds", Body: `{"amount":4711,"order":"A-7"}`}), ran+" responded equivalent", 0)
	sameBody := order("", 4711)
	sameBody.Path += "?force=1"
	end(open(sameBody), ran+" responded same_body", 1)

	edited := open(order("edited", 9)).Ref
	g.Decide(t, "dana", edited, api.Decision{Decision: api.Approve, Body: []byte(order("", 8).Body)})
	g.Send(t, order("edited", 8)).Want(t, 200, "executed")
	end(open(order("again", 9)), edited+" responded unedited", 3)

	rejected := open(order("rejected", 20)).Ref
	g.Reject(t, "erin", rejected, "No")
	end(open(order("tweaked", 19)), rejected+" rejected uncompared", 5)
}

func TestADecisionEndsStaleCallsInTheSameStep(t *testing.T) {
	g := start(t, setup{})
	open := func(r testkit.Request) string { return g.Send(t, r).Want(t, 428, "pending").Ref }
	decide := func(who, ref, decision string, end ...api.Ending) (api.Call, error) {
		return g.Console(who).Decide(t.Context(), ref, api.Decision{Decision: decision, Binding: g.Call(t, "audit", ref).Binding, Reason: "Enough", End: end})
	}
	shown := func(ref string) api.Ending { return api.Ending{Ref: ref, Binding: g.Call(t, "audit", ref).Binding} }
	pending, approved, ran := open(order("pending", 1)), g.Approved(t, order("approved", 2)), g.Approved(t, order("ran", 3))
	edited, others := shown(open(order("edited", 4))), order("others", 5)
	g.Decide(t, "erin", edited.Ref, api.Decision{Decision: api.Approve, Body: []byte(`{}`)})
	g.Send(t, order("ran", 3)).Want(t, 200, "executed")
	others.Agent = "bot2"
	ref := open(order("this", 6))

	for name, c := range map[string]struct {
		end    api.Ending
		status int
	}{
		"has run": {shown(ran), 409}, "was edited": {edited, 409}, "is another agent's": {shown(open(others)), 400},
		"does not exist": {api.Ending{Ref: strings.Repeat("0", len(ref))}, 400}, "is this one": {shown(ref), 400}, "is named twice": {shown(pending), 400},
	} {
		t.Run("nothing is decided if one "+name, func(t *testing.T) {
			_, err := decide("dana", ref, api.Approve, shown(pending), c.end)
			testkit.WantProblem(t, err, c.status)
			g.Send(t, order("this", 6)).Want(t, 428, "pending")
			g.Send(t, order("pending", 1)).Want(t, 428, "pending")
		})
	}
	_, err := decide("audit", ref, api.Reject, shown(pending))
	testkit.WantProblem(t, err, 403)

	for range 2 { // a decision is safe to send again
		c, err := decide("dana", ref, api.Approve, shown(pending), api.Ending{Ref: approved})
		testkit.Must(t, err)
		wantEqual(t, "ended", fmt.Sprint(c.Ended), fmt.Sprintf("[{%s rejected} {%s revoked}]", pending, approved))
	}
	wantContains(t, "the reason", g.Send(t, order("pending", 1)).Want(t, 403, "rejected").Problem.Reason, ref)
	g.Send(t, order("approved", 2)).Want(t, 403, "revoked")
	g.Send(t, order("this", 6)).Want(t, 200, "executed")

	stale := open(order("stale", 7))
	c, err := decide("dana", open(order("no", 8)), api.Reject, shown(ran), edited, shown(stale))
	testkit.Must(t, err)
	wantEqual(t, "a rejection stands", fmt.Sprint(c.State, c.Ended), fmt.Sprintf("rejected[{%s responded} {%s approved} {%s rejected}]", ran, edited.Ref, stale))
	wantEqual(t, "the reason", g.Send(t, order("stale", 7)).Want(t, 403, "rejected").Problem.Reason, "Enough")
	g.tool.Want(t, "", order("", 3).Body, order("", 6).Body)
	g.Check(t)
}

func TestADecisionReachesNoCallAtAHiddenGate(t *testing.T) {
	tool := testkit.NewTool(t, nil)
	gate := func(name, more string) string {
		return "handle /" + name + " {\ncountersign " + name + " {\n" + more + "\nreverse_proxy " + tool.Addr + "\n}\n}\n"
	}
	g := testkit.Start(t, testkit.Config{Site: gate("open1", "") + gate("open2", "approvers finance")})
	open := func(path string) string {
		return g.Send(t, testkit.Request{Path: path, Body: refund}).Want(t, 428, "pending").Ref
	}
	seen, hidden := open("/open1"), open("/open2")
	c := g.Call(t, "omar", seen)
	wantEqual(t, "related", fmt.Sprint(relatedOf(c), c.Uncompared), "0")

	refusal := func(ref, other string, status int) string {
		_, err := g.Console("omar").Decide(t.Context(), ref, api.Decision{Decision: api.Reject, Binding: c.Binding, End: []api.Ending{{Ref: other}}})
		return strings.ReplaceAll(testkit.WantProblem(t, err, status).Detail, other, "REF")
	}
	wantEqual(t, "the answer for a hidden call", refusal(seen, hidden, 400), refusal(seen, strings.Repeat("0", len(seen)), 400))
	refusal(hidden, seen, 404)
	wantEqual(t, "pending calls", len(g.Calls(t, api.Filter{State: "pending"})), 2)
	tool.Want(t, "")
}
