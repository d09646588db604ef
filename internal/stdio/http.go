package stdio

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/mcp"
	"github.com/countersign-proxy/countersign/internal/upstream"
)

// JSON-RPC's error codes, and those that MCP adds.
const (
	methodNotFound     = -32601
	invalidParams      = -32602
	internalError      = -32603
	missingCapability  = -32021
	unsupportedVersion = -32022
)

// Send takes a request that package mcp has checked. It never sends one twice.
func (s *Server) Send(r *http.Request, body upstream.Body, gated bool) (*http.Response, bool, error) {
	m := parse(body.Bytes)
	key := sessionKey{r.Header.Get(call.AgentHeader), r.Header.Get(mcp.SessionHeader)}
	switch {
	case mcp.IsStateless(r.Header, body.Bytes):
		key.id = shared
	case key.id == shared:
		key.id = "unknown"
	case m.method == methodInitialize:
		key.id = newSessionID()
	}
	if r.Method != http.MethodPost && (key.id == shared || key.id == implicit) {
		res := respond(http.StatusMethodNotAllowed, "", nil)
		res.Header.Set("Allow", http.MethodPost)
		return res, true, nil
	}
	c, err := s.enter(key)
	switch {
	case errors.Is(err, errNoSession) && !gated:
		return respond(http.StatusNotFound, "text/plain", []byte("This session has ended.\n")), true, nil
	case err != nil:
		return nil, false, err
	case m.isRequest():
		return c.request(r, m, gated)
	}

	defer c.leave()
	switch r.Method {
	case http.MethodGet:
		return c.listen(r), true, nil
	case http.MethodDelete:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end(c)
		return respond(http.StatusNoContent, "", nil), true, nil
	}
	return c.notify(r, m)
}

// notify passes on a notification, or a reply to the server's own request. If the
// session has no process, then nothing is there that it could be about.
func (c *session) notify(r *http.Request, m message) (*http.Response, bool, error) {
	running := c.current()
	// Clients that share a process share no ids, so there only a hang-up can cancel.
	wanted := running != nil && !c.stateless()
	if wanted && m.method == methodCancelled {
		m, wanted = running.cancel(m)
	}
	if wanted {
		if some, err := running.write(r.Context(), m.line()); err != nil {
			return nil, some, err
		}
	}
	return respond(http.StatusAccepted, "", nil), true, nil
}

// listen replaces the session's stream for messages that belong to no request.
func (c *session) listen(r *http.Request) *http.Response {
	listener := newStream(r.Context())
	if earlier := c.listener.Swap(listener); earlier != nil {
		earlier.end(errNoSession)
	}
	return respondWith(&events{stream: listener, ready: []byte(": open\n\n"), endless: true, close: func() {
		listener.end(nil)
		c.listener.CompareAndSwap(listener, nil)
	}})
}

// request leaves the session when its response is over.
func (c *session) request(r *http.Request, m message, gated bool) (_ *http.Response, sent bool, err error) {
	s, opens := c.server, m.method == methodInitialize
	release, awaited := c.leave, m.method != methodListen && s.await()
	finish := sync.OnceFunc(func() {
		release()
		if awaited {
			s.requests.Done()
		}
	})
	streaming := false
	defer func() {
		if !streaming {
			finish()
		}
	}()

	var running *conn
	if opens {
		running, err = s.spawn(r.Context(), c)
	} else {
		running, err = c.connect(r.Context(), r.Header.Get(mcp.VersionHeader))
	}
	if err == nil && gated && c.stateless() {
		err = running.probe(r.Context(), r.Header.Get(mcp.VersionHeader))
	}
	if err != nil {
		return nil, false, err
	}
	x, sent, err := running.ask(r.Context(), m)
	if err != nil {
		return nil, sent, err
	}
	release = func() {
		running.release(x)
		c.leave()
	}

	first, err := x.next()
	if opens {
		c.opened(m, err == nil && first.get("result").Exists())
	}
	switch {
	case err != nil:
		return nil, true, err
	case !first.isReply():
		streaming = true
		return respondWith(&events{stream: x.stream, ready: event(first), close: finish}), true, nil
	}
	res := c.reply(m, first)
	if opens && first.get("result").Exists() {
		res.Header.Set(mcp.SessionHeader, c.key.id)
	}
	return res, true, nil
}

// await makes [Server.Retire] wait for a request, and reports false if it is too late for that.
func (s *Server) await() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.requests.Add(1)
	}
	return !s.closed
}

func (c *session) opened(initialize message, accepted bool) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if !accepted {
		c.server.end(c)
	} else if len(initialize.bytes) <= maxHandshake {
		c.handshake = bytes.Clone(initialize.bytes)
	}
}

// reply gives an error the HTTP status that revision 2026-07-28 has for it.
func (c *session) reply(request, m message) *http.Response {
	status := http.StatusOK
	if c.stateless() {
		switch code := m.get("error.code").Int(); {
		case code == missingCapability, code == unsupportedVersion:
			status = http.StatusBadRequest
		case code != 0 && request.method == methodDiscover:
			// With that error, a client would take the server for a new one, and not fall back.
			return respond(http.StatusBadRequest, "text/plain", []byte("This server needs the initialize handshake.\n"))
		case code == invalidParams:
			status = http.StatusBadRequest
		case code == methodNotFound:
			status = http.StatusNotFound
		}
	}
	return respond(status, "application/json", m.bytes)
}

func respond(status int, contentType string, content []byte) *http.Response {
	res := &http.Response{StatusCode: status, Header: http.Header{}, ContentLength: int64(len(content)), Body: io.NopCloser(bytes.NewReader(content))}
	if contentType != "" {
		res.Header.Set("Content-Type", contentType)
	}
	return res
}

func respondWith(e *events) *http.Response {
	header := http.Header{"Content-Type": {"text/event-stream"}, "Cache-Control": {"no-store"}, "X-Accel-Buffering": {"no"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, ContentLength: -1, Body: e}
}

// events is a stream as server-sent events. Unless it is endless, it ends with the reply.
type events struct {
	*stream
	ready   []byte
	endless bool
	done    bool
	close   func()
}

func event(m message) []byte {
	return slices.Concat([]byte("event: message\ndata: "), m.line(), []byte("\n"))
}

func (e *events) Read(p []byte) (int, error) {
	if len(e.ready) == 0 {
		if e.done {
			return 0, io.EOF
		}
		m, err := e.next()
		if err != nil && e.endless {
			return 0, io.EOF
		} else if err != nil {
			return 0, err
		}
		e.ready, e.done = event(m), m.isReply()
	}
	n := copy(p, e.ready)
	e.ready = e.ready[n:]
	return n, nil
}

func (e *events) Close() error {
	e.close()
	return nil
}
