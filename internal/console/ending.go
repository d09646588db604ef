package console

import (
	"errors"
	"net/http"
	"slices"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// endings returns the transitions that end the other calls that a decision names. They
// must be at its call's gate, so whoever may reject that call may end them.
func (s *Service) endings(who identity.Principal, p approval.Person, ref string, d *api.Decision) (also []store.Also, _ error) {
	if len(d.End) == 0 {
		return nil, nil
	}
	if len(d.End) > maxRelated {
		return nil, badRequest("One decision can end at most %d other calls.", maxRelated)
	}
	if err := s.requireVisible(who, ref); err != nil {
		return nil, err
	}
	c, err := s.Store.Call(ref)
	if err != nil {
		return nil, err
	}
	for _, e := range d.End {
		if _, err := approval.ParseDigest(e.Binding); err != nil && e.Binding != "" {
			return nil, badRequest("The binding of a call to end must be the one that was shown: %s.", err)
		}
		if err := s.requireNeighbour(c, e.Ref); err != nil {
			return nil, err
		}
		if e.Ref == ref || slices.ContainsFunc(also, func(a store.Also) bool { return a.Ref == e.Ref }) {
			return nil, badRequest("The decision names call %s twice, so nothing was decided.", e.Ref)
		}
		also = append(also, store.Also{Ref: e.Ref, Apply: endWith(d, ref, p, e)})
	}
	return also, nil
}

// requireNeighbour gives a call that is hidden the same answer as one that does not exist.
func (s *Service) requireNeighbour(c *approval.Call, ref string) error {
	other, err := (*approval.Call)(nil), store.ErrNotFound
	if len(ref) == len(c.Ref) {
		other, err = s.Store.Call(ref)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && (other.Agent != c.Agent || other.Gate != c.Gate || other.Tool != c.Tool) {
		return badRequest("%.40q is no call of the same agent, gate and tool, so nothing was decided.", ref)
	}
	return err
}

// endWith rejects a pending call, and revokes an approved one. An approval was given in
// the belief that the other call would not run, so it falls if that can't be ended. A
// rejection is safe whatever became of the other.
func endWith(d *api.Decision, ref string, p approval.Person, e api.Ending) store.Transition {
	reason, approves := d.Reason, d.Decision == api.Approve
	if approves {
		reason = "Ended in favour of call " + ref + "."
	}
	seen, _ := approval.ParseDigest(e.Binding) // zero if it is empty
	return func(step *approval.Step, other *approval.Call) error {
		other.Tick(step)
		edited := other.State.Unspent() && e.Binding != "" && seen != other.Current.Binding
		switch {
		case approves && other.State.Started():
			return relatedChanged("Call %s has been sent to the tool, and can't be ended.", e.Ref)
		case approves && edited:
			return relatedChanged("Call %s has been edited since you saw it.", e.Ref)
		case edited, other.State.Ended():
			return nil
		case other.State == approval.Pending:
			return other.Reject(step, p, other.Current.Binding, reason)
		}
		_ = other.Revoke(step, p, reason) // if it is running, it ends only if nothing is sent
		return nil
	}
}

func relatedChanged(format, ref string) error {
	return refusal(http.StatusConflict, "related_changed", format+" Nothing was decided: look at both calls again.", ref)
}

// States returns where a few calls stand. It leaves out those that who may not
// see and, since it follows a decision that has been made, those that it can't read.
func (s *Service) States(who identity.Principal, refs ...string) (states []api.Ended) {
	for _, ref := range refs[:min(len(refs), maxRelated)] {
		if s.requireVisible(who, ref) != nil {
			continue
		}
		if c, err := s.Store.Call(ref); err == nil {
			states = append(states, api.Ended{Ref: c.Ref, State: string(c.State)})
		}
	}
	return states
}
