package caddymodule

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "github.com/caddyserver/caddy/v2/modules/standard"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/store"
)

// embedded is a real Caddy in this process, so that a test can reach its runtime.
type embedded struct {
	*testkit.Gate
	tool *testkit.Tool
}

func embed(t *testing.T, options string) embedded {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	e := embedded{testkit.New(t, testkit.Config{}), testkit.NewTool(t, nil)}
	e.load(t, options, "")
	t.Cleanup(func() { _ = Runner{}.Stop() })
	return e
}

func (e embedded) load(t *testing.T, options, people string) {
	t.Helper()
	e.Configure(t, testkit.Config{
		Global: "log {\noutput discard\n}\nstorage file_system {{.Dir}}/caddy", People: people,
		Site: "countersign tools {\n" + options + "\nreverse_proxy " + e.tool.Addr + " {\nheader_up X-Key secret\n}\n}",
	})
	config, err := os.ReadFile(filepath.Join(e.Dir, "Caddyfile"))
	if err == nil {
		config, err = Runner{}.Adapt("Caddyfile", config)
	}
	if err == nil {
		err = Runner{}.Start(config)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (embedded) shared() (s *shared) {
	pool.Range(func(_, value any) bool { s = value.(*shared); return false })
	return s
}

// run runs a stored call, and returns the code of its refusal, if any.
func (e embedded) run(t *testing.T, ref string) string {
	c, err := e.shared().Store.Call(ref)
	if err != nil {
		t.Error(err)
		return ""
	}
	if p := e.shared().Run(t.Context(), c); p != nil {
		return p.Code
	}
	return ""
}

func (e embedded) wantRun(t *testing.T, ref, code string) {
	t.Helper()
	if got := e.run(t, ref); got != code {
		t.Fatalf("the run was answered %q, want %q", got, code)
	}
}

func TestAStoredCallRunsOnceWithTheApprovedBytes(t *testing.T) {
	e := embed(t, "bind_header X-Account")
	r := testkit.Request{Method: "PUT", Path: "/a%2Bb?x=%41&x=2", CallID: "c1", Body: `{"amount": 25}`}.With("X-Account", "7")
	ref := e.Send(t, r).Want(t, 428, "pending").Ref
	e.wantRun(t, ref, "pending")
	const edited = `{ "amount":20.0 }`
	e.Decide(t, "dana", ref, api.Decision{Decision: api.Approve, Body: []byte(edited)})

	s, operator := e.shared().Store, approval.Person{Name: "ops"}
	if err := s.Freeze(store.Scope{}, operator, ""); err != nil {
		t.Fatal(err)
	}
	e.wantRun(t, ref, "frozen")
	if err := s.Unfreeze(store.Scope{}, operator, ""); err != nil {
		t.Fatal(err)
	}
	e.tool.Down()
	e.wantRun(t, ref, "not_sent")
	e.tool.Up(t)
	e.tool.Want(t, "")

	var racers sync.WaitGroup
	for range 8 {
		racers.Go(func() { e.run(t, ref) })
	}
	racers.Wait()
	e.wantRun(t, ref, "already_executed")
	e.Send(t, r).Want(t, 409, "already_executed")
	got := e.tool.Want(t, "", edited)[0]
	if h := got.Header; got.Method != r.Method || got.URI != r.Path || h.Get("X-Account") != "7" || h.Get("X-Key") != "secret" || h.Get("Countersign-Ref") != ref {
		t.Errorf("the tool got %+v", got)
	}
	if checks := e.Check(t); checks["bytes_identical"] != "PASS" || checks["result_correlated"] != "PASS" {
		t.Errorf("the checks are %v", checks)
	}
}

func TestAStoredMCPCallKeepsItsBoundParts(t *testing.T) {
	e := embed(t, "mcp\nbind_meta tenant")
	const params = `"params":{"name":"write","task":{ },"_meta":{"tenant":"\u0061"},"arguments":{"b": 1.0}}}`
	r := testkit.Request{Path: "/mcp", Body: `{"jsonrpc":"2.0","id":"x","method":"tools/call",` + params}.With("Prefer", "wait=0")
	ref := e.Send(t, r).Want(t, 200, "pending").Ref
	e.Approve(t, "dana", ref)
	e.wantRun(t, ref, "")
	e.tool.Want(t, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call",`+params)
}

func TestAStoredCallIsRefusedWhereItsAgentsRetryWouldDiffer(t *testing.T) {
	for name, c := range map[string]struct {
		options, people, code string
		approved              bool
	}{
		"shadow mode does not send it unapproved": {options: "mode shadow", code: "pending"},
		"a new rule denies it":                    {options: "tool pay POST /pay {\ndeny\n}", code: "denied", approved: true},
		"it has become read-only":                 {options: "tool pay POST /pay {\nread_only\n}", code: "not_sent", approved: true},
		"its agent is gone":                       {people: strings.Replace(testkit.StockPeople, "agent bot ", "agent other ", 1), code: "unauthenticated", approved: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := embed(t, "")
			ref := e.Send(t, testkit.Request{Path: "/pay", Body: `{}`}).Want(t, 428, "pending").Ref
			if c.approved {
				e.Approve(t, "dana", ref)
			}
			e.load(t, c.options, c.people)
			e.wantRun(t, ref, c.code)
			e.tool.Want(t, "")
		})
	}

	t.Run("it is bound to the agent's credential", func(t *testing.T) {
		e := embed(t, "bind_header Cookie")
		e.wantRun(t, e.Approved(t, testkit.Request{Path: "/pay"}.With("Cookie", "session=1")), "not_sent")
		e.tool.Want(t, "")
	})
}
