package upstream

import (
	"errors"
	"io"
	"maps"
	"net/http"
)

// Direct is the proxy for an upstream that has no address to choose, such as a local process.
type Direct struct{ Transport }

// Forward tries once. As a reverse proxy does, it panics if the reply breaks off.
func (p Direct) Forward(w http.ResponseWriter, r *http.Request, _ bool) error {
	res, err := p.RoundTrip(r.Clone(r.Context()))
	if err != nil {
		return err
	}
	defer res.Body.Close()
	maps.Copy(w.Header(), res.Header)
	w.WriteHeader(res.StatusCode)
	buffer := make([]byte, 4<<10)
	for {
		n, err := res.Body.Read(buffer)
		if _, gone := w.Write(buffer[:n]); gone != nil || errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			panic(http.ErrAbortHandler)
		}
		if res.ContentLength < 0 {
			_ = http.NewResponseController(w).Flush() // the next write fails too
		}
	}
}
