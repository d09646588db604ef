package gate

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/store"
)

// A passage is one trip of an exchange through the proxy, which may call the
// transport several times. It is the proxy's context and its response writer.
type passage struct {
	context.Context
	x      *exchange
	cancel context.CancelFunc

	// Set by the transport.
	stopped  bool         // it declined to send, so whatever the proxy writes is noise
	verdict  store.Answer // why, if the store said no
	storeErr error
	problem  *api.Problem // why, if it said no itself
	tried    bool         // the store has a record of an attempt
	sent     bool         // a connection was obtained
	failure  error        // of the last round trip
	reply    *replyBody
	status   string // for Countersign-Status, once the tool responds

	wroteHeader bool
}

type passageKey struct{}

func (p *passage) Value(key any) any {
	if key == (passageKey{}) {
		return p
	}
	return p.Context.Value(key)
}

// send hands the request to the proxy. Unless that answers the agent, it
// returns what the store said at the last check.
func (x *exchange) send() (_ store.Answer, answered bool, _ error) {
	p := &passage{Context: x.r.Context(), x: x}
	if x.gated {
		// An agent that hangs up does not cut a running call short.
		p.Context, p.cancel = context.WithTimeout(context.WithoutCancel(p.Context), x.request.Timeout)
		defer p.cancel()
		x.runtime.busy.RLock()
		defer x.runtime.busy.RUnlock()
	} else if x.message.Endless {
		p.Context, p.cancel = context.WithCancel(p.Context)
		defer p.cancel()
		defer context.AfterFunc(x.runtime.stopping, p.cancel)()
	}
	defer p.end() // also when the proxy panics over a broken reply

	out := x.r.WithContext(p)
	if agent := x.request.Subject.Agent; agent != "" {
		x.header[agentHeader] = []string{agent}
	}
	// The transport adds the body, so that nothing in the proxy can touch it.
	out.Header, out.Body, out.ContentLength, out.TransferEncoding, out.Trailer = x.header, nil, 0, nil, nil
	err := x.gate.Upstream.Forward(p, out, x.gated)

	switch {
	case p.wroteHeader:
	case p.problem != nil:
		x.refuse(p.problem)
	case p.verdict.Code != "" || p.storeErr != nil:
		return p.verdict, false, p.storeErr
	default:
		return p.fail(errors.Join(p.failure, err))
	}
	return store.Answer{}, true, nil
}

// fail answers a request to which the tool gave no response.
func (p *passage) fail(err error) (_ store.Answer, answered bool, _ error) {
	x := p.x
	if x.gated && !p.tried {
		// No upstream was available. The call may have a better answer than that.
		if a, err := x.join(x.runtime.Store.Arrive); err != nil || a.Code != approval.Go && !x.request.Shadow {
			return a, false, err
		}
	}
	problem := Problem(NotSent, "")
	switch {
	case p.sent && x.gated:
		problem = Problem(approval.OutcomeUnknown, "")
	case p.sent:
		problem = Problem(approval.OutcomeUnknown, "The tool gave no answer. This request changes nothing, so it is safe to send it again.")
	}
	problem.Status = http.StatusBadGateway
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() || errors.Is(p.Err(), context.DeadlineExceeded) {
		problem.Status = http.StatusGatewayTimeout
	}
	if x.r.Context().Err() == nil {
		x.runtime.Log.Warn("the tool did not answer", "gate", x.name, "ref", x.ref, "code", problem.Code, "error", err)
	}
	if x.gated && !p.tried {
		x.refuse(problem)
	} else {
		x.answer(problem)
	}
	return store.Answer{}, true, nil
}

// end records what the reply's body has not.
func (p *passage) end() {
	x := p.x
	if p.reply != nil {
		_ = p.reply.Close()
	}
	if x.gated || x.message.Pass || p.problem != nil || p.reply != nil {
		return
	}
	if p.sent {
		x.recordForwarded(evidence.Unknown, 0)
	} else {
		x.recordForwarded(evidence.NotSent, 0)
	}
}

func (x *exchange) recordForwarded(outcome evidence.Result, status int) {
	s := &x.request.Subject
	x.runtime.Store.Record(evidence.Event{
		Type: evidence.Forwarded, Agent: s.Agent, Gate: s.Gate, Tool: s.Tool, ReadOnly: true,
		SHA256: x.request.SHA256.String(), Outcome: outcome, Status: status, TraceID: x.request.TraceID,
	})
}

func (p *passage) Header() http.Header { return p.x.w.Header() }

func (p *passage) WriteHeader(code int) {
	if p.wroteHeader || p.stopped || code >= http.StatusOK && p.reply == nil {
		return // not the tool's answer, so the gate will give its own
	}
	disown(p.Header())
	if code >= http.StatusOK {
		p.wroteHeader = true
		p.x.label(p.status)
	}
	p.x.w.WriteHeader(code)
}

func (p *passage) Write(b []byte) (int, error) {
	if p.WriteHeader(http.StatusOK); !p.wroteHeader {
		return len(b), nil
	}
	return p.x.w.Write(b)
}

// Unwrap lets [http.ResponseController] flush a streaming reply.
func (p *passage) Unwrap() http.ResponseWriter { return p.x.w }

// attemptOf describes what the store has just started.
func (x *exchange) attemptOf(a store.Answer) *Attempt {
	attempt := &Attempt{
		Ref: x.ref, Number: a.Attempt, Deadline: a.Call.StartedAt.Add(x.request.Timeout),
		store: x.runtime.Store, keep: time.Duration(x.gate.Options.ReplayResults),
	}
	if x.request.Replay {
		attempt.MaxReplay = x.gate.Options.MaxReplay
	}
	return attempt
}
