// Package ops_test looks after a store as an operator would, through the real binary.
package ops_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

func TestMain(m *testing.M) {
	defer pgtest.CloseShared()
	m.Run()
}

// payments has a tool that a rule allows, one that is read-only and, at any
// other path, one that needs a person. An empty dsn is bbolt.
func payments(tool *testkit.Tool, dsn, more string) testkit.Config {
	c := testkit.Config{Site: `
		countersign payments {
			` + more + `
			tool small POST /small {
				allow
			}
			tool order GET /order {
				read_only
			}
			reverse_proxy ` + tool.Addr + `
		}`}
	if dsn != "" {
		c.App, c.Env = "postgres {env.DATABASE_URL}", []string{"DATABASE_URL=" + dsn}
	}
	return c
}

// call has its ID as its body, so that the tool's ledger names it.
func call(path, id string) testkit.Request {
	return testkit.Request{Path: path, CallID: id, Body: body(id)}
}

func body(id string) string { return fmt.Sprintf("%q", id) }

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, content string, path ...string) {
	t.Helper()
	name := filepath.Join(path...)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, r testkit.Result) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Want(t, 0).Stdout), &v); err != nil {
		t.Fatalf("%v: %s", err, r.Stdout)
	}
	return v
}

// withKeys prepares a gate that has only the two secret keys of another.
func withKeys(t *testing.T, of *testkit.Gate, c testkit.Config) *testkit.Gate {
	t.Helper()
	g := testkit.New(t, c)
	for _, name := range []string{"log.key", "arguments.key"} {
		write(t, read(t, of.DataDir, name), g.DataDir, name)
	}
	return g
}

func join(t *testing.T, first *testkit.Gate, c testkit.Config) *testkit.Gate {
	t.Helper()
	g := withKeys(t, first, c)
	g.Start(t)
	return g
}

// wontStart asserts that the gate exits, and what it says.
func wontStart(t *testing.T, g *testkit.Gate, words ...string) {
	t.Helper()
	p := testkit.Spawn(t, g.Command(t, "", "run"))
	testkit.Result{Status: p.Wait(t), Stderr: p.Output()}.Want(t, 1, words...)
}
