package stdio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-proxy/countersign/internal/scrub"
	"github.com/countersign-proxy/countersign/internal/text"
)

// A process that fails to start, or ends by itself before it is steady, doubles the pause before the next.
const (
	steady               = 10 * time.Second
	firstPause, maxPause = 100 * time.Millisecond, 30 * time.Second
	longestPauseToSitOut = 2 * time.Second
)

// maxSessions bounds those that are remembered. One that is forgotten can still be taken up.
const maxSessions = 1000

// How much of what a server's processes write is logged.
const linesPerSecond, linesAtOnce = 100, 2000

var errClosed = errors.New("the server has been shut down")

// Server is the processes of one command. It is an [upstream.Upstream].
type Server struct {
	config  Config
	secrets *scrub.Secrets
	log     func() *slog.Logger

	logRate  *rate.Limiter
	flooding rate.Sometimes

	mu        sync.Mutex
	sessions  map[sessionKey]*session
	processes int // running, starting or ending
	failures  int
	notBefore time.Time
	closed    bool
	running   sync.WaitGroup // the processes
	requests  sync.WaitGroup // those that a retired server waits for
}

// New starts nothing yet. It keeps the secrets out of the log, which log returns as it is now.
func New(c Config, secrets []string, log func() *slog.Logger) (*Server, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	if info, err := os.Stat(cmp.Or(c.Dir, ".")); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("stdio: there is no directory %s", c.Dir)
	}
	program := c.Command[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program, _ = filepath.Abs(filepath.Join(c.Dir, program)) // as exec will find it
	}
	if _, err := exec.LookPath(program); err != nil {
		return nil, fmt.Errorf("stdio: %w", err)
	}
	c.MaxProcesses, c.IdleTimeout = cmp.Or(c.MaxProcesses, defaultMaxProcesses), cmp.Or(c.IdleTimeout, text.Duration(defaultIdleTimeout))
	return &Server{
		config: c, secrets: scrub.New(secrets...), log: log, sessions: map[sessionKey]*session{},
		logRate: rate.NewLimiter(linesPerSecond, linesAtOnce), flooding: rate.Sometimes{Interval: time.Minute},
	}, nil
}

// says returns what logs the lines of a stream. A server that floods it must not fill the disk that the store is on.
func (s *Server) says(stream string) func(string) {
	return func(line string) {
		if !s.logRate.Allow() {
			s.flooding.Do(func() { s.log().Warn("the stdio server says too much, so some lines are not logged") })
			return
		}
		s.log().Info("the stdio server says", "stream", stream, "line", text.Line(text.Clip(maxLogLine, s.secrets.Text(line))))
	}
}

// spawn starts a process for a session.
func (s *Server) spawn(ctx context.Context, owner *session) (*conn, error) {
	if err := s.reserve(ctx); err != nil {
		return nil, err
	}
	p, err := start(&s.config, s.says("stderr"))
	if err != nil {
		s.vacate(true)
		return nil, err
	}
	c := &conn{process: p, session: owner, gone: make(chan struct{}), byID: map[string]*exchange{}, byToken: map[string]*exchange{}}
	s.mu.Lock()
	owner.conn = c
	if s.closed || owner.ended {
		s.dismiss(owner)
	}
	s.mu.Unlock()

	go func(began time.Time) {
		readErr := c.read(s.says("stdout"))
		s.mu.Lock()
		unasked := owner.conn == c
		if unasked {
			owner.conn = nil
		}
		s.mu.Unlock()
		p.stop()
		if unasked {
			s.log().Warn("the stdio server has ended, and will be started again when it is needed", "status", errors.Join(readErr, p.status))
		}
		s.vacate(unasked && time.Since(began) < steady)
	}(time.Now())
	return c, nil
}

// reserve takes a place for a process. If there is none, it ends the one that has been idle for longest.
func (s *Server) reserve(ctx context.Context) error {
	for evicted := false; ; {
		s.mu.Lock()
		pause, err := time.Until(s.notBefore), error(nil)
		switch {
		case s.closed:
			err = errClosed
		case pause > longestPauseToSitOut:
			err = fmt.Errorf("the server keeps failing, and will not be started for %s", pause.Round(time.Second))
		case pause > 0:
		case s.processes < s.config.MaxProcesses:
			s.processes++
			s.running.Add(1)
			s.mu.Unlock()
			return nil
		case evicted && s.processes > s.attached(): // one is still ending
		case s.evict():
			evicted = true
		case s.processes == s.attached():
			err = fmt.Errorf("all %d of the server's processes are busy: raise max_processes", s.processes)
		}
		s.mu.Unlock()
		if err != nil {
			return err
		}
		select {
		case <-time.After(max(pause, 10*time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Server) vacate(failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes--
	s.running.Done()
	if !failed {
		s.failures = 0
		return
	}
	s.notBefore = time.Now().Add(min(firstPause<<min(s.failures, 16), maxPause))
	s.failures++
}

// attached counts the processes that sessions have. The caller holds the lock.
func (s *Server) attached() (n int) {
	for _, session := range s.sessions {
		if session.conn != nil {
			n++
		}
	}
	return n
}

// evict reports whether there was an idle process to end. The caller holds the lock.
func (s *Server) evict() bool {
	idlest := s.idlest(func(c *session) bool { return c.conn != nil })
	if idlest != nil {
		s.dismiss(idlest)
	}
	return idlest != nil
}

func (s *Server) idlest(among func(*session) bool) (found *session) {
	for _, c := range s.sessions {
		if c.busy == 0 && among(c) && (found == nil || c.used.Before(found.used)) {
			found = c
		}
	}
	return found
}

// dismiss begins to end a session's process. The caller holds the lock.
func (*Server) dismiss(c *session) {
	if c.conn != nil {
		go c.conn.stop()
		c.conn = nil
	}
}

// Retire refuses new requests, gives those that are running that long, and closes the server.
func (s *Server) Retire(grace time.Duration) {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	idle := make(chan struct{})
	go func() {
		s.requests.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(grace):
	}
	s.Close()
}

// Close returns once every process has ended.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	for _, c := range s.sessions {
		s.end(c)
	}
	s.mu.Unlock()
	s.running.Wait()
}
