package gate_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// frames answer one request, and report whether the connection stays open.
type frames func(f *http2.Framer, stream uint32) bool

// framed is an HTTP/2 server that answers as none built on net/http would.
type framed struct {
	answer   atomic.Pointer[frames]
	requests atomic.Int32
}

func (s *framed) serve(conn net.Conn) {
	defer conn.Close()
	_, _ = io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
	f := http2.NewFramer(conn, conn)
	for err := f.WriteSettings(); err == nil; {
		var frame http2.Frame
		frame, err = f.ReadFrame()
		if _, ok := frame.(*http2.HeadersFrame); ok {
			s.requests.Add(1)
		}
		if end, ok := frame.(interface{ StreamEnded() bool }); ok && end.StreamEnded() && !(*s.answer.Load())(f, frame.Header().StreamID) {
			return
		}
	}
}

// listen returns the reverse_proxy directive that leads to s.
func (s *framed) listen(t *testing.T, overTLS bool) string {
	server := httptest.NewUnstartedServer(nil)
	if overTLS {
		server.EnableHTTP2 = true
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
			"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { s.serve(conn) },
		}
		server.StartTLS()
		t.Cleanup(server.Close)
		return "reverse_proxy " + server.URL + " {\ntransport http {\ntls_insecure_skip_verify\n}\n}"
	}
	go func() {
		for conn, err := server.Listener.Accept(); err == nil; conn, err = server.Listener.Accept() {
			go s.serve(conn)
		}
	}()
	t.Cleanup(func() { server.Listener.Close() })
	return "reverse_proxy h2c://" + server.Listener.Addr().String()
}

func TestOnlyProofFromHTTP2LeavesTheApproval(t *testing.T) {
	reset := func(code http2.ErrCode) frames {
		return func(f *http2.Framer, stream uint32) bool { return f.WriteRSTStream(stream, code) == nil }
	}
	awayBelow := func(code http2.ErrCode) frames {
		return func(f *http2.Framer, stream uint32) bool { return f.WriteGoAway(max(stream, 2)-2, code, nil) == nil }
	}
	answers := map[string]struct {
		frames frames
		want   string
	}{
		"REFUSED_STREAM":             {reset(http2.ErrCodeRefusedStream), "not_sent"},
		"GOAWAY below":               {awayBelow(http2.ErrCodeNo), "not_sent"},
		"GOAWAY below with an error": {awayBelow(http2.ErrCodeEnhanceYourCalm), "not_sent"},
		"GOAWAY at the stream": {func(f *http2.Framer, stream uint32) bool {
			return f.WriteGoAway(stream, http2.ErrCodeNo, []byte("http2: Transport received GOAWAY from server ErrCode:")) != nil
		}, "outcome_unknown"},
		"PROTOCOL_ERROR": {reset(http2.ErrCodeProtocol), "outcome_unknown"},
		"INTERNAL_ERROR": {reset(http2.ErrCodeInternal), "outcome_unknown"},
		"CANCEL":         {reset(http2.ErrCodeCancel), "outcome_unknown"},
		"a dropped line": {func(*http2.Framer, uint32) bool { return false }, "outcome_unknown"},
	}
	for wire, overTLS := range map[string]bool{"h2": true, "h2c": false} {
		t.Run(wire, func(t *testing.T) {
			t.Parallel()
			tool := new(framed)
			g := testkit.Start(t, testkit.Config{Site: "countersign payments {\n" + tool.listen(t, overTLS) + "\n}"})
			for name, answer := range answers {
				for _, shape := range []testkit.Request{{Method: "POST", Body: refund}, {Method: "POST"}, {Method: "DELETE"}, {Method: "GET"}} {
					t.Run(name+"/"+shape.Method, func(t *testing.T) {
						r := with(newCall(t), "Idempotency-Key", "k")
						r.Method, r.Body = shape.Method, shape.Body
						ref := g.Approved(t, r)
						tool.answer.Store(&answer.frames)
						tool.requests.Store(0)
						got := g.Send(t, r).Status
						wantEqual(t, "the number of requests", tool.requests.Load(), 1)
						// There the client's retry hides its cause, which may have been a PROTOCOL_ERROR.
						if !overTLS && r.Body == "" && r.Method != "GET" && got == "outcome_unknown" {
							return
						}
						wantEqual(t, "the answer", got, answer.want)
						g.AwaitState(t, ref, map[string]string{"not_sent": "approved", "outcome_unknown": "unknown"}[answer.want])
					})
				}
			}
		})
	}
}
