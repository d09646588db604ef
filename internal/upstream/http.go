package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

// HTTP is the upstream for a tool that speaks HTTP/1.1 or HTTP/2.
type HTTP struct {
	Wire http.RoundTripper
}

// Send counts a request as sent once it has a connection. A dial error alone
// proves nothing, since it may come from net/http's second try.
func (h HTTP) Send(r *http.Request, body []byte, once bool) (*http.Response, bool, error) {
	// The proxy makes a new trace for each try. Adding to it is cheaper than composing two.
	ctx := r.Context()
	trace := httptrace.ContextClientTrace(ctx)
	if trace == nil {
		trace = new(httptrace.ClientTrace)
		ctx = httptrace.WithClientTrace(ctx, trace)
	}
	var connected atomic.Bool
	trace.GotConn = func(httptrace.GotConnInfo) { connected.Store(true) }

	out := r.WithContext(ctx)
	out.URL.ForceQuery = false
	out.Body, out.GetBody, out.ContentLength = nil, nil, int64(len(body))
	switch {
	case len(body) > 0:
		// Without GetBody, net/http never sends a body twice.
		out.Body = io.NopCloser(bytes.NewReader(body))
		if !once {
			out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		}
	case once:
		out = preventReplay(out, trace)
	}

	res, err := h.Wire.RoundTrip(out)
	if err == nil && res.StatusCode == http.StatusSwitchingProtocols {
		return nil, true, errors.Join(errors.New("the tool switched protocols unasked"), res.Body.Close())
	}
	return res, connected.Load(), err
}

// preventReplay keeps net/http from sending a request with no body a second time.
// It would do so on HTTP/1.1 if a reused connection drops, and on HTTP/2 if the
// tool refuses the stream.
func preventReplay(r *http.Request, trace *httptrace.ClientTrace) *http.Request {
	ctx, cancel := context.WithCancel(r.Context()) // released when the delivery's context ends
	var wrote atomic.Bool
	gotConn := trace.GotConn
	trace.WroteHeaders = func() { wrote.Store(true) }
	trace.GotConn = func(info httptrace.GotConnInfo) {
		gotConn(info)
		if wrote.Load() {
			cancel() // HTTP/2 is about to send it again
		}
	}

	r = r.Clone(ctx)
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		// net/http doesn't replay a request with a body, and sends an empty one as none.
		r.Body = io.NopCloser(strings.NewReader(""))
	default:
		// With these methods an empty body would be sent chunked. But they are
		// replayed only if they have one of these headers, in exactly this spelling.
		for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
			if values, ok := r.Header[name]; ok {
				delete(r.Header, name)
				r.Header[strings.ToLower(name)] = values
			}
		}
	}
	return r
}
