package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strings"
	"sync/atomic"
)

// preventReplay keeps net/http from sending a request a second time. If the
// request then fails, unprocessed reports whether the tool certainly did not act on it.
//
// net/http retries a request that it takes for idempotent whenever a reused
// connection drops. It retries any other only if no byte was written, or if
// HTTP/2 refused the stream or went away below it, so that retry can be the proof.
func (h HTTP) preventReplay(r *http.Request, trace *httptrace.ClientTrace) (_ *http.Request, unprocessed func(error) bool) {
	r.GetBody = nil
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		// net/http doesn't replay a body that it can't get again, and sends an empty one as none.
		if r.Body == nil {
			r.Body = io.NopCloser(strings.NewReader(""))
		}
		return r, refusedByPeer
	}

	hideIdempotency(r)
	switch {
	case r.Body == nil: // with these methods, an empty body would be sent chunked
		ctx, stopped := stopRetry(r.Context(), trace)
		return r.WithContext(ctx), func(err error) bool { return stopped() && h.RetryProves || refusedByPeer(err) }
	case h.RetryProves:
		r.GetBody = func() (io.ReadCloser, error) { return nil, errUnprocessed }
	}
	return r, refusedByPeer
}

// hideIdempotency respells the headers that would make net/http take r for idempotent.
func hideIdempotency(r *http.Request) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := r.Header[name]; ok {
			r.Header = r.Header.Clone()
			delete(r.Header, name)
			r.Header[strings.ToLower(name)] = values
		}
	}
}

// stopRetry returns a context that ends if net/http begins to send its request again.
// Stopped reports whether that happened, and came before the second try wrote anything.
func stopRetry(parent context.Context, trace *httptrace.ClientTrace) (_ context.Context, stopped func() bool) {
	ctx, cancel := context.WithCancelCause(parent) // released when the delivery's context ends
	var wrote atomic.Bool
	nextTry := func() {
		if ctx.Err() == nil && wrote.Swap(false) {
			cancel(errRetry)
		}
	}
	gotConn := trace.GotConn
	trace.WroteHeaderField = func(string, []string) { wrote.Store(true) }
	trace.GetConn = func(string) { nextTry() }
	trace.GotConn = func(info httptrace.GotConnInfo) {
		gotConn(info)
		nextTry()
	}
	return ctx, func() bool { return errors.Is(context.Cause(ctx), errRetry) && !wrote.Load() }
}

var (
	errUnprocessed = errors.New("the tool closed the connection or refused the stream before it took the request")
	errRetry       = errors.New("the tool did not take the request, and the gate does not send it again by itself")
)

// refusals matches net/http's words for a request that was not processed. It
// exports none of these errors. If it rewords one, that outcome becomes unknown.
var refusals = regexp.MustCompile(`^(http: server closed idle connection$` +
	`|http2: Transport received GOAWAY from server ErrCode:` +
	`|http2: Transport: cannot retry err \[(stream error: stream ID \d+; REFUSED_STREAM|http2: Transport received Server's graceful shutdown GOAWAY\]))`)

func refusedByPeer(err error) bool {
	return errors.Is(err, errUnprocessed) || refusals.MatchString(err.Error())
}
