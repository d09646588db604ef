package console

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// Calls returns a page of calls, without their arguments.
func (s *Service) Calls(ctx context.Context, who identity.Principal, f store.Filter) (api.CallList, error) {
	if err := require(who, readers); err != nil {
		return api.CallList{}, err
	}
	calls, next, err := s.Store.Calls(ctx, f)
	if err != nil {
		return api.CallList{}, err
	}
	list := api.CallList{Calls: make([]api.Call, len(calls)), Next: next}
	for i, c := range calls {
		list.Calls[i] = s.describe(c)
	}
	return list, nil
}

// Call returns one call with its history. Those who decide get its arguments
// too, and that they were shown them is on record before they have them.
func (s *Service) Call(who identity.Principal, ref string) (api.Call, error) {
	if err := require(who, readers); err != nil {
		return api.Call{}, err
	}
	decides := slices.Contains(deciders, who.Role)
	var c *approval.Call
	var args *store.Arguments
	var err error
	if decides {
		c, args, err = s.show(person(who), ref)
	} else if c, err = s.Store.Call(ref); err == nil && c.State.Unspent() {
		if args, err = s.Store.Arguments(ref, 0); errors.Is(err, store.ErrNotFound) {
			args, err = nil, nil
		}
	}
	if err != nil {
		return api.Call{}, err
	}
	out, err := s.detail(c)
	if args != nil {
		if out.Barred = s.whyBarred(c, args, decides); decides {
			addArguments(&out, args)
		}
	}
	return out, err
}

// Status is [Service.Call] with nothing that takes reading the arguments. It records nothing.
func (s *Service) Status(who identity.Principal, ref string) (api.Call, error) {
	if err := require(who, readers); err != nil {
		return api.Call{}, err
	}
	c, err := s.Store.Call(ref)
	if err != nil {
		return api.Call{}, err
	}
	return s.detail(c)
}

// detail is describe, with what a list leaves out.
func (s *Service) detail(c *approval.Call) (api.Call, error) {
	out := s.describe(c)
	if err := errors.Join(s.addTwin(&out, c), s.addEarlierRound(&out)); err != nil {
		return api.Call{}, err
	}
	events, err := s.Store.Timeline(c.Ref)
	addHistory(&out, events)
	return out, err
}

// whyBarred says why a reload has left an open call unable to run, if it has.
// The policy's own reason may quote the arguments, so not everyone is given it.
func (s *Service) whyBarred(c *approval.Call, args *store.Arguments, withReason bool) string {
	if !c.State.Unspent() {
		return ""
	}
	_, _, err := s.judge(c, args, nil)
	p, barred := errors.AsType[*api.Problem](err)
	switch {
	case !barred:
		return ""
	case p.Reason != "" && !withReason:
		return deniedDetail
	}
	return p.Detail
}

func (s *Service) addTwin(out *api.Call, c *approval.Call) error {
	twin, err := s.Store.Twin(c)
	if twin != nil {
		out.Twin = &api.Twin{Ref: twin.Ref, State: string(twin.State), Status: twin.Outcome.Status, StartedAt: twin.StartedAt}
	}
	return err
}

func (s *Service) addEarlierRound(out *api.Call) error {
	if out.Continues == "" {
		return nil
	}
	c, err := s.Store.Call(out.Continues)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	out.Earlier = &api.Round{SHA256: c.Current.SHA256.String(), StartedAt: c.StartedAt}
	for _, v := range c.Votes {
		out.Earlier.Approvers = append(out.Earlier.Approvers, v.Name)
	}
	return nil
}

// show returns a call and, if they are kept, the arguments of the same revision.
func (s *Service) show(p approval.Person, ref string) (*approval.Call, *store.Arguments, error) {
	for {
		args, err := s.Store.Arguments(ref, 0)
		if errors.Is(err, store.ErrNotFound) {
			c, err := s.Store.Call(ref)
			return c, nil, err
		} else if err != nil {
			return nil, nil, err
		}
		binding := args.Binding.Digest()
		c, err := s.Store.Update(ref, nil, func(step *approval.Step, c *approval.Call) error {
			if c.Current.Binding != binding {
				return approval.ErrStale // it was edited just now
			}
			if c.Tick(step); !args.Unseen {
				c.Show(step, p)
			}
			return nil
		})
		if !errors.Is(err, approval.ErrStale) {
			return c, args, err
		}
	}
}

func (s *Service) describe(c *approval.Call) api.Call {
	scheme, need := "http://", &c.Requirement
	if c.TLS {
		scheme = "https://"
	}
	config := s.Config()
	out := api.Call{
		Ref: c.Ref, State: string(c.State), Agent: c.Agent, CallID: c.CallID, Gate: c.Gate, Tool: c.Tool,
		Method: c.Method, URL: scheme + c.Host + c.Path,
		SHA256: c.Current.SHA256.String(), Binding: c.Current.Binding.String(), Revision: c.Revision,
		Effect: string(need.Effect), Rule: need.Rule, ApprovalsNeeded: need.Approvals, From: need.From, NotOwner: need.Excluded != "",
		Votes:     make([]api.Vote, len(c.Votes)),
		CreatedAt: c.OpenedAt, Waiting: s.Held(c.Ref), Continues: c.Continues, ReviewURL: config.ReviewURL(c.Ref),
	}
	if g := config.Gates[c.Gate]; g != nil {
		out.MCP = g.IsMCP()
	}
	times := []time.Time{c.OpenedAt, c.ApprovedAt, c.StartedAt, c.EndedAt}
	for i, v := range c.Votes {
		out.Votes[i] = api.Vote{Approver: v.Name, IdentitySource: v.Source, Delegate: v.Delegate, Reason: v.Reason, At: v.At}
		times = append(times, v.At)
	}
	out.UpdatedAt = slices.MaxFunc(times, time.Time.Compare)
	if c.Revision > 1 {
		out.ProposedSHA256 = c.Proposed.SHA256.String()
	}
	if c.State.Unspent() {
		out.ExpiresAt = c.Due()
	}
	if c.State == c.Stop.State {
		out.By, out.Reason = c.Stop.Name, c.Stop.Reason
	}
	return out
}

func addArguments(out *api.Call, args *store.Arguments) {
	if args.Binding.Query != "" {
		out.URL += "?" + args.Binding.Query
	}
	for _, f := range args.Binding.Fields {
		out.Fields = append(out.Fields, api.Field{Namespace: f.Namespace, Name: f.Name, Value: []byte(f.Value)})
	}
	out.Body, out.ProposedBody, out.Dropped = args.Body, args.Proposed, args.Dropped
	if out.Body == nil && !args.Unseen {
		out.Body = []byte{}
	}
}

func addHistory(out *api.Call, events []evidence.Event) {
	for _, e := range events {
		switch e.Type {
		case evidence.Started:
			out.Attempts = append(out.Attempts, api.Attempt{Attempt: e.Attempt, StartedAt: e.At})
		case evidence.Finished:
			if i := slices.IndexFunc(out.Attempts, func(a api.Attempt) bool { return a.Attempt == e.Attempt }); i >= 0 {
				a := &out.Attempts[i]
				a.FinishedAt, a.Outcome, a.Status, a.ResultSHA256 = e.At, string(e.Outcome), e.Status, e.ResultSHA256
				a.IsError, a.Accepted = e.IsError, e.Accepted
			}
		case evidence.Refused:
			if e.By == "" { // a request's, not a late decision's
				out.Refusals = append(out.Refusals, api.Refusal{Code: e.Code, SHA256: e.SHA256, Count: e.Count, At: e.At})
			}
		}
	}
}
