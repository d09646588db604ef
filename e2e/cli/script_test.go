// Package cli_test runs the commands as a user would.
package cli_test

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// TestScripts runs testdata/*.txtar, with these commands besides testscript's own:
//
//	gate                        start a gate and its tool, and sign in as dana
//	as NAME                     sign in as another
//	send ID FILE STATUS [TYPE]  send FILE as the agent, to $SEND_TO if that is set; sets $REF and $BINDING
//	await REF STATE             wait until the call is in that state
//	received [FILE...]          the tool has received exactly these bodies
//	exits STATUS ARG...         run countersign, which must end with that status
//	write FILE TEXT             write TEXT, which may have Go's escapes
func TestScripts(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	if err := os.Symlink(testkit.Binary(t), filepath.Join(bin, "countersign")); err != nil {
		t.Fatal(err)
	}
	command := func(run func(*script, *testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
		return func(ts *testscript.TestScript, negated bool, args []string) {
			if negated {
				ts.Fatalf("this command can't be negated")
			}
			run(ts.Value(scriptKey{}).(*script), ts, args)
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin)
			env.Setenv("HOME", env.WorkDir)
			env.Values[scriptKey{}] = &script{t: env.T().(testing.TB)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"gate": command((*script).start), "as": command((*script).as), "send": command((*script).send),
			"received": command((*script).received), "exits": command((*script).exits), "write": command((*script).write),
			"await": command((*script).await),
		},
	})
}

type scriptKey struct{}

type script struct {
	t    testing.TB
	gate *testkit.Gate
	tool *testkit.Tool
}

func (s *script) start(ts *testscript.TestScript, _ []string) {
	s.tool = testkit.NewTool(s.t, nil)
	s.gate = testkit.Start(s.t, testkit.Config{Site: `countersign payments {
		tool refund POST /refunds {
			ask "has(args.large)" {
				approvals 2
				from finance
			}
		}
		tool runs POST /runs {
			on_approval run
			ask {
				approvals 2
			}
		}
		reverse_proxy ` + s.tool.Addr + `
	}`})
	ts.Setenv("COUNTERSIGN_URL", s.gate.ConsoleURL)
	ts.Setenv("GATE_URL", s.gate.URL)
	ts.Setenv("TOOL_URL", s.tool.URL)
	s.as(ts, []string{"dana"})
}

func (*script) as(ts *testscript.TestScript, args []string) {
	ts.Setenv("COUNTERSIGN_TOKEN", testkit.Token(args[0]))
}

func (s *script) send(ts *testscript.TestScript, args []string) {
	r := testkit.Request{Path: "/refunds", CallID: args[0], Body: ts.ReadFile(args[1])}
	if len(args) > 3 {
		r.Path, r.Header = "/files", map[string]string{"Content-Type": args[3]}
	}
	r.Path = cmp.Or(ts.Getenv("SEND_TO"), r.Path)
	reply := s.gate.Send(s.t, r)
	if reply.Status != args[2] {
		ts.Fatalf("the gate answered %s: %s", reply.Status, reply.Body)
	}
	ts.Setenv("REF", reply.Ref)
	ts.Setenv("BINDING", s.gate.Call(s.t, "audit", reply.Ref).Binding)
}

func (s *script) await(_ *testscript.TestScript, args []string) {
	s.gate.AwaitState(s.t, args[0], args[1])
}

func (s *script) received(ts *testscript.TestScript, files []string) {
	var bodies []string
	for _, file := range files {
		bodies = append(bodies, ts.ReadFile(file))
	}
	s.tool.Want(s.t, "", bodies...)
}

func (*script) exits(ts *testscript.TestScript, args []string) {
	err := ts.Exec("countersign", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

func (*script) write(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
