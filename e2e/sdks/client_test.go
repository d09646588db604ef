package sdks_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// An outcome is what an agent's code gets from a client: a value in JSON, or an error as it is printed.
type outcome struct{ Value, Error string }

func (o outcome) succeeds(t *testing.T) {
	t.Helper()
	if o.Error != "" {
		t.Fatalf("the client failed: %s", o.Error)
	}
}

func (o outcome) is(t *testing.T, value string) {
	t.Helper()
	o.succeeds(t)
	if o.Value != value {
		t.Fatalf("the client returned %.500s, want %.500s", o.Value, value)
	}
}

func (o outcome) has(t *testing.T, texts ...string) {
	t.Helper()
	o.succeeds(t)
	for _, text := range texts {
		if !strings.Contains(o.Value, text) {
			t.Fatalf("the client's value lacks %q: %s", text, o.Value)
		}
	}
}

func (o outcome) fails(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.Error, text) {
			t.Fatalf("the client's error lacks %q: %+v", text, o)
		}
	}
}

// A client evaluates one line of an agent's code, in which "client" is the recipe's.
type client func(code string) outcome

func (c client) doing(code string) func() outcome { return func() outcome { return c(code) } }

func (w *world) python(t *testing.T, token string) client {
	t.Helper()
	return w.drive(t, pythonCommand(t, w.code(t, "python")), token)
}

func (w *world) node(t *testing.T, token string) client {
	t.Helper()
	return w.drive(t, nodeCommand(t, w.code(t, "js")), token)
}

func pythonCommand(t *testing.T, setup string) *exec.Cmd {
	t.Helper()
	testkit.Need(t, "gql-cli") // it is installed with the clients
	return exec.Command(filepath.Join(testkit.Cache(), "sdks", "python", "bin", "python"), "testdata/client.py", setup)
}

func nodeCommand(t *testing.T, setup string) *exec.Cmd {
	t.Helper()
	testkit.Need(t, "gql-cli")
	loop, err := os.ReadFile("testdata/client.mjs")
	testkit.Must(t, err)
	cmd := exec.Command(testkit.Need(t, "node"), "--experimental-strip-types", "--input-type=module", "--eval", setup+string(loop))
	cmd.Dir = filepath.Join(testkit.Cache(), "sdks", "node")
	return cmd
}

func (w *world) drive(t *testing.T, cmd *exec.Cmd, token string) client {
	t.Helper()
	in, err := cmd.StdinPipe()
	testkit.Must(t, err)
	out, stdout, err := os.Pipe()
	testkit.Must(t, err)
	cmd.Stdout, cmd.Env = stdout, w.clientEnv(token)
	process := testkit.Spawn(t, cmd)
	stdout.Close()
	t.Cleanup(func() { in.Close(); out.Close() })

	lines := bufio.NewReader(out)
	return func(code string) (o outcome) {
		t.Helper()
		fmt.Fprintln(in, code)
		testkit.Must(t, out.SetReadDeadline(time.Now().Add(testkit.Patience)))
		line, err := lines.ReadBytes('\n')
		if err != nil {
			t.Fatalf("no answer to %s: %v\n%s", code, err, process.Output())
		}
		testkit.Must(t, json.Unmarshal(line, &o))
		return o
	}
}
