package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const people = testkit.StockPeople + `
	agent bot {
		owner dana
	}
	approver fay {{token "fay"}} finance
	delegate chat {{token "chat"}}
	delegate desk {{token "desk"}} finance
`

const rules = `
	tool refund POST /refund/* {
		deny 'args.amount > 10000' "Over the refund limit"
		ask 'args.amount > 1000' {
			approvals 2
			from finance
		}
		allow 'args.amount <= 20'
	}
	tool transfer POST /transfer/* {
		deny 'args.account == 9007199254740993'
		allow
	}
	tool batch POST /batch/* {
		deny 'args.all(a, args.exists_one(b, a == b))'
		allow
	}
	tool search GET /search/* {
		read_only
		ask 'has(query.all) || agent == "bot2"'
	}
	tool pair POST /pair/* {
		ask {
			approvals 2
		}
	}
	tool deploy POST /deploy/* {
		ask {
			not_owner
		}
	}
	tool brief POST /brief/* {
		ask 'args.brief == "wait"' {
			pending_ttl 50ms
		}
		ask {
			approval_ttl 50ms
		}
	}`

func TestRules(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{People: people, Site: site(tool, rules)})

	t.Run("allow skips the person but not the spend", func(t *testing.T) {
		r := call(t, "refund", `{"amount":20.0}`)
		runs(t, g, tool, r)
		ref := g.Send(t, r).Want(t, 409, "already_executed").Ref
		tool.Want(t, r.Path, r.Body)
		if e := event(t, g, ref, evidence.Proposed); e.Effect != evidence.Allow || e.Rule != "refund#3" {
			t.Errorf("got %+v", e)
		}
	})

	t.Run("deny gives its message, and no approval releases it", func(t *testing.T) {
		r := call(t, "refund", `{"amount":10001}`)
		if got := g.Send(t, r).Want(t, 403, "denied").Problem.Reason; got != "Over the refund limit" {
			t.Errorf("the reason is %q", got)
		}
		a := advance(g, r)
		a.Body = []byte(r.Body)
		_, err := g.Console("dana").DecideFirst(t.Context(), a)
		testkit.WantProblem(t, err, 403)
		decideFirst(t, g, "dana", advance(g, r))
		g.Send(t, r).Want(t, 403, "denied")
		tool.Want(t, r.Path)
		if !slices.ContainsFunc(events(t, g, "", evidence.Refused), func(e evidence.Event) bool { return e.Code == "denied" && e.Rule == "refund#1" }) {
			t.Error("the evidence does not name the rule")
		}
	})

	t.Run("integers beyond 2^53 compare exactly", func(t *testing.T) {
		runs(t, g, tool, call(t, "transfer", `{"account":9007199254740992}`))
		for _, account := range []string{"9007199254740993", "9007199254740993.0", "9.007199254740993e15"} {
			r := call(t, "transfer", `{"account":`+account+`}`)
			g.Send(t, r).Want(t, 403, "denied")
			tool.Want(t, r.Path)
		}
	})

	t.Run("what can't be evaluated does not fall to a weaker rule", func(t *testing.T) {
		form := call(t, "transfer", `{"account":1}`)
		form.Header = map[string]string{"Content-Type": "text/plain"}
		for _, r := range []testkit.Request{
			call(t, "transfer", `{}`), call(t, "transfer", `{"account":"9007199254740993"}`), call(t, "transfer", `{"account":null}`),
			call(t, "transfer", `{"Account":1}`), call(t, "transfer", ``), form,
		} {
			if p := g.Send(t, r).Want(t, 403, "policy_error").Problem; !strings.Contains(p.Reason, "transfer#1") {
				t.Errorf("the reason is %q", p.Reason)
			}
			tool.Want(t, r.Path)
		}
		r := call(t, "transfer", `{"account":1,"Account":9007199254740993}`)
		g.Send(t, r).Want(t, 400, "bad_request")
		tool.Want(t, r.Path)
	})

	t.Run("a condition's cost is limited", func(t *testing.T) {
		numbers := make([]string, 3000)
		for i := range numbers {
			numbers[i] = fmt.Sprint(i)
		}
		r := call(t, "batch", "["+strings.Join(numbers, ",")+"]")
		if p := g.Send(t, r).Want(t, 403, "policy_error").Problem; !strings.Contains(p.Reason, "cost limit") {
			t.Errorf("the reason is %q", p.Reason)
		}
		tool.Want(t, r.Path)
	})

	t.Run("another spelling of the path is no way round", func(t *testing.T) {
		over, small := call(t, "REFUND", `{"amount":10001}`), call(t, "refund", `{"amount":1}`)
		small.Path += ";x"
		g.Send(t, over).Want(t, 403, "denied")
		pending(t, g, small)
		tool.Want(t, over.Path)
		tool.Want(t, small.Path)
	})

	t.Run("rules apply to a read-only tool", func(t *testing.T) {
		g.Send(t, testkit.Request{Method: "GET", Path: "/search/a?all=1"}).Want(t, 428, "pending")
		g.Send(t, testkit.Request{Method: "GET", Path: "/search/a", Agent: "bot2"}).Want(t, 428, "pending")
		tool.Want(t, "/search/a")
		g.Send(t, testkit.Request{Method: "GET", Path: "/search/a"}).Want(t, 200, "forwarded")
	})

	t.Run("a quorum is distinct people from the group", func(t *testing.T) {
		r := call(t, "refund", `{"amount":1001}`)
		ref := pending(t, g, r)
		testkit.WantProblem(t, try(t, g, "omar", ref, api.Decision{}), 403)
		g.Approve(t, "dana", ref)
		wantCall(t, g.Approve(t, "dana", ref), "pending", 2, "dana")
		pending(t, g, r)
		wantCall(t, g.Approve(t, "erin", ref), "approved", 2, "dana", "erin")
		runs(t, g, tool, r)
	})

	t.Run("one rejection ends the call", func(t *testing.T) {
		r := call(t, "refund", `{"amount":1001}`)
		ref := pending(t, g, r)
		g.Approve(t, "dana", ref)
		g.Reject(t, "omar", ref, "no")
		testkit.WantProblem(t, try(t, g, "erin", ref, api.Decision{}), 409)
		g.Send(t, r).Want(t, 403, "rejected")
		tool.Want(t, r.Path)
	})

	t.Run("an edit is judged by the policy", func(t *testing.T) {
		r := call(t, "refund", `{"amount":500}`)
		ref := pending(t, g, r)
		for body, code := range map[string]string{`{"amount":10001}`: "denied", `{"amount":"5"}`: "policy_error"} {
			if p := testkit.WantProblem(t, try(t, g, "dana", ref, api.Decision{Body: []byte(body)}), 403); p.Code != code {
				t.Errorf("%s: got %s", body, p.Code)
			}
		}
		larger := api.Decision{Decision: api.Approve, Body: []byte(`{"amount":5000}`)}
		testkit.WantProblem(t, try(t, g, "omar", ref, larger), 403)
		wantCall(t, g.Call(t, "audit", ref), "pending", 1)

		wantCall(t, g.Decide(t, "dana", ref, larger), "pending", 2, "dana")
		larger.Body = []byte(`{"amount":4000}`)
		wantCall(t, g.Decide(t, "erin", ref, larger), "pending", 2, "erin")
		edited := r
		edited.Body = string(larger.Body)
		pending(t, g, edited)
		g.Approve(t, "fay", ref)
		g.Send(t, r).Want(t, 409, "modified")
		runs(t, g, tool, edited)
	})

	t.Run("an advance approval by digest meets the real rule", func(t *testing.T) {
		r := call(t, "refund", `{"amount":1001}`)
		ref := decideFirst(t, g, "omar", advance(g, r)).Ref
		pending(t, g, r)
		wantCall(t, g.Call(t, "audit", ref), "pending", 2)
		// Now that the bytes are known, a digest is judged by them too.
		_, err := g.Console("omar").DecideFirst(t.Context(), advance(g, r))
		testkit.WantProblem(t, err, 403)
		wantCall(t, decideFirst(t, g, "dana", advance(g, r)), "pending", 2, "dana")
		decideFirst(t, g, "erin", advance(g, r))
		runs(t, g, tool, r)
	})

	t.Run("each rule has its lifetimes", func(t *testing.T) {
		undecided, unspent := call(t, "brief", `{"brief":"wait"}`), call(t, "brief", `{"brief":"spend"}`)
		ref := pending(t, g, unspent)
		g.Send(t, held(undecided)).Want(t, 403, "expired")
		g.Approve(t, "dana", ref)
		g.AwaitState(t, ref, "expired")
		g.Send(t, unspent).Want(t, 403, "expired")
		tool.Want(t, undecided.Path)
		tool.Want(t, unspent.Path)
	})

	t.Run("an owner can't approve where the rule says so", func(t *testing.T) {
		r := call(t, "deploy", `{}`)
		ref := pending(t, g, r)
		testkit.WantProblem(t, try(t, g, "dana", ref, api.Decision{}), 403)
		testkit.WantProblem(t, try(t, g, "dana", ref, api.Decision{Body: []byte(`{"x":1}`)}), 403)
		testkit.WantProblem(t, try(t, g, "chat", ref, api.Decision{OnBehalfOf: "Dana"}), 403)
		pending(t, g, r)
		g.Approve(t, "erin", ref)
		runs(t, g, tool, r)

		unowned := call(t, "deploy", `{"by":"bot2"}`)
		unowned.Agent = "bot2"
		g.Approved(t, unowned)
		runs(t, g, tool, unowned)
	})

	t.Run("a delegate is one vote, and the name is asserted", func(t *testing.T) {
		r := call(t, "pair", `{}`)
		ref := pending(t, g, r)
		testkit.WantProblem(t, try(t, g, "chat", ref, api.Decision{}), 400)
		testkit.WantProblem(t, try(t, g, "chat", ref, api.Decision{OnBehalfOf: "bot2"}), 403)
		testkit.WantProblem(t, try(t, g, "omar", ref, api.Decision{OnBehalfOf: "erin"}), 403)
		g.Decide(t, "chat", ref, api.Decision{Decision: api.Approve, OnBehalfOf: "Erin"})
		testkit.WantProblem(t, try(t, g, "chat", ref, api.Decision{OnBehalfOf: "kim"}), 409)
		wantCall(t, g.Approve(t, "erin", ref), "pending", 2, "erin")
		if e := event(t, g, ref, evidence.Approved); e.Approver != "erin" || e.Delegate != "chat" || !e.Asserted || e.IdentitySource != "delegate" {
			t.Errorf("got %+v", e)
		}
		g.Approve(t, "omar", ref)
		runs(t, g, tool, r)
	})

	t.Run("a delegate votes in its own groups", func(t *testing.T) {
		r := call(t, "refund", `{"amount":1001}`)
		a := advance(g, r)
		a.Body, a.OnBehalfOf = []byte(r.Body), "erin"
		_, err := g.Console("chat").DecideFirst(t.Context(), a)
		testkit.WantProblem(t, err, 403)
		a.OnBehalfOf = "kim"
		c := decideFirst(t, g, "desk", a)
		wantCall(t, c, "pending", 2, "kim")
		g.Decide(t, "chat", c.Ref, api.Decision{Decision: api.Reject, OnBehalfOf: "lee"})
		if e := event(t, g, c.Ref, evidence.Rejected); e.By != "lee" || e.Delegate != "chat" || !e.Asserted {
			t.Errorf("got %+v", e)
		}
		g.Send(t, r).Want(t, 403, "rejected")
		tool.Want(t, r.Path)
	})

	t.Run("racing decisions end in one state", func(t *testing.T) {
		for round := range 30 {
			t.Run(fmt.Sprint(round), func(t *testing.T) { race(t, g, tool, round) })
		}
	})

	for id, outcome := range g.Check(t) {
		if outcome != "PASS" {
			t.Errorf("%s is %s", id, outcome)
		}
	}
}

