package gate

import (
	"errors"
	"io"
	"net/http"
)

// replyBody shows a tool's reply to an observer as it streams to the agent.
type replyBody struct {
	res      *http.Response
	body     io.ReadCloser
	observer Observer // nil if there is none, or it has been told the end
	left     int64    // bytes, if the reply gave its length
	gated    bool
	closed   bool
}

func observe(res *http.Response, x *exchange, attempt *Attempt) *replyBody {
	b := &replyBody{res: res, body: res.Body, left: res.ContentLength, gated: attempt != nil}
	if x.message.Observe != nil {
		b.observer = x.message.Observe(res, attempt)
	} else {
		b.observer = observePlain(res, attempt)
	}
	disown(res.Trailer)
	if res.Body = b; b.body == http.NoBody || b.left == 0 {
		b.end(true)
	}
	return b
}

// Read ends the observation before it returns the last bytes, so an agent that
// has the whole reply finds the call finished.
func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if b.observer == nil {
		return n, err
	}
	_, _ = b.observer.Write(p[:n])
	if b.left -= int64(n); b.left == 0 || err != nil {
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
	disown(b.res.Trailer)
	return err
}

func (b *replyBody) end(complete bool) {
	if observer := b.observer; observer != nil {
		b.observer = nil
		observer.End(complete)
	}
}
