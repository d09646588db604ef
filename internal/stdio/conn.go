package stdio

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

const (
	maxMessage = 64 << 20 // from a server

	// A client that takes none of this many messages for this long is cut off, so that it holds up no other.
	backlog, maxStall = 16, 10 * time.Second

	ownPrefix = "countersign-" // of the ids and tokens that the gate gives
)

var (
	errExited    = errors.New("the server's process has ended")
	errCancelled = errors.New("the client cancelled the request, and the server gave no reply")
	errStalled   = errors.New("the client does not read what the server sends")
)

// A stream takes the messages for one HTTP response.
type stream struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	messages chan message
}

func newStream(ctx context.Context) *stream {
	s := &stream{messages: make(chan message, backlog)}
	s.ctx, s.end = context.WithCancelCause(ctx)
	return s
}

func (s *stream) put(m message) {
	select {
	case s.messages <- m:
		return
	default:
	}
	select {
	case s.messages <- m:
	case <-s.ctx.Done():
	case <-time.After(maxStall):
		s.end(errStalled)
	}
}

// next gives all that came before the end.
func (s *stream) next() (message, error) {
	select {
	case m := <-s.messages:
		return m, nil
	case <-s.ctx.Done():
	}
	select {
	case m := <-s.messages:
		return m, nil
	default:
		return message{}, context.Cause(s.ctx)
	}
}

// An exchange is a request that awaits its reply.
type exchange struct {
	*stream
	method            string
	serial            int
	id, token         gjson.Result // as the client wrote them
	wireID, wireToken gjson.Result // as the server was given them
}

// A conn matches what one process sends to the requests that it was given.
type conn struct {
	*process
	session *session
	gone    chan struct{} // closed once nothing more will be read
	heard   atomic.Bool   // it has sent a message, so it did start

	mu       sync.Mutex
	serial   int
	byID     map[string]*exchange
	byToken  map[string]*exchange
	closed   bool
	deserted bool // a request was left unanswered, so its id may yet come back
}

// ask sends a request. Unless it fails, call release when the exchange is over.
func (c *conn) ask(ctx context.Context, m message) (_ *exchange, sent bool, _ error) {
	x := &exchange{stream: newStream(ctx), method: m.method, id: m.id, token: m.get(pathAskedToken)}
	if !c.enter(x) {
		x.end(nil)
		return nil, false, errExited
	}
	m = m.with(pathID, x.wireID.Raw)
	if x.wireToken.Exists() {
		m = m.with(pathAskedToken, x.wireToken.Raw)
	}
	if some, err := c.write(ctx, m.line()); err != nil {
		c.release(x)
		return nil, some, err
	}
	return x, true, nil
}

// reply sends a request of the gate's own, and waits for as long as a server may take to start.
func (c *conn) reply(ctx context.Context, request []byte) (message, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	x, _, err := c.ask(ctx, parse(request))
	if err != nil {
		return message{}, err
	}
	defer c.release(x)
	for {
		if m, err := x.next(); err != nil || m.isReply() {
			return m, err
		}
	}
}

// probe stands in for the handshake that 2026-07-28 lacks. A pipe takes a call even
// if the server is about to fail at its start, which would spend an approval on nothing.
func (c *conn) probe(ctx context.Context, version string) error {
	if c.heard.Load() {
		return nil
	}
	_, err := c.reply(ctx, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%q,"method":%q,"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":%q,`+
		`"io.modelcontextprotocol/clientCapabilities":{}}}}`, ownPrefix, methodDiscover, revision.FindString(version)))
	if err != nil {
		return fmt.Errorf("the server's new process did not answer %s: %w", methodDiscover, err)
	}
	return nil
}

func (c *conn) enter(x *exchange) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	c.serial++
	x.serial = c.serial
	claim := func(wanted gjson.Result, taken map[string]*exchange) gjson.Result {
		if c.deserted || taken[keyOf(wanted)] != nil || strings.HasPrefix(wanted.Str, ownPrefix) {
			wanted = gjson.Parse(fmt.Sprintf(`"%s%d"`, ownPrefix, c.serial))
		}
		taken[keyOf(wanted)] = x
		return wanted
	}
	x.wireID = claim(x.id, c.byID)
	if keyOf(x.token) != "" {
		x.wireToken = claim(x.token, c.byToken)
	}
	return true
}

// leave reports whether the exchange still awaited its reply. The caller holds the lock.
func (c *conn) leave(x *exchange) bool {
	if c.byID[keyOf(x.wireID)] != x {
		return false
	}
	delete(c.byID, keyOf(x.wireID))
	delete(c.byToken, keyOf(x.wireToken))
	return true
}

// release ends an exchange. Where hanging up is how a client cancels, the server is told so in stdio's own way.
func (c *conn) release(x *exchange) {
	x.end(nil)
	c.mu.Lock()
	unanswered := c.leave(x)
	c.deserted = c.deserted || unanswered
	c.mu.Unlock()
	if unanswered && c.session.stateless() {
		go c.tell(parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"requestId":%s}}`, methodCancelled, x.wireID.Raw)))
	}
}

