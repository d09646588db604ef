package gate

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/store"
)

// An exchange is one request from an agent, from its arrival to its answer.
type exchange struct {
	runtime *Runtime
	name    string // of the gate
	w       http.ResponseWriter
	r       *http.Request
	body    []byte
	read    bool
	readers atomic.Int32 // of body, which the transport has yet to close
	memory  share
	ref     string // of the call that it has joined, and stays with
	hold    *hold
	unheld  bool // there was no room to hold it

	// As judged by one gate. A reload makes the exchange judge again.
	gate    *Gate
	header  http.Header      // for the tool
	bound   []approval.Field // those of header
	message Message
	request store.Request
	gated   bool
	barred  *api.Problem
}

// Serve takes a request through the gate of that name.
func (rt *Runtime) Serve(name string, w http.ResponseWriter, r *http.Request) {
	x := &exchange{runtime: rt, name: name, w: w, r: r}
	defer rt.memory.release(&x.memory)
	defer x.endHold()
	defer x.recycle()
	for {
		if p := x.prepare(); p != nil {
			x.refuse(p)
			return
		}
		answer, err := x.ask()
		if err == nil && answer.Code == approval.Go {
			var answered bool
			if answer, answered, err = x.send(); answered {
				return
			}
		}
		switch {
		case errors.Is(err, store.ErrPolicyChanged) && rt.settled().Gates[name] != x.gate:
			continue
		case err != nil:
			x.refuse(storeProblem(err))
		case answer.Reply != nil:
			x.replay(answer.Reply)
		case answer.Code == approval.Wait && x.wait(answer.Call):
			continue
		default:
			x.answer(x.callProblem(answer))
		}
		return
	}
}

// prepare authenticates, reads, binds and judges the request, unless today's gate has.
func (x *exchange) prepare() *api.Problem {
	g := x.runtime.Config().Gates[x.name]
	if g == nil {
		return Problem(approval.Denied, "This gate has been removed, and the request did not run. Tell the user.")
	}
	if g == x.gate {
		return nil
	}
	x.gate, x.request = g, store.Request{}
	x.request.TraceID = traceID(x.r.Header)

	var agent identity.Principal
	var p *api.Problem
	var public bool
	if x.r, public = g.Protocol.Greet(x.r); !public {
		if agent, p = x.authenticate(); p != nil {
			return p
		}
	}
	x.request.Subject.Agent = agent.Name
	if p := checkShape(x.r); p != nil {
		return p
	}
	if !x.read {
		if p := x.readBody(); p != nil {
			return p
		}
	}
	if p := x.bind(agent); p != nil || x.message.Pass {
		return p
	}
	return x.judge()
}

func (x *exchange) bind(agent identity.Principal) (p *api.Problem) {
	g, r, args := x.gate, x.r, &x.request.Arguments
	x.header, args.Dropped = g.filter(r)
	if x.bound, p = g.boundFields(x.header); p != nil {
		return p
	}
	x.gated = false
	x.message, p = g.Protocol.Read(&Inbound{Request: r, Header: x.header, Body: x.body, Agent: agent.Name, Gate: g, Store: x.runtime.Store})
	if p != nil {
		return p
	}
	x.request.AgentSource, args.Body = agent.Source, x.message.Arguments
	args.Binding = approval.Binding{
		Agent: agent.Name, Gate: g.Name, Method: r.Method, Host: boundHost(r.Host, r.TLS != nil),
		Path: r.URL.EscapedPath(), Query: r.URL.RawQuery, SHA256: approval.Sum(args.Body),
		Fields: append(x.bound[:len(x.bound):len(x.bound)], x.message.Fields...),
	}
	x.request.SHA256 = args.Binding.SHA256
	return nil
}

