package upstream

import (
	"errors"
	"io"
	"net/http"

	"github.com/countersign-proxy/countersign/internal/call"
)

// replyBody shows a tool's reply to an observer as it streams to the agent.
type replyBody struct {
	res      *http.Response
	body     io.ReadCloser
	observer call.Observer // nil if there is none, or it has been told the end
	left     int64         // bytes to come; negative if the reply gave no length
	gated    bool
	guarded  *guarded
	closed   bool
}

func observe(res *http.Response, observer call.Observer, gated bool, g *guarded) {
	b := &replyBody{res: res, body: res.Body, observer: observer, left: res.ContentLength, gated: gated, guarded: g}
	if s, ok := observer.(call.Scrubber); ok {
		s.ScrubWith(g.secrets.Text)
	}
	call.RemoveOwnHeaders(res.Trailer)
	res.Body = b
	if b.body == http.NoBody || b.left == 0 {
		b.end(true)
	}
}

// Read tells the observer of the end before it returns the last bytes. So if an
// agent has the whole reply, its call is finished.
func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if b.observer == nil {
		return n, err
	}
	_, _ = b.observer.Write(p[:n])
	b.left -= int64(n)
	if b.left == 0 || err != nil {
		b.end(b.left == 0 || errors.Is(err, io.EOF))
	}
	return n, err
}

// Close reads what is left of a gated call's reply, whose outcome is wanted
// even if the agent has gone. The attempt's deadline bounds that.
func (b *replyBody) Close() error {
	if b.closed {
		return nil
	}
	b.closed = true
	if b.gated && b.observer != nil {
		_, _ = io.Copy(io.Discard, b)
	}
	b.end(false)
	err := b.body.Close()
	call.RemoveOwnHeaders(b.res.Trailer)
	b.guarded.header(b.res.Trailer)
	return err
}

func (b *replyBody) end(complete bool) {
	if observer := b.observer; observer != nil {
		b.observer = nil
		observer.End(complete)
	}
}

func (d *delivery) Header() http.Header { return d.w.Header() }

// WriteHeader passes on only what the tool said. If the proxy answers in its
// own name, that is ignored, and the gate gives its own answer.
func (d *delivery) WriteHeader(code int) {
	final := code >= http.StatusOK
	if d.wroteHeader || final && d.reply == nil {
		return
	}
	call.RemoveOwnHeaders(d.Header())
	if final {
		d.wroteHeader = true
		d.caller.Label(d.request.Labels(d.status()))
	} else {
		d.guarded.header(d.Header()) // an interim reply does not pass through the transport
	}
	d.w.WriteHeader(code)
}

func (d *delivery) status() string {
	if d.attempt == nil {
		return call.Forwarded
	}
	return d.attempt.Status()
}

func (d *delivery) Write(p []byte) (int, error) {
	d.WriteHeader(http.StatusOK)
	if !d.wroteHeader {
		return len(p), nil
	}
	return d.w.Write(p)
}

// Unwrap lets [http.ResponseController] flush a streaming reply.
func (d *delivery) Unwrap() http.ResponseWriter { return d.w }

// nobody is the caller of a request that no agent is waiting for.
type nobody struct{}

func (nobody) Withdrawn() bool             { return false }
func (nobody) Label(call.Labels)           {}
func (nobody) Writer() http.ResponseWriter { return discard{} }

type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) Flush()                      {}
