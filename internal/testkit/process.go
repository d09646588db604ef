package testkit

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// Process is a child that ends with the test, which prints its output if it fails.
type Process struct {
	cmd    *exec.Cmd
	output Buffer
	done   chan struct{}
}

// Spawn starts cmd. It collects cmd's Stdout and Stderr, each unless it is already set.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = time.Second // a grandchild may hold the pipes
	dieWithParent(cmd)
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Process.Wait reports the status
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		const tail = 16 << 10
		if out := p.Output(); t.Failed() && out != "" {
			t.Logf("output of %s:\n%s", strings.Join(cmd.Args, " "), out[max(0, len(out)-tail):])
		}
	})
	return p
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is what the process has printed so far.
func (p *Process) Output() string { return p.output.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Await waits until the output matches a pattern, and returns the match and its groups.
func (p *Process) Await(t testing.TB, pattern string) (match []string) {
	t.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(t, "output that matches "+pattern, func() bool {
		exited := p.Exited()
		match = re.FindStringSubmatch(p.Output())
		return match != nil || exited
	})
	if match == nil {
		t.Fatalf("the process ended with no output that matches %s:\n%s", pattern, p.Output())
	}
	return match
}

// Wait waits for the process to end, and returns its exit status.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	Eventually(t, strings.Join(p.cmd.Args, " ")+" to end", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal, and does not wait.
func (p *Process) Signal(s os.Signal) { _ = p.cmd.Process.Signal(s) }

// Stop asks the process to end, and fails the test unless it ends well.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	p.Signal(os.Interrupt)
	if status := p.Wait(t); status != 0 {
		t.Fatalf("exit status %d after an interrupt", status)
	}
}

// Kill ends the process with SIGKILL, and waits for it.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Run runs cmd to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	status := Spawn(t, cmd).Wait(t)
	return Result{status, stdout.String(), stderr.String()}
}

// Want fails the test unless the command had this exit status and printed each text.
func (r Result) Want(t testing.TB, status int, texts ...string) Result {
	t.Helper()
	output := r.Stdout + r.Stderr
	if r.Status != status {
		t.Fatalf("exit status %d, want %d:\n%s", r.Status, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Fatalf("the output lacks %q:\n%s", text, output)
		}
	}
	return r
}

// Buffer collects output, and may be read while it is written.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
