package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
)

// errStopped wraps context.Canceled, which makes a proxy give up without
// trying again or blaming the tool.
var errStopped = fmt.Errorf("the gate did not send the request: %w", context.Canceled)

// Transport is the last thing before the wire. It checks the outgoing request
// against its binding, spends the approval durably, and only then sends.
type Transport struct {
	Wire http.RoundTripper
}

// RoundTrip sends only requests that came through [Runtime.Serve].
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	p, _ := req.Context().Value(passageKey{}).(*passage)
	if p == nil {
		return nil, errors.New("the request did not come through a gate")
	}
	x := p.x
	attempt, ok := p.authorize(req)
	if !ok {
		p.stopped = true
		return nil, errStopped
	}

	out, connected := p.outgoing(req)
	res, err := t.Wire.RoundTrip(out)
	p.sent = p.sent || err == nil || connected.Load()
	if err == nil && res.StatusCode == http.StatusSwitchingProtocols {
		err = errors.Join(errors.New("the tool switched protocols unasked"), res.Body.Close())
	}
	if p.failure = err; err != nil {
		if attempt != nil && p.sent {
			attempt.Finish(approval.Outcome{Result: evidence.Unknown}, nil)
		} else if attempt != nil {
			attempt.Finish(approval.Outcome{Result: evidence.NotSent}, nil)
		}
		return nil, err
	}
	if !x.gated && !x.message.Pass {
		x.recordForwarded(evidence.Responded, res.StatusCode)
	}
	p.reply = observe(res, x, attempt)
	return res, nil
}

// authorize is the last check and, for a gated call, the spend.
func (p *passage) authorize(req *http.Request) (_ *Attempt, ok bool) {
	x := p.x
	p.reply, p.status = nil, forwarded
	switch {
	case x.gated && p.sent:
		return nil, false // the proxy wants to try again
	case !x.unchanged(req):
		x.runtime.Log.Error("the proxy changed a bound part of a request, so it was not sent", "gate", x.name, "ref", x.ref)
		p.problem = Problem(approval.BindingMismatch, "The gate's own proxy changed a bound part of this request, so it was not sent. Tell the user that an operator must correct the gate's configuration.")
		return nil, false
	case !x.gated:
		return nil, true
	case x.hold != nil && !x.live():
		p.problem = Problem(approval.Wait, "") // as if the cancellation had been seen during the hold
		return nil, false
	case x.r.Context().Err() != nil || p.Err() != nil:
		p.problem = Problem(NotSent, "The request was cancelled before it was sent, and no approval was used up. It is safe to send it again.")
		return nil, false
	}

	a, err := x.join(x.runtime.Store.Spend)
	if err != nil || a.Attempt == 0 {
		p.verdict, p.storeErr = a, err
		return nil, false
	}
	if p.tried, p.status = true, executed; a.Code != approval.Go {
		p.status = shadowed
	}
	req.Header[refHeader] = []string{x.ref}
	return x.attemptOf(a), true
}

func (x *exchange) unchanged(req *http.Request) bool {
	b := &x.request.Arguments.Binding
	fields, problem := x.gate.boundFields(req.Header)
	return problem == nil && slices.Equal(fields, x.bound) && req.Method == b.Method &&
		req.URL.Opaque == "" && req.URL.EscapedPath() == b.Path && req.URL.RawQuery == b.Query
}

// outgoing gives the request the bytes that were hashed, and a flag that is
// set once it has a connection. Only before that is nothing sent for certain.
func (p *passage) outgoing(req *http.Request) (*http.Request, *atomic.Bool) {
	// A proxy's trace is this attempt's own. Adding to it saves composing two by reflection.
	ctx := req.Context()
	trace := httptrace.ContextClientTrace(ctx)
	if trace == nil {
		trace = new(httptrace.ClientTrace)
		ctx = httptrace.WithClientTrace(ctx, trace)
	}
	out, body := req.WithContext(ctx), p.x.body
	out.URL.ForceQuery = false
	out.Body, out.GetBody, out.ContentLength = nil, nil, int64(len(body))
	if len(body) > 0 {
		out.Body = p.x.bodyReader()
	}

	var flags struct{ connected, wrote atomic.Bool }
	trace.GotConn = func(httptrace.GotConnInfo) {
		if flags.connected.Store(true); flags.wrote.Load() {
			p.cancel() // HTTP/2 is about to send a refused stream again
		}
	}
	switch {
	case p.x.gated && len(body) == 0:
		trace.WroteHeaders = func() { flags.wrote.Store(true) }
		preventReplay(out)
	case !p.x.gated && len(body) > 0:
		out.GetBody = func() (io.ReadCloser, error) { return p.x.bodyReader(), nil }
	}
	return out, &flags.connected
}

// preventReplay keeps net/http from sending a bodyless request again when a
// reused connection drops, which it does below any wrapper. One with a body
// and no GetBody is never sent again.
func preventReplay(req *http.Request) {
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		// An empty body is found to be so, and the wire sees none.
		req.Body = io.NopCloser(strings.NewReader(""))
	default:
		// Here that would be sent chunked. But these are replayed only for a
		// header that net/http looks up in one spelling.
		req.Header = req.Header.Clone()
		for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
			if values, ok := req.Header[name]; ok {
				delete(req.Header, name)
				req.Header[strings.ToLower(name)] = values
			}
		}
	}
}
