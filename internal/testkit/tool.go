package testkit

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
)

// Received is a request as the tool got it.
type Received struct {
	Method, Host, Path string
	URI                string // the escaped path and the query
	Proto              string
	Header, Trailer    http.Header
	ContentLength      int64 // -1 if the body was chunked
	Body               string
	From               string // the gate's end of the connection
}

// Tool is a server that records each request before it answers. It speaks
// HTTP/1.1, and HTTP/2 without TLS.
type Tool struct {
	Addr string // host and port, which stay the same across Down and Up
	URL  string

	handler  http.Handler
	server   *http.Server
	listener net.Listener
	mu       sync.Mutex
	received []Received
}

// NewTool runs a tool until the test ends. The handler can read the body again;
// nil answers 200 with {"ok":true}.
func NewTool(t testing.TB, handler http.Handler) *Tool {
	t.Helper()
	addr := fmt.Sprint("127.0.0.1:", Port(t))
	tool := &Tool{Addr: addr, URL: "http://" + addr, handler: handler}
	tool.Up(t)
	t.Cleanup(tool.Down)
	return tool
}

// Up starts the tool again after Down.
func (tool *Tool) Up(t testing.TB) {
	t.Helper()
	// The port may still be bound: a child that another test has forked inherits
	// the old listener, and holds it until exec.
	Eventually(t, tool.Addr+" to be free", func() bool {
		var err error
		tool.listener, err = net.Listen("tcp", tool.Addr)
		return err == nil
	})
	server := &http.Server{Handler: tool, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	tool.server = server
	go func(l net.Listener) { _ = server.Serve(l) }(tool.listener)
}

// Down closes the tool's port and connections.
func (tool *Tool) Down() {
	tool.server.Close()
	tool.listener.Close() // in case the server has not begun to serve it
}

// ServeHTTP lets another server, such as one with TLS, record here too.
func (tool *Tool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a part of a request counts as received
	tool.mu.Lock()
	tool.received = append(tool.received, Received{
		Method: r.Method, Host: r.Host, Path: r.URL.Path, URI: r.RequestURI, Proto: r.Proto,
		Header: r.Header.Clone(), Trailer: r.Trailer.Clone(), ContentLength: r.ContentLength, Body: string(body), From: r.RemoteAddr,
	})
	tool.mu.Unlock()
	if tool.handler == nil {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"ok":true}`)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	tool.handler.ServeHTTP(w, r)
}

// Received returns the requests for a path, or all if path is empty, in order.
func (tool *Tool) Received(path string) []Received {
	tool.mu.Lock()
	defer tool.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(tool.received), func(r Received) bool { return path != "" && r.Path != path })
}

// Want fails the test unless those requests had exactly these bodies. With no
// bodies, the tool must have received nothing.
func (tool *Tool) Want(t testing.TB, path string, bodies ...string) []Received {
	t.Helper()
	received := tool.Received(path)
	var got []string
	for _, r := range received {
		got = append(got, r.Body)
	}
	if !slices.Equal(got, bodies) {
		t.Fatalf("at %q the tool received %.200q, want %.200q", path, got, bodies)
	}
	return received
}
