package stdio

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

const (
	// patience is how long a server has to exit once its input has ended, and again after SIGTERM.
	patience = 2 * time.Second

	maxLogLine = 4 << 10
)

// A process is one run of the server, together with all that it starts.
type process struct {
	cmd    *exec.Cmd
	stdin  *os.File
	stdout *os.File

	writing chan struct{} // held while a message is written
	exited  chan struct{}
	status  error // once it has exited
	stop    func()
}

// start gives each line of the process's standard error to logLine.
func start(c *Config, logLine func(string)) (_ *process, err error) {
	cmd := exec.Command(c.Command[0], c.Command[1:]...) //nolint:gosec // it is the operator's own command
	cmd.Dir, cmd.Env = c.Dir, []string{}                // nil would be the gate's environment
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	ownGroup(cmd)

	// With exec's own pipes, Wait would drop a last reply that has not been read.
	var ours, theirs [3]*os.File
	defer func() {
		for i := range theirs {
			_ = theirs[i].Close()
			if err != nil {
				_ = ours[i].Close()
			}
		}
	}()
	var errs [3]error
	theirs[0], ours[0], errs[0] = os.Pipe()
	ours[1], theirs[1], errs[1] = os.Pipe()
	ours[2], theirs[2], errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	p := &process{cmd: cmd, stdin: ours[0], stdout: ours[1], writing: make(chan struct{}, 1), exited: make(chan struct{})}
	p.stop = sync.OnceFunc(p.end)
	go logLines(ours[2], logLine)
	go func() {
		p.status = cmd.Wait()
		_ = p.stdin.Close()
		killGroup(cmd.Process, true)
		// A child that left the group may hold the pipes open.
		deadline := time.Now().Add(patience)
		_, _ = p.stdout.SetReadDeadline(deadline), ours[2].SetReadDeadline(deadline)
		close(p.exited)
	}()
	return p, nil
}

// logLines logs only the start of a long line, since a later part could begin within a secret.
func logLines(stderr io.ReadCloser, log func(string)) {
	defer stderr.Close()
	lines := bufio.NewReaderSize(stderr, 2*maxLogLine)
	for continued := false; ; {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if len(line) > 0 && !continued {
			log(string(line))
		}
		continued = more
	}
}

// write sends one line. If it fails, some reports whether the server may have been given any of it.
func (p *process) write(ctx context.Context, line []byte) (some bool, _ error) {
	select {
	case p.writing <- struct{}{}:
		defer func() { <-p.writing }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	// A server that has stopped reading can't be given the rest of a line later, so it is ended.
	defer context.AfterFunc(ctx, func() {
		select {
		case p.writing <- struct{}{}:
			<-p.writing
		case <-time.After(patience):
			p.stop()
		}
	})()
	n, err := p.stdin.Write(line)
	return n > 0, err
}

// end returns once the process has exited.
func (p *process) end() {
	_ = p.stdin.Close()
	for _, force := range []bool{false, true} {
		select {
		case <-p.exited:
			return
		case <-time.After(patience):
			killGroup(p.cmd.Process, force)
		}
	}
	<-p.exited
}
