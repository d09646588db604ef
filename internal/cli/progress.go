package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// progress is a reader that draws how far it has got, if it has a terminal to
// draw on and the reading takes long enough to matter.
type progress struct {
	r           io.Reader
	terminal    io.Writer // nil draws nothing
	label       string
	done, total int64 // total is zero for a stream
	next        time.Time
	width       int // of what is on the screen
}

const progressInterval = 150 * time.Millisecond

func newProgress(stderr io.Writer, label string, r io.Reader) *progress {
	p := &progress{r: r, label: label, next: time.Now().Add(progressInterval)}
	if isTerminal(stderr) {
		p.terminal = stderr
	}
	if f, ok := r.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			p.total = info.Size()
		}
	}
	return p
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.r.Read(b)
	p.done += int64(n)
	if now := time.Now(); p.terminal != nil && now.After(p.next) {
		p.next = now.Add(progressInterval)
		line := p.line()
		p.width = max(p.width, len(line))
		fmt.Fprintf(p.terminal, "\r%-*s", p.width, line)
	}
	return n, err
}

func (p *progress) line() string {
	const cells = 30
	if p.total == 0 {
		return fmt.Sprintf("%s %d MB", p.label, p.done/1e6)
	}
	done := min(p.done, p.total)
	return fmt.Sprintf("%s [%-*s] %3d%% of %d MB", p.label, cells, strings.Repeat("=", int(cells*done/p.total)), 100*done/p.total, p.total/1e6)
}

func (p *progress) clear() {
	if p.width > 0 {
		fmt.Fprintf(p.terminal, "\r%*s\r", p.width, "")
	}
}
