package docs_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// TestTheTutorial types the tutorial into a shell on a terminal, and compares
// what each command prints. Only the ports and the sample ref are replaced.
func TestTheTutorial(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "python3")
	testkit.Need(t, "curl")
	home, toolPort := t.TempDir(), fmt.Sprint(testkit.Port(t))
	ports := strings.NewReplacer("9000", toolPort, "8080", fmt.Sprint(testkit.Port(t)), "8081", fmt.Sprint(testkit.Port(t)))
	sh := startShell(t, home)

	for _, b := range readPage(t, filepath.Join(testkit.Root(), "docs", "tutorial.md")).blocks {
		text := ports.Replace(b.text)
		if b.language == "python" {
			if err := os.WriteFile(filepath.Join(home, "tutorial", "tool.py"), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			continue
		}
		for _, step := range strings.Split("\n"+strings.TrimSuffix(text, "\n"), "\n$ ")[1:] {
			sh.follow(t, step)
			if strings.HasPrefix(step, "python3 ") {
				testkit.Eventually(t, "the tool to listen", func() bool {
					conn, err := net.Dial("tcp", "127.0.0.1:"+toolPort)
					return err == nil && conn.Close() == nil
				})
			}
		}
	}
}

const (
	prompt    = "<prompt>"
	sampleRef = "crvewjb3kjfe2"
	question  = "[y/N] "
)

type shell struct {
	terminal *os.File
	screen   testkit.Buffer
	ref      string // the real one, once it has been printed
}

func startShell(t *testing.T, home string) *shell {
	// Go keeps its caches and settings, so that the install is no cold build.
	goEnv, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE", "GOENV").Output()
	if err != nil {
		t.Fatal(err)
	}
	places := strings.Split(string(goEnv), "\n")
	cmd := exec.Command("bash", "--norc", "--noediting", "+m")
	cmd.Dir = testkit.Root()
	cmd.Env = append(testkit.Environ(home), "HOME="+home, "PS1="+prompt, "PS2=", "TERM=dumb", "HISTFILE=",
		"GOCACHE="+places[0], "GOMODCACHE="+places[1], "GOENV="+places[2])
	sh := new(shell)
	sh.terminal, err = pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 200})
	if err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(&sh.screen, sh.terminal) }()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // with +m, its jobs are in its group
		_ = cmd.Wait()
		sh.terminal.Close()
		if t.Failed() {
			t.Log("the terminal showed:\n", sh.screen.String())
		}
	})
	fmt.Fprintln(sh.terminal, "stty -echo -onlcr; set +m")
	testkit.Eventually(t, "the shell", func() bool { return strings.Count(sh.screen.String(), prompt) == 2 })
	return sh
}

// follow types one command, with its indented lines, and expects the lines after those.
func (sh *shell) follow(t *testing.T, step string) {
	t.Helper()
	if sh.ref != "" {
		step = strings.ReplaceAll(step, sampleRef, sh.ref)
	}
	command := regexp.MustCompile(`^.*(\n  [^│].*)*`).FindString(step)
	want := strings.TrimSpace(strings.Replace(step[len(command):], question+"y\n", question, 1))
	pattern := strings.NewReplacer("\n…\n", "\n.*", "…\n", ".*", "\n…", ".*", "…", ".*", sampleRef, `\b(\w{13})\b`).Replace(regexp.QuoteMeta(want))
	expected := regexp.MustCompile(`(?s)^` + pattern + `$`)

	from := len(sh.screen.String())
	shown := func() string { return sh.screen.String()[from:] }
	printed := func() []string {
		return expected.FindStringSubmatch(strings.TrimSpace(strings.Replace(shown(), prompt, "", 1)))
	}
	fmt.Fprintln(sh.terminal, command)
	if strings.Contains(want, question) {
		testkit.Eventually(t, "the question", func() bool { return strings.HasSuffix(shown(), question) })
		fmt.Fprintln(sh.terminal, "y")
	}
	for strings.Contains(command, "go install") && !strings.Contains(shown(), prompt) {
		time.Sleep(100 * time.Millisecond) // a build may outlast Patience, so only the test's timeout bounds it
	}
	testkit.Eventually(t, command+" to end", func() bool {
		return strings.Contains(shown(), prompt) && (!strings.HasSuffix(command, "&") || printed() != nil)
	})
	switch match := printed(); {
	case match == nil:
		t.Fatalf("$ %s\nprinted:\n%s\nwant:\n%s", command, shown(), want)
	case len(match) > 1:
		sh.ref = match[1]
	}
}
