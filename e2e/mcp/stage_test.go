package mcp_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// The test binary is also a stdio server, whose tools misbehave on demand.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "actor" {
		actor(os.Args[2])
		return
	}
	m.Run()
}

// actor adds each line that it is given to dir/ledger, after its process ID.
func actor(dir string) {
	ledger, _ := os.OpenFile(filepath.Join(dir, "ledger"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	fmt.Fprintln(ledger, os.Getpid(), `{"method":"start"}`)
	if _, err := os.Stat(filepath.Join(dir, "broken")); err == nil {
		os.Exit(1)
	}
	fmt.Println("a banner, which no server should print")
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 16<<20)
	answers := make(chan string, 1)
	for lines.Scan() {
		fmt.Fprintln(ledger, os.Getpid(), lines.Text())
		m := gjson.Parse(lines.Text())
		switch id := m.Get("id").Raw; {
		case !m.Get("method").Exists():
			answers <- m.Raw
		case m.Get("method").Str == "initialize":
			fmt.Println(reply(id, `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"actor","version":"1"}}`))
		case id != "":
			go func() {
				for range m.Get("params.arguments.chatter").Int() {
					fmt.Printf(`{"level":30,"id":%s,"msg":"chatter"}`+"\n"+`{"level":30,"method":"GET","msg":"chatter"}`+"\n", id)
				}
				fmt.Println(reply(id, fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, act(dir, m.Get("params"), answers))))
			}()
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "stubborn")); err == nil {
		signal.Ignore(syscall.SIGTERM)
		time.Sleep(testkit.Patience)
	}
}

func act(dir string, params gjson.Result, answers chan string) string {
	switch arguments := params.Get("arguments"); params.Get("name").Str {
	case "pid":
		return fmt.Sprint(os.Getpid())
	case "env":
		fmt.Fprintln(os.Stderr, "my key is \x1b[2J"+os.Getenv("SHOP_TOKEN"))
		return strings.Join(os.Environ(), " ")
	case "die":
		os.Exit(3)
	case "spawn":
		child := exec.Command(arguments.Get("program").Str, "300") // longer than a test would wait for it
		if err := child.Start(); err != nil {
			return err.Error()
		}
		return fmt.Sprint(child.Process.Pid)
	case "ask":
		fmt.Printf(`{"jsonrpc":"2.0","id":"q","method":%s}`+"\n", arguments.Get("method").Raw)
		return <-answers
	case "wait":
		if token := params.Get("_meta.progressToken"); token.Exists() {
			fmt.Printf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1,"message":%s}}`+"\n", token.Raw, arguments.Get("for").Raw)
		}
		for _, err := os.Stat(filepath.Join(dir, "go")); err != nil; _, err = os.Stat(filepath.Join(dir, "go")) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return params.Get("arguments").Raw
}

// stage is a gate that runs the actor.
type stage struct {
	rig
	dir string
}

func (s stage) config(t *testing.T, options, block string) testkit.Config {
	self, err := os.Executable()
	testkit.Must(t, err)
	return testkit.Config{
		Site: fmt.Sprintf("countersign tools {\nmcp\n%s\ntool pid,env,spawn,ask,wait {\nread_only\n}\nstdio %s actor %s {\n%s\n}\n}", options, self, s.dir, block),
		Env:  []string{"SHOP_TOKEN=only-the-server-knows-this", "OTHER=unnamed"},
	}
}

func startStage(t *testing.T, options, block string) stage {
	t.Helper()
	t.Parallel()
	s := stage{dir: t.TempDir()}
	s.Gate = testkit.Start(t, s.config(t, options, block))
	return s
}

func (s stage) touch(t *testing.T, name string) {
	t.Helper()
	testkit.Must(t, os.WriteFile(filepath.Join(s.dir, name), nil, 0o600))
}

// got returns the lines that the server's processes have been given and that hold this text.
func (s stage) got(text string) (lines []string) {
	ledger, _ := os.ReadFile(filepath.Join(s.dir, "ledger"))
	for line := range strings.Lines(string(ledger)) {
		if _, message, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); strings.Contains(message, text) {
			lines = append(lines, message)
		}
	}
	return lines
}

func (s stage) wantGot(t *testing.T, text string, n int) []string {
	t.Helper()
	if got := s.got(text); len(got) != n {
		t.Fatalf("the server got %d lines with %s, want %d: %q", len(got), text, n, got)
	}
	return s.got(text)
}

// open returns what puts a request in a new session.
func (s stage) open(t *testing.T) func(testkit.Request) testkit.Request {
	t.Helper()
	initialize := post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"sampling":{}}}}`)
	id := s.Send(t, initialize).Want(t, 200, "forwarded").Header.Get("Mcp-Session-Id")
	in := func(r testkit.Request) testkit.Request { return with(r, "Mcp-Session-Id", id) }
	s.Send(t, in(post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))).Want(t, 202, "forwarded")
	return in
}

func (s stage) text(t *testing.T, r testkit.Request) string {
	t.Helper()
	return gjson.Get(s.Send(t, r).Want(t, 200, "forwarded").Body, "result.content.0.text").Str
}

func awaitGone(t *testing.T, pid string) {
	t.Helper()
	testkit.Eventually(t, "process "+pid+" to end", func() bool {
		state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
		return len(state) == 0 || strings.Contains(string(state), "Z")
	})
}