// race lets approvals, edits, perhaps a rejection, and the agent go at once.
// Whatever wins, the answers, the call, the evidence and the tool must agree.
func race(t *testing.T, g *testkit.Gate, tool *testkit.Tool, round int) {
	r := call(t, "pair", `{"v":0}`)
	ref := pending(t, g, r)
	seen := g.Call(t, "dana", ref).Binding
	type move struct {
		who string
		api.Decision
		err error
	}
	approve := api.Decision{Decision: api.Approve, Binding: seen}
	moves := []*move{{who: "dana", Decision: approve}, {who: "dana", Decision: approve}, {who: "erin", Decision: approve}}
	if round%3 > 0 {
		moves = append(moves,
			&move{who: "omar", Decision: api.Decision{Decision: api.Approve, Binding: seen, Body: []byte(`{"v":1}`)}},
			&move{who: "fay", Decision: api.Decision{Decision: api.Approve, Binding: seen, Body: []byte(`{"v":2}`)}})
	}
	if round%2 > 0 {
		moves = append(moves, &move{who: "fay", Decision: api.Decision{Decision: api.Reject, Binding: seen}})
	}
	var all sync.WaitGroup
	for i := range moves {
		m := moves[(i+round/6)%len(moves)]
		all.Go(func() { _, m.err = g.Console(m.who).Decide(t.Context(), ref, m.Decision) })
		reply := g.Go(t, r)
		all.Go(func() { <-reply })
	}
	all.Wait()

	var winners []*move // of which there can be only one
	for _, m := range moves {
		if m.err != nil {
			testkit.WantProblem(t, m.err, 409)
		} else if m.Body != nil || m.Decision.Decision == api.Reject {
			winners = append(winners, m)
		}
	}
	switch last := g.Send(t, r); {
	case len(winners) > 1:
		t.Fatalf("%+v and %+v both succeeded", winners[0], winners[1])
	case len(winners) == 0:
		g.AwaitState(t, ref, "responded")
		tool.Want(t, r.Path, r.Body)
	case winners[0].Body == nil:
		last.Want(t, 403, "rejected")
		tool.Want(t, r.Path)
	default:
		wantCall(t, g.Call(t, "audit", ref), "pending", 2, winners[0].who)
		g.Approve(t, "dana", ref)
		r.Body = string(winners[0].Body)
		runs(t, g, tool, r)
	}
}
