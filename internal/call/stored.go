package call

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// Stored judges a call from the arguments that the store keeps, as if its agent
// had sent them again. The result goes through the same last check and spend as
// a live request, so it runs only if the call is approved, even in shadow mode.
//
// The request has only the headers that were bound, and no MCP session.
func (g *Gate) Stored(ctx context.Context, s *store.Store, c *approval.Call) (*Judged, *Answer) {
	refuse := func(p *api.Problem) (*Judged, *Answer) {
		return nil, &Answer{Problem: p, Labels: Labels{Status: p.Code, Ref: c.Ref}, hooks: PlainHooks{}}
	}
	if !c.State.Unspent() {
		return refuse(Problem(c.State.Code(), ""))
	}
	args, err := s.Arguments(c.Ref, 0)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && args.Unseen:
		return refuse(Problem(NotSent, "The gate does not have this call's arguments, so only its agent can send it."))
	case err != nil:
		return refuse(storeProblem(err))
	case !g.KnowsAgent(c.Agent):
		return refuse(Problem(Unauthenticated, "The gate no longer knows this call's agent, so the call did not run."))
	}

	r := storedRequest(c, &args.Binding).WithContext(ctx)
	in := &Inbound{Gate: g, Store: s, Agent: identity.Principal{Name: c.Agent}, Request: r, Ref: c.Ref}
	in.Body = g.Protocol.Write(args, r.Header)
	bound, answer := in.Bind()
	if answer != nil {
		return nil, answer
	}
	j, answer := bound.Judge()
	if answer != nil {
		return nil, answer
	}
	// A credential is bound only by its digest, and a read-only call has no spend to make it run once.
	if !j.Gated || j.request.Binding != args.Binding.Digest() {
		return refuse(Problem(NotSent, "This call needs its agent's credential, or the gate has changed since it was opened, so only its agent can send it."))
	}
	j.request.Shadow = false
	return j, nil
}

func storedRequest(c *approval.Call, b *approval.Binding) *http.Request {
	path, _ := url.PathUnescape(b.Path) // if this fails, the binding won't match
	r := &http.Request{
		Method: b.Method, Host: b.Host, URL: &url.URL{Path: path, RawPath: b.Path, RawQuery: b.Query},
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{},
	}
	if c.TLS {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	if c.CallID != "" {
		r.Header.Set(CallIDHeader, c.CallID)
	}
	for _, f := range b.Fields {
		if f.Namespace == approval.Header {
			r.Header[http.CanonicalHeaderKey(f.Name)] = strings.Split(f.Value, "\n")
		}
	}
	return r
}

// Reassess applies the gate's policy to an open call, so that approvers see
// what it now needs. No guarantee rests on this: each vote and spend reassesses too.
func (g *Gate) Reassess(s *store.Store, c *approval.Call) error {
	args, err := s.Arguments(c.Ref, 0)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	j, binding := g.Judge(args), args.Binding.Digest()
	apply := func(step *approval.Step, c *approval.Call) error {
		if j.Denial == nil && c.Current.Binding == binding {
			c.Reassess(step, &j.Terms)
		}
		return nil
	}
	// Most calls don't change. Trying it on our own copy first saves them a commit.
	trial := approval.Step{Now: time.Now()}
	_ = apply(&trial, c)
	if len(trial.Events) == 0 {
		return nil
	}
	_, err = s.Under(g.Name, g.terms.Policy).Update(c.Ref, nil, apply)
	if errors.Is(err, store.ErrPolicyChanged) {
		return nil // whoever put the other policy in force reassesses the call
	}
	return err
}