func (x *exchange) judge() *api.Problem {
	g, m, req := x.gate, &x.message, &x.request
	binding := &req.Arguments.Binding
	req.Shadow = g.Options.Mode == Shadow

	verdict, flaw := g.examine(&req.Arguments, m)
	j := g.judgement(binding.Agent, verdict)
	req.Subject = j.Subject(binding, "", x.r.TLS != nil)
	if verdict.Effect == policy.Forward && (flaw == nil || req.Shadow) {
		return nil
	}

	if id, p := g.callID(x.r, m, flaw == nil && saysJSON(binding)); p == nil {
		req.Subject.CallID = id
	} else if flaw == nil {
		flaw = p
	}
	if x.barred = j.Barred; flaw != nil {
		if x.barred = flaw; !req.Shadow {
			return flaw
		}
	}
	if x.barred != nil {
		req.Barred, x.barred.SHA256 = approval.Code(x.barred.Code), req.SHA256.String()
	}
	if x.barred == nil && m.Revise != nil {
		d := Draft{Binding: binding, Verdict: verdict, CallID: req.Subject.CallID}
		if err := m.Revise(&d); err != nil {
			return storeProblem(err)
		}
		j = g.judgement(binding.Agent, d.Verdict)
		req.Subject = j.Subject(binding, d.CallID, x.r.TLS != nil)
		req.Subject.Continues = d.Continues
	}
	if len(m.Arguments) != len(x.body) {
		req.BodySHA256 = approval.Sum(x.body)
	}
	req.Binding, req.Terms = binding.Digest(), j.Terms
	req.MaxPending, req.Timeout = g.Options.MaxPending, time.Duration(g.Options.AnswerTimeout)
	req.MaxPendingBytes = g.Options.MaxPendingBytes
	req.Replay = g.Options.ReplayResults > 0 && req.Subject.CallID != ""
	x.gated = true
	return nil
}

// ask says whether it is worth handing the request to the proxy. That is no
// permission to send it: the transport asks again.
func (x *exchange) ask() (store.Answer, error) {
	s, req := x.runtime.Store, &x.request
	if err := s.Admits(x.name, req.Subject.Agent, x.gate.terms.Policy); err != nil {
		return store.Answer{}, err
	}
	if !x.gated || req.Shadow || x.ref == "" && req.Barred == "" && req.Terms.Effect == evidence.Allow {
		return store.Answer{Code: approval.Go}, nil
	}
	return x.join(s.Arrive)
}

// join puts the request to the store, and keeps it with the call that answers.
func (x *exchange) join(ask func(*store.Request) (store.Answer, error)) (store.Answer, error) {
	x.request.Ref = x.ref
	a, err := ask(&x.request)
	if a.Call != nil {
		x.ref = a.Call.Ref
	}
	return a, err
}

// refuse records and answers a refusal that no call has recorded.
func (x *exchange) refuse(p *api.Problem) {
	e := evidence.Event{
		Agent: x.request.Subject.Agent, CallID: x.request.Subject.CallID, Gate: x.name, Tool: x.request.Subject.Tool,
		Code: p.Code, TraceID: x.request.TraceID, SHA256: x.request.SHA256.String(),
	}
	if e.SHA256 == "" && x.read {
		e.SHA256 = approval.Sum(x.body).String()
	}
	x.runtime.Store.Refuse(e)
	x.answer(p)
}

// answer gives one of the gate's own answers.
func (x *exchange) answer(p *api.Problem) {
	p.Ref, p.ReviewURL = x.ref, x.runtime.Config().ReviewURL(x.ref)
	x.label(p.Code)
	if !x.read {
		api.DeclineBody(x.w, x.r)
	}
	if x.message.Refuse != nil {
		x.message.Refuse(x.w, p)
	} else {
		refusePlain(x.w, p)
	}
}

func (x *exchange) replay(reply []byte) {
	if x.label(replayed); x.message.Replay != nil {
		x.message.Replay(x.w, reply)
	} else {
		replayPlain(x.w, reply)
	}
}

// label sets the gate's headers on the answer, and counts it.
func (x *exchange) label(status string) {
	x.runtime.metrics.requests.WithLabelValues(x.name, status).Inc()
	h := x.w.Header()
	h[statusHeader] = []string{status}
	if x.ref != "" {
		h[refHeader] = []string{x.ref}
	}
	if dropped := x.request.Arguments.Dropped; len(dropped) > 0 {
		h[droppedHeader] = []string{strings.Join(dropped, ", ")}
	}
}
