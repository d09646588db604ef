package stdio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"
)

const (
	maxHandshake     = 64 << 10        // bytes of an initialize that are kept for the next process
	handshakeTimeout = 2 * time.Minute // a package runner may have to download the server first
)

// The IDs of the sessions that no client opened.
const (
	implicit = ""  // for a client that sends no handshake
	shared   = "*" // for revision 2026-07-28
)

// ownID matches the ID of any session that a gate opened.
var ownID = regexp.MustCompile(`^` + ownPrefix + `[A-Z2-7]{26}$`)

func newSessionID() string { return ownPrefix + rand.Text()[:26] }

var errNoSession = errors.New("the MCP session has ended")

// An agent that names another's session gets one of its own.
type sessionKey struct{ agent, id string }

// A session outlasts its processes.
type session struct {
	server   *Server
	key      sessionKey
	starting chan struct{} // held while a process is started and initialized
	listener atomic.Pointer[stream]

	// Guarded by the server's lock.
	conn      *conn
	handshake []byte // the client's initialize, if this gate saw it
	busy      int
	used      time.Time
	idle      *time.Timer
	ended     bool
}

func (c *session) stateless() bool { return c.key.id == shared }

// enter returns a session, which is busy until leave is called. It takes up one that
// it does not know but could have opened, so clients outlast a restart of the gate.
func (s *Server) enter(key sessionKey) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.sessions[key]
	switch {
	case s.closed:
		return nil, errClosed
	case c != nil && c.ended, c == nil && key.id != implicit && key.id != shared && !ownID.MatchString(key.id):
		return nil, errNoSession
	case c == nil:
		if len(s.sessions) >= maxSessions && !s.forgetOne() {
			return nil, fmt.Errorf("the server has %d sessions in use", maxSessions)
		}
		c = &session{server: s, key: key, starting: make(chan struct{}, 1)}
		c.idle = time.AfterFunc(time.Duration(s.config.IdleTimeout), c.rest)
		s.sessions[key] = c
	}
	c.busy++
	return c, nil
}

func (s *Server) forgetOne() bool {
	c := s.idlest(func(c *session) bool { return c.conn == nil && c.listener.Load() == nil })
	if c != nil {
		c.idle.Stop()
		delete(s.sessions, c.key)
	}
	return c != nil
}

func (c *session) leave() {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	c.busy, c.used = c.busy-1, time.Now()
	if c.busy == 0 {
		c.idle.Reset(time.Duration(s.config.IdleTimeout))
	}
}

func (c *session) rest() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.busy == 0 {
		c.server.dismiss(c)
	}
}

// end is final. The caller holds the lock.
func (s *Server) end(c *session) {
	c.ended, c.handshake = true, nil
	c.idle.Stop()
	s.dismiss(c)
	if listener := c.listener.Load(); listener != nil {
		listener.end(errNoSession)
	}
}

// current returns nil if the session has no process now.
func (c *session) current() *conn {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.conn != nil {
		select {
		case <-c.conn.gone:
		default:
			return c.conn
		}
	}
	return nil
}

// connect returns the session's process, ready for requests. Version is the revision that the client speaks.
func (c *session) connect(ctx context.Context, version string) (*conn, error) {
	select {
	case c.starting <- struct{}{}:
		defer func() { <-c.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if running := c.current(); running != nil {
		return running, nil
	}
	fresh, err := c.server.spawn(ctx, c)
	if err != nil || c.stateless() {
		return fresh, err
	}
	if err := c.greet(ctx, fresh, version); err != nil {
		fresh.stop()
		return nil, fmt.Errorf("the server's new process did not take the session's handshake: %w", err)
	}
	return fresh, nil
}

// greet repeats the client's handshake or, if this gate never saw it, makes one with no capabilities.
func (c *session) greet(ctx context.Context, fresh *conn, version string) error {
	c.server.mu.Lock()
	handshake := c.handshake
	c.server.mu.Unlock()
	if handshake == nil {
		handshake = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":0,"method":%q,"params":{"protocolVersion":%q,"capabilities":{},`+
			`"clientInfo":{"name":"countersign","version":"1"}}}`, methodInitialize, cmp.Or(revision.FindString(version), "2025-03-26"))
	}
	m, err := fresh.reply(ctx, handshake)
	if err != nil {
		return err
	} else if !m.get("result").Exists() {
		return errors.New("it answered with an error")
	}
	_, err = fresh.write(ctx, []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"))
	return err
}

var revision = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
