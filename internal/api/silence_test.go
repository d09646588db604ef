package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySilenceEndsARequest(t *testing.T) {
	const limit = 30 * time.Second
	const head = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n"
	for name, c := range map[string]struct {
		parts        []string
		gap, reading time.Duration // before each part, and before the body is read
		silent       bool
	}{
		"no answer":              {silent: true},
		"an answer that stops":   {parts: []string{head, "a"}, silent: true},
		"a stream that trickles": {parts: []string{head, "a", "b", "c"}, gap: limit - time.Second},
		"a slow reader":          {parts: []string{head, "abc"}, reading: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // on a clock of its own
				near, far := net.Pipe()
				defer far.Close()
				go func() { _, _ = io.Copy(io.Discard, far) }()
				go func() {
					for _, part := range c.parts {
						time.Sleep(c.gap + time.Millisecond)
						_, _ = io.WriteString(far, part)
					}
				}()
				dial := func(context.Context, string, string) (net.Conn, error) { return near, nil }
				client := Client{URL: "http://127.0.0.1", MaxSilence: limit, HTTP: &http.Client{Transport: &http.Transport{DialContext: dial}}}

				var got []byte
				body, err := client.Open(t.Context(), http.MethodGet, "/evidence", nil)
				if err == nil {
					defer body.Close()
					time.Sleep(c.reading)
					got, err = io.ReadAll(body)
				}
				if errors.Is(err, ErrSilent) != c.silent || !c.silent && (err != nil || string(got) != "abc") {
					t.Errorf("got %q, %v", got, err)
				}
			})
		})
	}
}
