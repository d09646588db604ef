package upstream

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// mute is a connection that takes no more bytes once it is told so.
type mute struct {
	net.Conn
	broken *atomic.Bool
}

func (c mute) Write(p []byte) (int, error) {
	if c.broken.Swap(false) {
		return 0, io.ErrClosedPipe
	}
	return c.Conn.Write(p)
}

func TestARequestOfWhichNothingWasWrittenIsNotSent(t *testing.T) {
	var seen atomic.Int32
	var broken atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { seen.Add(1) }))
	defer server.Close()
	h := HTTP{RetryProves: true, Wire: &http.Transport{Dial: func(network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		return mute{conn, &broken}, err
	}}}
	send := func(body string) (sent bool, err error) {
		r, _ := http.NewRequestWithContext(t.Context(), "POST", server.URL, nil)
		res, sent, err := h.Send(r, Body{Bytes: []byte(body)}, true)
		if err == nil {
			err = res.Body.Close()
		}
		return sent, err
	}
	for _, body := range []string{"{}", ""} {
		seen.Store(0)
		if _, err := send(body); err != nil {
			t.Fatal(err)
		}
		broken.Store(true)
		if sent, err := send(body); sent || err == nil || seen.Load() != 1 {
			t.Errorf("with body %q, sent is %v after %v, and the server saw %d requests", body, sent, err, seen.Load())
		}
	}
}