// tell sends a message of the gate's own. If that fails, the process is ending.
func (c *conn) tell(m message) {
	ctx, cancel := context.WithTimeout(context.Background(), maxStall)
	defer cancel()
	_, _ = c.write(ctx, m.line())
}

// cancel returns a client's cancellation as the server must get it, and false if it names no open request.
func (c *conn) cancel(m message) (message, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, x := range c.byID {
		if keyOf(x.id) == keyOf(m.get(pathCancelled)) {
			time.AfterFunc(patience, func() { x.end(errCancelled) }) // a reply may be on its way
			return m.with(pathCancelled, x.wireID.Raw), true
		}
	}
	return m, false
}

// read returns when the process's output has ended.
func (c *conn) read(stray func(line string)) error {
	defer c.stdout.Close()
	lines := bufio.NewScanner(c.stdout)
	lines.Buffer(make([]byte, 64<<10), maxMessage)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if m := parse(bytes.Clone(line)); m.isMessage() {
			c.heard.Store(true)
			c.route(m)
		} else if len(line) > 0 {
			stray(string(line[:min(len(line), 2*maxLogLine)]))
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, x := range c.byID {
		x.end(errExited)
	}
	close(c.gone)
	return lines.Err()
}

func (c *conn) route(m message) {
	if m.method == methodRoots && m.isRequest() && !c.session.server.config.PassRoots {
		go c.tell(errorReply(m.id, methodNotFound, "The gate does not pass the client's roots on, unless its stdio block has pass_roots."))
		return
	}
	switch to, m := c.destination(m); {
	case to != nil:
		to.put(m)
	case m.isRequest():
		// A server may ask as soon as it is initialized, which is just before the client opens its stream.
		time.AfterFunc(patience, func() {
			if to, _ := c.destination(m); to != nil {
				to.put(m)
			} else {
				c.tell(errorReply(m.id, internalError, "No client is there to ask."))
			}
		})
	}
}

// destination returns nil if no client is listening for the message.
func (c *conn) destination(m message) (*stream, message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var x *exchange
	switch {
	case m.isReply():
		if x = c.byID[keyOf(m.id)]; x != nil {
			c.leave(x)
			return x.stream, m.with(pathID, x.id.Raw)
		}
	case m.method == methodProgress:
		if x = c.byToken[keyOf(m.get(pathToken))]; x != nil {
			return x.stream, m.with(pathToken, x.token.Raw)
		}
	case m.get(pathSubscription).Exists():
		if x = c.byID[keyOf(m.get(pathSubscription))]; x != nil {
			return x.stream, m.with(pathSubscription, x.id.Raw)
		}
	default:
		return c.guess(m), m
	}
	return nil, m
}

// guess places a message that does not say which request it is about.
func (c *conn) guess(m message) *stream {
	var latest *exchange
	open := 0
	for _, x := range c.byID {
		if x.method != methodListen && x.method != methodInitialize {
			open++
			if latest == nil || x.serial > latest.serial {
				latest = x
			}
		}
	}
	if c.session.stateless() { // the requests may be those of several clients
		if open == 1 && m.method == methodLog && !c.deserted {
			return latest.stream
		}
		return nil
	}
	listener := c.session.listener.Load()
	if latest != nil && (listener == nil || m.isRequest() || m.method == methodLog) {
		return latest.stream
	}
	return listener
}
