package mcp_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// asking is a server whose tools ask for input in their first round.
var asking = scripted(func(request gjson.Result) string {
	params := request.Get("params")
	switch {
	case params.Get("requestState").Exists() || params.Get("inputResponses").Exists():
		return done
	case params.Get("arguments.stateless").Bool():
		return `{"resultType":"input_required","inputRequests":{"q":{"method":"roots/list"}}}`
	}
	return `{"resultType":"input_required","requestState":"\u0073tate"}`
})

func TestRounds(t *testing.T) {
	g := start(t, asking, "tool trusted_* {\ntrust_inputs\ndeny \"has(args.bad)\"\n}")
	const state, inputs = `"requestState":"state"`, `"inputResponses":{"q":{"action":"accept"}}`

	firstRound := func(t *testing.T, r testkit.Request) string {
		t.Helper()
		ref := g.approved(t, r)
		says(t, g.Send(t, r).Want(t, 200, "executed").Body, "input_required")
		return ref
	}
	continues := func(t *testing.T, ref, first string, effect evidence.Effect) {
		t.Helper()
		if e := g.event(t, ref, evidence.Proposed); ref == first || e.Continues != first || e.Effect != effect {
			t.Errorf("the round after %s was proposed as %+v", first, e)
		}
	}

	for name, ids := range map[string][2]string{"no_id": {}, "same_id": {"a", "a"}, "new_id": {"b", "c"}} {
		round := func(n int, tool, arguments string, more ...string) testkit.Request {
			r := call(n, tool, arguments, more...)
			if id := ids[n-1]; id != "" {
				r.CallID = tool + id
			}
			return r
		}

		t.Run("an echo is allowed once, "+name, func(t *testing.T) {
			tool := "echo_" + name
			first := firstRound(t, round(1, tool, `{}`))
			echo := round(2, tool, `{}`, state, `"inputResponses":{}`)
			continues(t, g.Send(t, echo).Want(t, 200, "executed").Ref, first, evidence.Allow)
			refusal(t, g.Send(t, echo), "already_executed")
			refusal(t, g.Send(t, with(echo, "Countersign-Call-Id", tool+"fresh")), "pending")
			g.ran(t, tool, `{}`, `{}`)
		})

		t.Run("inputs are judged, "+name, func(t *testing.T) {
			tool := "inputs_" + name
			first := firstRound(t, round(1, tool, `{}`))
			next := round(2, tool, `{}`, state, inputs)
			ref := refusal(t, g.Send(t, next), "pending").Ref
			continues(t, ref, first, evidence.Ask)
			shown := g.Approve(t, "dana", ref)
			if shown.Continues != first {
				t.Errorf("the approver was shown %+v", shown)
			}
			says(t, g.Run(t, "dana", "show", ref).Stdout, first, "the same arguments, approved by dana", "requestState", `"accept"`)

			if other := g.Send(t, round(2, tool, `{}`, state, `"inputResponses":{"q":{"action":"decline"}}`)); other.Status == "executed" {
				t.Error("other inputs ran")
			}
			g.Send(t, next).Want(t, 200, "executed")
			g.ran(t, tool, `{}`, `{}`)
		})

		for i, arguments := range []string{`{}`, `{"stateless":true}`} {
			t.Run(fmt.Sprint("trusted inputs are not, ", name, i), func(t *testing.T) {
				tool := fmt.Sprint("trusted_", name, i)
				first := firstRound(t, round(1, tool, arguments))
				next := round(2, tool, arguments, []string{state, inputs}[i:]...)
				continues(t, g.Send(t, next).Want(t, 200, "executed").Ref, first, evidence.Allow)
				refusal(t, g.Send(t, next), "already_executed")
				g.ran(t, tool, arguments, arguments)
			})
		}
	}

	t.Run("anything else needs a person", func(t *testing.T) {
		refusal(t, g.Send(t, call(2, "trusted_cold", `{}`, state, inputs)), "pending")
		g.ran(t, "trusted_cold")

		otherAgent := call(2, "trusted_x", `{}`, state)
		otherAgent.Agent = "bot2"
		firstRound(t, call(1, "trusted_x", `{}`))
		for _, r := range []testkit.Request{
			otherAgent,
			call(2, "trusted_y", `{}`, state),
			call(2, "trusted_x", `{}`, `"requestState":"forged"`),
			call(2, "trusted_x", `{"n":2}`, state),
			call(2, "trusted_x", `{}`, state, `"extra":1`),
		} {
			refusal(t, g.Send(t, r), "pending")
		}
		refusal(t, g.Send(t, call(2, "trusted_x", `{"bad":1}`, state)), "denied")
		g.ran(t, "trusted_x", `{}`)
		g.ran(t, "trusted_y")
	})

	t.Run("racing echoes run once", func(t *testing.T) {
		firstRound(t, call(1, "raced", `{}`))
		var answers []<-chan testkit.Reply
		for i := range 20 {
			echo := call(2, "raced", `{}`, state)
			if i%2 == 0 {
				echo.CallID = fmt.Sprint("race", i)
			}
			answers = append(answers, g.Go(t, echo))
		}
		for _, answer := range answers {
			<-answer
		}
		g.ran(t, "raced", `{}`, `{}`)
	})

	t.Run("two calls that were given one state each go on", func(t *testing.T) {
		r := call(1, "twice", `{}`)
		firstRound(t, r)
		firstRound(t, r)
		echo := call(2, "twice", `{}`, state)
		g.Send(t, echo).Want(t, 200, "executed")
		g.Send(t, echo).Want(t, 200, "executed")
		refusal(t, g.Send(t, echo), "already_executed")
		g.ran(t, "twice", slices.Repeat([]string{`{}`}, 4)...)
	})

	t.Run("a state outlasts a restart, but not a new deny", func(t *testing.T) {
		firstRound(t, call(1, "kept", `{}`))
		firstRound(t, call(1, "banned", `{}`))
		g.Configure(t, config(g.server.Addr, "tool banned {\ndeny\n}"))
		g.Restart(t)
		g.Send(t, call(2, "kept", `{}`, state)).Want(t, 200, "executed")
		refusal(t, g.Send(t, call(2, "banned", `{}`, state)), "denied")
		g.ran(t, "banned", `{}`)
	})

	g.Check(t)

	t.Run("a round that ran only in shadow mode spares no other", func(t *testing.T) {
		g.Reload(t, config(g.server.Addr, "mode shadow"))
		g.Send(t, call(1, "shadow", `{}`)).Want(t, 200, "shadowed")
		g.Reload(t, config(g.server.Addr, ""))
		refusal(t, g.Send(t, call(2, "shadow", `{}`, state)), "pending")
		g.ran(t, "shadow", `{}`)
	})
}

