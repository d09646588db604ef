package call

import (
	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/tooldef"
	"github.com/countersign-proxy/countersign/store"
)

// PinRule is the rule name for a call that needs a person only because its tool is not as it was pinned.
const PinRule = "pin_tools"

// Pins returns the pinned definitions of a gate that has pin_tools.
func (g *Gate) Pins(s *store.Store) tooldef.Pins { return tooldef.Pins{Store: s, Gate: g.Name} }

// pinOf returns nil unless the gate pins tools. If the store fails, the pin does not hold.
func (g *Gate) pinOf(s *store.Store, b *approval.Binding) *tooldef.Pin {
	if !g.PinTools || s == nil {
		return nil
	}
	board, _ := g.Pins(s).Board()
	return new(board.Tools[b.Field(approval.MCP, "name")])
}

// suspend takes from a verdict what a changed tool can't have.
func suspend(v policy.Verdict, pin *tooldef.Pin) policy.Verdict {
	if pin != nil && !pin.Holds() && (v.Effect == policy.Forward || v.Effect == evidence.Allow) {
		v.Effect, v.Approvals, v.Rule = evidence.Ask, 1, PinRule
	}
	return v
}

// cover makes the tool's definition a part of what a vote is cast for.
func cover(t *approval.Terms, pin *tooldef.Pin) {
	if pin != nil {
		t.Definition, t.Target = pin.Latest, t.Target+pin.Latest.String()
	}
}

// IsPinned reports whether the request calls a tool whose definition must be looked at before it goes.
func (j *Judged) IsPinned() bool { return j.pin != nil && j.denial == nil }

// CheckPin has the protocol ask for the tool's definition, if it is given a way to. It
// returns an answer if that fails, or if the request was judged under another.
func (j *Judged) CheckPin(send Aside) *Answer {
	listed := j.pin.Latest
	if send != nil {
		var p *api.Problem
		if listed, p = j.Message.Hooks.Relist(send); p != nil {
			return j.Refuse(p)
		}
	}
	// The board alone won't do: another session, whose server lists another definition, may have written to it since.
	now := j.Gate.pinOf(j.Store, &j.arguments.Binding)
	unrecorded := now.Since.IsZero() // the board is full, so each call of this tool needs a person
	if (listed == now.Latest || unrecorded) && now.Latest == j.pin.Latest && now.Pinned == j.pin.Pinned {
		return nil
	}
	answer := j.Refuse(Problem(NotSent, "The server keeps changing this tool's definition, so the call was not sent. Tell the user."))
	answer.Superseded = true
	return answer
}
