package console

import (
	"net/http"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/gate"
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
	reject := a.Decision == api.Reject
	if !reject && a.Decision != api.Approve && a.Decision != "" {
		return api.Call{}, badRequest("decision must be %q or %q.", api.Approve, api.Reject)
	}
	g, err := s.gateFor(&a)
	if err != nil {
		return api.Call{}, err
	}
	args, proposed, err := expect(g, &a)
	if err != nil {
		return api.Call{}, err
	}
	j, decided := g.Judge(args), args.Binding.Digests()
	switch {
	case j.Verdict.Effect == policy.Forward:
		return api.Call{}, refusal(http.StatusConflict, "read_only", "This tool is read-only: the gate forwards it with no approval, so there is nothing to decide.")
	case j.Barred != nil && !reject:
		return api.Call{}, barred(j.Barred)
	}

	proposal := &approval.Proposal{
		Subject: j.Subject(&args.Binding, a.CallID, strings.HasPrefix(strings.ToLower(a.URL), "https:")),
		Digests: proposed,
	}
	return s.decided(s.Store.Advance(proposal, j.Terms.Requirement, args, func(step *approval.Step, c *approval.Call) error {
		seen := proposed.Binding
		if c.Current == decided {
			seen = decided.Binding // there is no edit, or it is on record
		}
		if reject {
			return c.Reject(step, p, seen, a.Reason)
		}
		return c.Edit(step, p, seen, decided, a.Reason, &j.Terms)
	}))
}

func (s *Service) gateFor(a *api.Approval) (*gate.Gate, error) {
	if s.Lags(a.Gate) {
		return nil, store.ErrPolicyChanged
	}
	g := s.Config().Gates[a.Gate]
	if g == nil {
		return nil, badRequest("There is no gate named %.80q.", a.Gate)
	}
	if !g.Admits(a.Agent) {
		return nil, badRequest("There is no agent named %.80q.", a.Agent)
	}
	return g, nil
}

// expect returns the arguments that were decided on, and the digests of those
// that the agent proposed. They differ if the person edited them in the app.
func expect(g *gate.Gate, a *api.Approval) (*store.Arguments, approval.Digests, error) {
	args, problem := g.Expect(a)
	if problem != nil {
		return nil, approval.Digests{}, problem
	}
	proposed := args.Binding
	if a.ProposedSHA256 != "" || a.ProposedBody != nil {
		var err error
		if proposed.SHA256, err = gate.ExpectedDigest(a.ProposedSHA256, a.ProposedBody); err != nil {
			return nil, approval.Digests{}, badRequest("What the agent proposed is refused: %s.", err)
		}
		if proposed.SHA256 != args.Binding.SHA256 {
			args.Proposed = a.ProposedBody
		}
	}
	return args, proposed.Digests(), nil
}