func TestAnEchoNeedsAPersonOnceItsVotesFallShort(t *testing.T) {
	// This server asks for another round each time.
	polling := scripted(func(gjson.Result) string { return `{"resultType":"input_required","requestState":"state"}` })
	g := start(t, polling, "")
	for name, c := range map[string]struct {
		before, after, people string
		free                  bool
	}{
		"two_approvers":    {after: "ask {\napprovals 2\n}"},
		"another_group":    {after: "ask {\nfrom finance\n}"},
		"a_shorter_ttl":    {after: "ask {\napproval_ttl 1ms\n}"},
		"no_longer_allow":  {before: "allow", after: "ask"},
		"approver_removed": {after: "ask", people: strings.Replace(testkit.StockPeople, "approver omar", "auditor omar", 1)},
		"still_enough":     {after: "ask {\napproval_ttl 1h\n}", free: true},
	} {
		t.Run(name, func(t *testing.T) {
			rules := func(rule string) testkit.Config { return config(g.server.Addr, "tool "+name+" {\n"+rule+"\n}") }
			g.Reload(t, rules(cmp.Or(c.before, "ask")))
			first, echo := call(1, name, `{}`), call(2, name, `{}`, `"requestState":"state"`)
			if c.before == "" {
				g.Approve(t, "omar", refusal(t, g.Send(t, first), "pending").Ref)
			}
			g.Send(t, first).Want(t, 200, "executed")
			g.Send(t, echo).Want(t, 200, "executed")
			g.Send(t, echo).Want(t, 200, "executed")

			after := rules(c.after)
			after.People = c.people
			g.Reload(t, after)
			if c.free {
				g.Send(t, echo).Want(t, 200, "executed")
				g.ran(t, name, `{}`, `{}`, `{}`, `{}`)
				return
			}
			refusal(t, g.Send(t, echo), "pending")
			g.ran(t, name, `{}`, `{}`, `{}`)
		})
	}
	g.Check(t)
}
