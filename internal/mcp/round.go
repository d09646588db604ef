package mcp

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/gate"
	"github.com/countersign-proxy/countersign/store"
)

// A server that answers input_required has ended one call, and invited another
// that brings requestState, inputResponses or both. The gate stores each
// invitation. Only the first request to take one up can go without a person.

// The names, in evidence, of the reasons why a later round needed no person.
const (
	ruleEcho          = "mcp-state-echo"
	ruleTrustedInputs = "mcp-trusted-inputs"
)

// maxInvitations bounds those kept for one agent, tool and state.
const maxInvitations = 64

// invitation is one input_required reply.
type invitation struct {
	Ref     string    `json:"ref"`               // of the call that got it
	CallID  string    `json:"call_id,omitempty"` // as the agent gave it
	Base    string    `json:"base"`              // see baseOf
	Free    time.Time `json:"free,omitzero"`     // until when it can spare a person
	TakenBy string    `json:"taken_by,omitempty"`
}

// round is what a gated call must remember in case its reply invites another.
type round struct {
	callID string        // as the agent gave it
	free   time.Duration // as long as its own approval would have lasted
	keep   time.Duration // as long as the next round can wait for one, and then use it
}

// baseOf digests all of a binding that stays the same from round to round.
func baseOf(b approval.Binding) string {
	b.Fields = slices.DeleteFunc(slices.Clone(b.Fields), func(f approval.Field) bool {
		return f.Namespace == approval.MCP && (f.Name == "requestState" || f.Name == "inputResponses")
	})
	return b.Digest().String()
}

// invitations names the list of those with a state. It is a list because a
// server may give many calls the same state, or none.
func (r *request) invitations(state gjson.Result) store.Record {
	if state.Type != gjson.String || state.Str == "" {
		return r.record("mcp-round", r.Gate.Target, r.call.name, "", baseOf(*r.draft.Binding))
	}
	return r.record("mcp-round", r.Gate.Target, r.call.name, state.Str)
}

// issue stores an invitation, before the agent can see it. If the store fails,
// the next round is judged like any call.
func (r *request) issue(ref string, state gjson.Result) {
	if r.draft == nil {
		return // only shadow mode let it through
	}
	next := invitation{Ref: ref, CallID: r.round.callID, Base: baseOf(*r.draft.Binding)}
	if r.Gate.Options.Mode != gate.Shadow { // or it may be that nobody approved the call
		next.Free = time.Now().Add(r.round.free)
	}
	_ = r.Store.Swap(r.invitations(state), r.round.keep, func(old []byte) ([]byte, error) {
		var list []invitation
		_ = json.Unmarshal(old, &list) // there may be none
		if len(list) >= maxInvitations {
			spent := max(0, slices.IndexFunc(list, func(v invitation) bool { return v.TakenBy != "" }))
			list = slices.Delete(list, spent, spent+1)
		}
		return json.Marshal(append(list, next))
	})
}

// continueRound ties a later round to the call that invited it. One that nothing
// invited stays as it is, with its state and inputs bound like any other member.
func (r *request) continueRound(d *gate.Draft) error {
	r.round = round{callID: d.CallID, free: d.Verdict.ApprovalTTL, keep: d.Verdict.PendingTTL + 2*d.Verdict.ApprovalTTL}
	if !r.call.state.Exists() && !r.call.inputs.Exists() {
		return nil
	}
	base, taker := baseOf(*d.Binding), d.Binding.Digest().String()+d.CallID
	var from invitation
	err := r.Store.Swap(r.invitations(r.call.state), r.round.keep, func(old []byte) ([]byte, error) {
		var list []invitation
		if json.Unmarshal(old, &list) != nil || len(list) == 0 {
			return nil, store.ErrNotFound
		}
		v := choose(list, d.CallID, base, taker)
		if v.TakenBy == "" && v.Base == base {
			v.TakenBy = taker
		}
		from = *v
		return json.Marshal(list)
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}

	d.Continues = from.Ref
	rule := r.sparingRule()
	spared := rule != "" && d.Verdict.Effect == evidence.Ask && from.TakenBy == taker && r.arrived.Before(from.Free)
	if spared {
		d.Verdict.Effect, d.Verdict.Rule = evidence.Allow, rule
		d.Verdict.Approvals, d.Verdict.From, d.Verdict.NotOwner, d.Verdict.Notify = 0, nil, false, nil
	}
	// A client repeats its call ID in each round, and that ID has been spent. And
	// with no ID at all, nothing would keep a spared round from running twice.
	if d.CallID == from.CallID && d.CallID != "" || d.CallID == "" && spared {
		d.CallID = "after:" + from.Ref
	}
	return nil
}

// choose returns the invitation that a request most likely answers, and of equals the latest.
func choose(list []invitation, callID, base, taker string) *invitation {
	var best *invitation
	bestRank := 0
	for i, v := range list {
		rank := 0
		for _, holds := range []bool{ // weightiest first
			callID != "" && v.CallID == callID,
			callID != "" && v.TakenBy == taker,
			v.Base == base,
			v.TakenBy == "",
			v.TakenBy == taker,
		} {
			if rank *= 2; holds {
				rank++
			}
		}
		if rank >= bestRank {
			best, bestRank = &list[i], rank
		}
	}
	return best
}

// sparingRule says why this round needs no person if it was invited, or nothing.
func (r *request) sparingRule() string {
	state, inputs := r.call.state, r.call.inputs
	if state.Type != gjson.String && state.Type != gjson.Null {
		return "" // no server issued that
	}
	addsInputs := !objectOrNothing(inputs)
	if inputs.IsObject() {
		inputs.ForEach(func(_, _ gjson.Result) bool { addsInputs = true; return false })
	}
	switch tool := r.Gate.Policy.MatchName(r.call.name); {
	case !addsInputs && state.Str != "":
		return ruleEcho
	case addsInputs && tool != nil && tool.TrustInputs:
		return ruleTrustedInputs
	}
	return ""
}
