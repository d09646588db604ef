package console

import (
	"net/http"
	"slices"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/store"
)

// Advance records a decision on a call that the agent may not have made yet.
// It is one vote, however often it is sent.
func (s *Service) Advance(who identity.Principal, a api.Approval) (api.Call, error) {
	p, err := s.decider(who, a.OnBehalfOf, a.Reason)
	if err != nil {
		return api.Call{}, err
	}
	if a.Decision != api.Reject && a.Decision != api.Approve && a.Decision != "" {
		return api.Call{}, badRequest("decision must be %q or %q.", api.Approve, api.Reject)
	}
	return s.decided(s.acrossReloads(func() (*approval.Call, error) { return s.advance(who, p, &a) }))
}

func (s *Service) advance(who identity.Principal, p approval.Person, a *api.Approval) (*approval.Call, error) {
	hidden, err := s.hiddenFrom(who)
	if err != nil {
		return nil, err
	}
	g := s.Config().Gates[a.Gate]
	switch {
	case s.Lags(a.Gate):
		return nil, store.ErrPolicyChanged
	case g == nil, slices.Contains(hidden, a.Gate):
		return nil, badRequest("There is no gate named %.80q.", a.Gate)
	case !g.CouldSignIn(a.Agent):
		return nil, badRequest("There is no agent named %.80q.", a.Agent)
	case !g.Options.Admits(a.Agent):
		return nil, notAdmitted(g.Name, a.Agent)
	}
	v, problem := g.Advance(s.Store, a)
	switch {
	case problem != nil:
		return nil, problem
	case v.Verdict.Effect == policy.Forward:
		return nil, refusal(http.StatusConflict, "read_only", "This tool is read-only: the gate forwards it with no approval, so there is nothing to decide.")
	case v.Denial != nil && a.Decision != api.Reject:
		return nil, denied(v.Denial)
	}

	decided := v.Arguments.Binding.Digests()
	return s.Store.Under(g.Name, v.Terms.Policy).Advance(&v.Proposal, v.Terms.Requirement, v.Arguments, func(step *approval.Step, c *approval.Call) error {
		// A call ID is the agent's at every gate. A usual refusal would give the call's ref and state.
		if slices.Contains(hidden, c.Gate) {
			return refusal(http.StatusConflict, string(approval.BindingMismatch), "The agent has used that call ID for another call, so nothing was decided.")
		}
		seen := v.Proposal.Binding
		if c.Current == decided {
			seen = decided.Binding // there is no edit, or the call already has it
		}
		if a.Decision == api.Reject {
			return c.Reject(step, p, seen, a.Reason)
		}
		return c.Edit(step, p, seen, decided, a.Reason, &v.Terms)
	})
}
