package scrub

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	bufferSize = 32 << 10

	// pause is how long a live stream is silent before its unfinished line is passed on.
	pause = 5 * time.Millisecond
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// stream reads a body of any length without its secrets.
//
// It must hold back an ending that could begin a secret. If that were all it
// held, an agent that has its own text echoed could guess a secret letter by
// letter, from the sizes of the chunks that it gets. So while bytes keep coming,
// it holds the end of the last line, whatever that says. No secret has a line end.
type stream struct {
	secrets    *Secrets
	source     io.Reader
	sameLength bool // the body's length has been promised
	live       bool // the agent is waiting for each part

	buffer  []byte
	held    []byte    // in buffer: read, and not yet passed on
	ready   []byte    // to be returned by Read
	err     error     // to be returned after ready
	found   bool      // a secret has been replaced
	reading chan read // non-nil while a read into buffer, after held, is running
}

type read struct {
	n   int
	err error
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil {
		s.advance()
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	if len(s.ready) > 0 {
		return n, nil
	}
	return n, s.err
}

// advance waits for more of the source, or for a pause in it.
func (s *stream) advance() {
	if s.reading != nil {
		s.take(<-s.reading)
		return
	}
	if s.buffer == nil {
		s.buffer = newBuffer(2 * s.secrets.longest)
	}
	s.held = s.buffer[:copy(s.buffer, s.held)]
	space := s.buffer[len(s.held):]
	if !s.live || len(s.held) == 0 {
		n, err := s.source.Read(space)
		s.take(read{n, err})
		return
	}

	reading := make(chan read, 1)
	s.reading = reading
	go func() {
		n, err := s.source.Read(space)
		reading <- read{n, err}
	}()
	select {
	case r := <-reading:
		s.take(r)
	case <-time.After(pause):
		s.passOn(len(s.held), true)
	}
}

// take scrubs what a read has added. If the source breaks off, an ending that
// could begin a secret is never passed on.
func (s *stream) take(r read) {
	s.reading, s.held, s.err = nil, s.held[:len(s.held)+r.n], r.err
	limit := len(s.held)
	if r.err == nil {
		limit = max(0, limit-s.secrets.longest)
		limit += bytes.LastIndexAny(s.held[limit:], "\r\n") + 1
	}
	s.passOn(limit, r.err != io.EOF) //nolint:errorlint // a Reader never wraps EOF
}

// passOn makes held[:limit] ready, but for an ending that more bytes could make a secret.
func (s *stream) passOn(limit int, more bool) {
	var found bool
	s.ready, s.held, found = s.secrets.redact(s.held, limit, more, s.sameLength)
	s.found = s.found || found
}

// release returns once the source is no longer being read.
func (s *stream) release() {
	if s.reading != nil {
		<-s.reading
	}
	freeBuffer(s.buffer)
	*s = stream{err: io.ErrClosedPipe}
}

func newBuffer(atLeast int) []byte {
	if atLeast > bufferSize {
		return make([]byte, atLeast)
	}
	return buffers.Get().(*[bufferSize]byte)[:]
}

func freeBuffer(buffer []byte) {
	if len(buffer) == bufferSize {
		buffers.Put((*[bufferSize]byte)(buffer))
	}
}
