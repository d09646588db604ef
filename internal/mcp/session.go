package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
)

const (
	ownVersion       = "2025-11-25" // what the gate asks for if the agent named no revision
	handshakeTimeout = 30 * time.Second
	reconnectDelay   = time.Second // before it resumes a stream that the server ended early
)

// A session is one that the gate opens for a single call, whose agent's may be long gone.
type session struct {
	request *callRequest
	send    call.Aside
	header  http.Header
}

// Connect opens a session, unless the call's revision has none. Nothing has been
// spent yet, so a server that is down or refuses the gate costs no approval.
func (r *callRequest) Connect(send call.Aside) (disconnect func(), _ *api.Problem) {
	if r.version() >= stateless {
		return func() {}, nil
	}
	s := &session{request: r, send: send, header: r.Header.Clone()}
	// A server that saw the call's key on the handshake would take the call for a repeat of that.
	maps.DeleteFunc(s.header, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "Mcp-") || name == "Idempotency-Key"
	})
	if status, ok := s.open(); !ok {
		s.close()
		why := "gave no answer"
		if status != 0 {
			why = fmt.Sprint("answered with HTTP status ", status)
		}
		return nil, call.Problem(call.NotSent, "The gate could not open an MCP session for this call: the server "+why+". Nothing was sent, and the approval still stands.")
	}
	for _, name := range []string{headerSession, headerVersion} {
		if s.header[name] != nil {
			r.Header[name] = s.header[name]
		}
	}
	return func() {
		s.follow()
		s.close()
	}, nil
}

// open declares no capabilities, since nobody is there to answer the server's requests.
func (s *session) open() (status int, ok bool) {
	initialize := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":`+
		`{"protocolVersion":%s,"capabilities":{},"clientInfo":{"name":"countersign","version":"1"}}}`, quote(cmp.Or(s.request.version(), ownVersion)))
	var version string
	s.exchange(http.MethodPost, initialize, handshakeTimeout, func(res *http.Response) call.Observer {
		status = res.StatusCode
		if id := res.Header.Get(headerSession); id != "" {
			s.header.Set(headerSession, id)
		}
		return newReplyReader(res, resultDepth, func(rep reply) {
			version = cmp.Or(version, strings.Clone(rep.result.Get("protocolVersion").Str))
		})
	})
	if !isName(version) {
		return status, false
	}
	s.header.Set(headerVersion, version)
	status = 0
	s.exchange(http.MethodPost, []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`), handshakeTimeout, func(res *http.Response) call.Observer {
		status = res.StatusCode
		return nil
	})
	return status, status/100 == 2
}

// follow resumes the call's stream for as long as the server ends it ahead of the reply.
func (s *session) follow() {
	o := s.request.observer
	for open := true; open && o != nil && o.resume != nil && !o.finished && time.Until(o.attempt.Deadline) > reconnectDelay; {
		time.Sleep(reconnectDelay)
		s.header.Set(headerResume, o.resume.last())
		s.exchange(http.MethodGet, nil, time.Until(o.attempt.Deadline), func(res *http.Response) call.Observer {
			open = res.StatusCode == http.StatusOK
			o.read(res)
			return o
		})
	}
	s.header.Del(headerResume)
}

func (s *session) close() {
	if s.header[headerSession] != nil {
		s.exchange(http.MethodDelete, nil, handshakeTimeout, func(*http.Response) call.Observer { return nil })
	}
}

// exchange calls observe only if the server responds.
func (s *session) exchange(method string, payload []byte, timeout time.Duration, observe func(*http.Response) call.Observer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.request.Request.Context()), timeout)
	defer cancel()
	s.send(ctx, method, s.header.Clone(), payload, asideHooks{observe: observe})
}

type asideHooks struct {
	call.PlainHooks
	observe func(*http.Response) call.Observer
}

func (h asideHooks) Observe(res *http.Response, _ *call.Attempt) call.Observer { return h.observe(res) }
