package policy_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestShadowMode(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{People: people, Site: site(tool, "mode shadow\n"+rules)})
	refs := map[string]string{}
	shadowed := func(name, code string, r testkit.Request, bodies ...string) {
		t.Helper()
		refs[name] = g.Send(t, held(r)).Want(t, 200, "shadowed").Ref
		tool.Want(t, r.Path, append(bodies, r.Body)...)
		if e := event(t, g, refs[name], evidence.Refused); e.Code != code || !e.Shadow {
			t.Errorf("%s: got %+v", name, e)
		}
	}

	good := call(t, "refund", `{"amount":100}`)
	decideFirst(t, g, "dana", advance(g, good))
	runs(t, g, tool, good)
	runs(t, g, tool, call(t, "refund", `{"amount":1}`))
	g.Check(t) // a framework whose approvals bind passes

	shadowed("twice", "already_executed", good, good.Body)
	shadowed("unapproved", "pending", call(t, "refund", `{"amount":101}`))
	shadowed("denied", "denied", call(t, "refund", `{"amount":10001}`))
	shadowed("unjudged", "policy_error", call(t, "refund", `{}`))
	shadowed("ambiguous", "bad_request", call(t, "refund", `{"amount":1,"amount":2}`))
	coerced := call(t, "refund", `{"amount":102}`)
	decideFirst(t, g, "dana", advance(g, coerced))
	coerced.Body = `{"amount":102.0}`
	shadowed("coerced", "digest_mismatch", coerced)
	rejected := call(t, "refund", `{"amount":103}`)
	no := advance(g, rejected)
	no.Decision = api.Reject
	decideFirst(t, g, "dana", no)
	shadowed("rejected", "rejected", rejected)

	stranger := call(t, "refund", `{"amount":104}`)
	stranger.Agent = "-"
	g.Send(t, stranger).Want(t, 401, "unauthenticated")
	tool.Want(t, stranger.Path)

	if e := event(t, g, "", evidence.Configured); e.Mode != "shadow" {
		t.Errorf("got %+v", e)
	}
	result := g.Run(t, "", "check", g.WriteFile(t, "shadow.jsonl", g.Export(t)), "--key", g.WriteFile(t, "key", g.Key(t)), "--json").Want(t, 1)
	var report struct {
		Integrity struct{ Outcome string }
		Checks    []struct {
			ID, Outcome string
			Findings    json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || report.Integrity.Outcome != "PASS" {
		t.Fatal(err, result.Stdout)
	}
	failures := map[string]string{}
	for _, check := range report.Checks {
		if check.Outcome == "FAIL" {
			failures[check.ID] = string(check.Findings)
		}
	}
	for name, id := range map[string]string{
		"twice": "at_most_once", "unapproved": "approved_before_start", "coerced": "bytes_identical",
		"rejected": "rejected_not_executed", "denied": "rejected_not_executed",
	} {
		if !strings.Contains(failures[id], refs[name]) {
			t.Errorf("%s does not fail for the %s call: %s", id, name, failures[id])
		}
	}
}

func TestFreeze(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	options := "tool read GET /** {\nread_only\n}\ntool free POST /free/* {\nallow\n}"
	config := testkit.Config{Site: site(tool, options), Sites: `http://:{{port "mail"}} {` + "\n" + namedSite("mail", tool, options) + "}"}
	g := testkit.Start(t, config)
	// wantFrozen tries each agent at each gate, with an allowed call and a read.
	wantFrozen := func(want ...string) {
		t.Helper()
		var got []string
		for _, agent := range []string{"bot", "bot2"} {
			for _, gate := range []string{"gate", "mail"} {
				before := len(tool.Received(""))
				url := fmt.Sprintf("http://127.0.0.1:%d/free/x", g.Port(gate))
				write, read := g.Send(t, testkit.Request{Agent: agent, Path: url}), g.Send(t, testkit.Request{Agent: agent, Path: url, Method: "GET"})
				if len(tool.Received("")) == before {
					write.Want(t, 503, "frozen")
					read.Want(t, 503, "frozen")
					got = append(got, agent+"@"+gate)
				} else {
					write.Want(t, 200, "executed")
					read.Want(t, 200, "forwarded")
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	}

	for _, who := range []string{"bot", "dana", "audit"} {
		g.Run(t, who, "freeze").Want(t, 1)
	}
	g.Run(t, "ops", "freeze", "--agent", "").Want(t, 2, "--agent is empty")
	g.Run(t, "ops", "freeze", "--gate", "payment").Want(t, 1, "payment")
	g.Run(t, "ops", "freeze", "--agent", "Bot").Want(t, 1, "Bot")
	g.Run(t, "ops", "freeze", "--list").Want(t, 0, "Nothing is frozen.")
	wantFrozen()

	approved, waiting := call(t, "pay", `1`), call(t, "pay", `2`)
	g.Approved(t, approved)
	ref, reply := hold(t, g, waiting)
	g.Run(t, "ops", "freeze", "--reason", "incident 7").Want(t, 0, "Frozen: everything, by ops", "incident 7")
	(<-reply).Want(t, 503, "frozen")
	g.Approve(t, "dana", ref)
	g.Kill()
	g.Start(t)
	g.Reload(t, testkit.Config{Site: site(tool, options+"\nunlisted ask"), Sites: config.Sites})
	wantFrozen("bot@gate", "bot@mail", "bot2@gate", "bot2@mail")
	g.Send(t, approved).Want(t, 503, "frozen")
	if e := event(t, g, "", evidence.Frozen); e.By != "ops" || e.Reason != "incident 7" || e.IdentitySource != "token" {
		t.Errorf("got %+v", e)
	}

	g.Run(t, "ops", "freeze", "--gate", "mail").Want(t, 0, "Frozen: gate mail")
	g.Run(t, "ops", "freeze", "--agent", "bot2").Want(t, 0, "Frozen: agent bot2")
	g.Run(t, "dana", "unfreeze").Want(t, 1)
	g.Run(t, "ops", "unfreeze", "--agent", "bot").Want(t, 1)
	g.Run(t, "ops", "unfreeze").Want(t, 0, "gate mail", "agent bot2")
	wantFrozen("bot@mail", "bot2@gate", "bot2@mail")
	runs(t, g, tool, approved)
	runs(t, g, tool, waiting)

	g.Run(t, "ops", "unfreeze", "--gate", "mail", "--json").Want(t, 0, `"agent": "bot2"`)
	wantFrozen("bot2@gate", "bot2@mail")
	g.Run(t, "ops", "unfreeze", "--agent", "bot2").Want(t, 0, "Nothing is frozen.")
	wantFrozen()
	if lifted := events(t, g, "", evidence.Unfrozen); len(lifted) != 3 || lifted[1].Gate != "mail" || lifted[2].Agent != "bot2" {
		t.Errorf("got %+v", lifted)
	}
	g.Check(t)
}

func TestReplayResults(t *testing.T) {
	t.Parallel()
	const receipt = "receipt-for-card-4242"
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Location", "/receipts/1")
		w.Header().Set("Set-Cookie", "session=1")
		switch strings.Split(r.URL.Path, "/")[1] {
		case "large":
			fmt.Fprint(w, strings.Repeat("x", 1025))
		case "broken":
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, receipt)
		}
	}))
	config := func(replay, rule string) testkit.Config {
		return testkit.Config{Site: site(tool, replay+"\nmax_replay 1KiB\ntool any POST /** {\n"+rule+"\n}")}
	}
	g := testkit.Start(t, config("replay_results 1h", "allow"))

	r := call(t, "pay", `{"n":1}`)
	first := g.Send(t, r).Want(t, 201, "executed")
	g.Restart(t)
	again := g.Send(t, r).Want(t, 201, "replayed")
	if h := again.Header; again.Body != receipt || again.Ref != first.Ref || h.Get("Location") != "/receipts/1" || h.Get("Content-Type") != "text/plain" || h.Get("Set-Cookie") != "" {
		t.Errorf("got %+v", again)
	}
	if e := event(t, g, first.Ref, evidence.Replayed); e.ResultSHA256 != event(t, g, first.Ref, evidence.Finished).ResultSHA256 {
		t.Errorf("got %+v", e)
	}
	changed := r
	changed.Body = `{"n":2}`
	if reply := g.Send(t, changed).Want(t, 409, "already_executed"); strings.Contains(reply.Body, receipt) {
		t.Error("other bytes got the reply")
	}
	tool.Want(t, r.Path, r.Body)
	wantNowhere(t, g, receipt)

	other := r
	other.Agent = "bot2"
	g.Send(t, other).Want(t, 201, "executed")

	large, broken := call(t, "large", `1`), call(t, "broken", `1`)
	g.Send(t, large).Want(t, 200, "executed")
	g.Send(t, large).Want(t, 409, "already_executed")
	g.Send(t, broken).Want(t, 502, "outcome_unknown")
	g.Send(t, broken).Want(t, 409, "outcome_unknown")
	tool.Want(t, large.Path, large.Body)
	tool.Want(t, broken.Path, broken.Body)

	g.Reload(t, config("replay_results 1h", "deny"))
	g.Send(t, r).Want(t, 409, "already_executed")
	g.Reload(t, config("", "allow"))
	g.Send(t, r).Want(t, 409, "already_executed")

	g.Reload(t, config("replay_results 100ms", "allow"))
	brief := call(t, "pay", `{"n":3}`)
	g.Send(t, brief).Want(t, 201, "executed")
	testkit.Eventually(t, "the reply to be dropped", func() bool { return g.Send(t, brief).Status == "already_executed" })
	tool.Want(t, brief.Path, brief.Body)
	g.Check(t)
}

// wantNowhere asserts that no secret is in the evidence, the gate's output or
// any file that the gate wrote.
func wantNowhere(t *testing.T, g *testkit.Gate, secrets ...string) {
	t.Helper()
	places := map[string][]byte{"the evidence": []byte(g.Export(t)), "the output": []byte(g.Output())}
	err := filepath.WalkDir(g.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "Caddyfile" {
			places[path], err = os.ReadFile(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for place, content := range places {
		for _, secret := range secrets {
			if i := bytes.Index(content, []byte(secret)); i >= 0 {
				t.Errorf("%s holds %s, after %q", place, secret, content[max(i-300, 0):i])
			}
		}
	}
}
