package scrub

import (
	"io"
	"net/http"
)

// Rewrite passes res.Body, decoded, through change, and makes res.Header agree.
// It leaves alone a body that is only a range, or in a coding that it doesn't know.
func Rewrite(res *http.Response, change func(io.Reader) io.Reader) {
	open, err := codingOf(res.Header)
	if err != nil || res.ContentLength == 0 || isPart(res) {
		return
	}
	b := &body{Reader: res.Body, original: res.Body}
	if open != nil {
		b.decoder = &decoder{open: open, source: counter{Reader: b.Reader}}
		b.Reader = b.decoder
	}
	b.Reader = change(b.Reader)
	res.Body = b
	markChanged(res)
}
