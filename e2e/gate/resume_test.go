package gate_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const calls = "/.countersign/calls/"

func resumeOf(ref string) testkit.Request { return testkit.Request{Path: calls + ref + "/resume"} }

func withdrawalOf(ref string) testkit.Request {
	return testkit.Request{Method: http.MethodDelete, Path: calls + ref}
}

func (g rig) status(t *testing.T, ref string) (s api.Status) {
	t.Helper()
	reply := g.Send(t, testkit.Request{Method: http.MethodGet, Path: calls + ref}).Want(t, 200, "status")
	testkit.Must(t, json.Unmarshal([]byte(reply.Body), &s))
	return s
}

func (g rig) edit(t *testing.T, ref, body string) {
	t.Helper()
	g.Decide(t, "dana", ref, api.Decision{Decision: api.Approve, Body: []byte(body)})
}

func (g rig) started(t *testing.T, ref string) (last evidence.Event) {
	t.Helper()
	for _, e := range g.Events(t, ref) {
		if e.Type == evidence.Started {
			last = e
		}
	}
	return last
}

func TestAResumeRunsTheStoredBytesOnce(t *testing.T) {
	g := start(t, setup{gate: "resume\nbind_header X-Account\npass_header X-Trace", proxy: "header_up X-Key s3cret-of-the-tool"})
	r := with(testkit.Request{Method: "PUT", Path: "/a%2Bb?x=%41&x=2", Body: `{"amount": 25}`}, "X-Account", "7", "X-Trace", "first")
	pending := g.Send(t, r).Want(t, 428, "pending")
	ref := pending.Ref
	wantEqual(t, "resume_url", pending.Problem.ResumeURL, g.URL+calls+ref+"/resume")
	g.Send(t, resumeOf(ref)).Want(t, 428, "pending")
	wantEqual(t, "the state", g.status(t, ref).State, "pending")
	g.Approve(t, "dana", ref)
	wantEqual(t, "the state", g.status(t, ref).State, "approved")
	g.tool.Want(t, "")

	g.Restart(t)
	var replies []<-chan testkit.Reply
	for range 20 {
		replies = append(replies, g.Go(t, with(resumeOf(ref), "X-Account", "8", "X-Trace", "live", "Content-Type", "text/plain")))
	}
	counts := map[string]int{}
	for _, reply := range replies {
		counts[(<-reply).Status]++
	}
	if counts["executed"] != 1 || counts["in_progress"]+counts["already_executed"] != 19 {
		t.Errorf("the resumes were answered %v", counts)
	}
	got := g.tool.Want(t, "", r.Body)[0]
	h := got.Header
	wantEqual(t, "what the tool got", fmt.Sprint(got.Method, got.URI, h["X-Account"], h["X-Trace"], h["X-Key"], h["Content-Type"], h["Countersign-Ref"]),
		"PUT/a%2Bb?x=%41&x=2[7] [live] [s3cret-of-the-tool] [application/json] ["+ref+"]")
	wantEqual(t, "the tool's status", g.status(t, ref).ToolStatus, 200)
	wantEqual(t, "via", g.started(t, ref).Via, evidence.ViaResume)
	wantEqual(t, "bytes_identical", g.Check(t)["bytes_identical"], "PASS")
	wantContains(t, "the export", g.Export(t), `"countersign-evidence/1"`)
}

func TestAHeldResumeRunsTheEditThatComesMeanwhile(t *testing.T) {
	g := start(t, setup{gate: "resume\nreplay_results 1h"})
	r := newCall(t)
	ref := g.Send(t, r).Want(t, 428, "pending").Ref
	reply := g.Go(t, held(resumeOf(ref)))
	g.awaitWaiting(t, r)
	const edited = `{"order":"caf\u00e9", "amount":20.0}`
	g.edit(t, ref, edited)

	for _, got := range []testkit.Reply{(<-reply).Want(t, 200, "executed"), g.Send(t, resumeOf(ref)).Want(t, 200, "replayed")} {
		wantEqual(t, "Countersign-Edited", got.Header.Get("Countersign-Edited"), digest(edited))
		wantEqual(t, "Countersign-Approved-Body", got.Header.Get("Countersign-Approved-Body"), ":"+base64.StdEncoding.EncodeToString([]byte(edited))+":")
	}
	wantEqual(t, "the bytes that ran", string(g.status(t, ref).ApprovedBody), edited)
	g.Send(t, r).Want(t, 409, "already_executed")
	g.tool.Want(t, "", edited)
	g.Check(t)
}

func TestAnEditTooLongForAHeaderIsInTheStatus(t *testing.T) {
	g := start(t, setup{gate: "resume"})
	r := newCall(t)
	ref := g.Send(t, r).Want(t, 428, "pending").Ref
	edited := `{"content":"` + strings.Repeat("é", 5000) + `"}`
	g.edit(t, ref, edited)
	wantContains(t, "the detail", g.Send(t, r).Want(t, 409, "modified").Problem.Detail, "resume_url")
	reply := g.Send(t, resumeOf(ref)).Want(t, 200, "executed")
	wantEqual(t, "the labels", reply.Header.Get("Countersign-Edited")+reply.Header.Get("Countersign-Approved-Body"), digest(edited))
	wantEqual(t, "the bytes that ran", string(g.status(t, ref).ApprovedBody), edited)
	g.tool.Want(t, "", edited)
}

func TestAResumeMeetsEveryCheckThatARetryDoes(t *testing.T) {
	reload := func(s setup) func(*testing.T, rig, string) {
		return func(t *testing.T, g rig, _ string) { g.Reload(t, s.config(g.tool)) }
	}
	for name, c := range map[string]struct {
		gate   string
		change func(t *testing.T, g rig, ref string)
		status string
	}{
		"revoked": {status: "revoked", change: func(t *testing.T, g rig, ref string) {
			_, err := g.Console("erin").Revoke(t.Context(), ref, api.Revocation{})
			testkit.Must(t, err)
		}},
		"frozen":          {status: "frozen", change: func(t *testing.T, g rig, _ string) { g.Run(t, "ops", "freeze").Want(t, 0) }},
		"expired":         {status: "expired", gate: "approval_ttl 1s", change: func(t *testing.T, g rig, ref string) { g.AwaitState(t, ref, "expired") }},
		"now denied":      {status: "denied", change: reload(setup{gate: "resume\ntool pay POST /pay {\ndeny\n}"})},
		"now needs two":   {status: "pending", change: reload(setup{gate: "resume\ntool pay POST /pay {\nask {\napprovals 2\n}\n}"})},
		"binds otherwise": {status: "binding_mismatch", gate: "bind_header X-Account", change: reload(setup{gate: "resume"})},
		"not its gate":    {status: "denied", change: reload(setup{gate: "resume\nagents bot2"})},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, setup{gate: "resume\n" + c.gate})
			ref := g.Approved(t, with(testkit.Request{Path: "/pay", Body: refund}, "X-Account", "7"))
			c.change(t, g, ref)
			wantEqual(t, "the answer", g.Send(t, resumeOf(ref)).Status, c.status)
			g.tool.Want(t, "")
		})
	}
}

func TestShadowModeResumesNothingUnapproved(t *testing.T) {
	g := start(t, setup{gate: "resume"})
	ref := g.Send(t, newCall(t)).Want(t, 428, "pending").Ref
	g.Reload(t, setup{gate: "resume\nmode shadow"}.config(g.tool))
	g.Send(t, resumeOf(ref)).Want(t, 428, "pending")
	g.tool.Want(t, "")
}

func TestOnlyACallsOwnAgentAndGateKnowOfIt(t *testing.T) {
	t.Parallel()
	tool, s := testkit.NewTool(t, nil), setup{gate: "resume"}
	g := rig{testkit.Start(t, testkit.Config{Site: "handle /other/* {\n" + s.block("other", tool.Addr) + "\n}\nhandle {\n" + s.block("payments", tool.Addr) + "\n}"}), tool}
	ref := g.Approved(t, newCall(t))
	for _, r := range []testkit.Request{resumeOf(ref), withdrawalOf(ref), {Method: http.MethodGet, Path: calls + ref}} {
		unknown := r
		unknown.Path = strings.Replace(r.Path, ref, "0000000000000", 1)
		none := g.Send(t, unknown).Want(t, 404, "not_found")

		stranger, elsewhere, nobody := r, r, r
		stranger.Agent, elsewhere.Path, nobody.Agent = "bot2", "/other"+r.Path, "-"
		wantEqual(t, "what another agent is told", g.Send(t, stranger).Want(t, 404, "not_found").Body, none.Body)
		wantEqual(t, "what another gate says", g.Send(t, elsewhere).Want(t, 404, "not_found").Body, none.Body)
		g.Send(t, nobody).Want(t, 401, "unauthenticated")
	}
	g.Send(t, withBody(resumeOf(ref), `{"amount":1}`)).Want(t, 400, "bad_request")
	g.Send(t, testkit.Request{Method: http.MethodGet, Path: calls + ref + "/resume"}).Want(t, 400, "bad_request")
	g.AwaitState(t, ref, "approved")
	tool.Want(t, "")
}

func TestAMountedGateGivesAResumeURLThatLeadsToIt(t *testing.T) {
	for _, mount := range []string{"handle_path /pay/*", "handle /pay/*", "route /pay/*"} {
		t.Run(mount, func(t *testing.T) {
			t.Parallel()
			tool := testkit.NewTool(t, nil)
			g := testkit.Start(t, testkit.Config{Site: mount + " {\n" + setup{gate: "resume"}.block("payments", tool.Addr) + "\n}"})
			pending := g.Send(t, testkit.Request{Path: "/pay/refunds?x=1", Body: refund}).Want(t, 428, "pending")
			again := g.Send(t, testkit.Request{Path: pending.Problem.ResumeURL}).Want(t, 428, "pending")
			wantEqual(t, "the second resume_url", again.Problem.ResumeURL, pending.Problem.ResumeURL)
			g.Approve(t, "dana", pending.Ref)
			g.Send(t, testkit.Request{Path: pending.Problem.ResumeURL}).Want(t, 200, "executed")
			want := "/pay/refunds?x=1"
			if strings.HasPrefix(mount, "handle_path") {
				want = "/refunds?x=1"
			}
			wantEqual(t, "the tool's URL", tool.Want(t, "", refund)[0].URI, want)
		})
	}
}

func TestAResumeNeedsTheCredentialThatWasBound(t *testing.T) {
	g := start(t, setup{gate: "resume\nbind_header Cookie\nreplay_results 1h"})
	ref := g.Approved(t, with(newCall(t), "Cookie", "session=1"))
	g.Send(t, resumeOf(ref)).Want(t, 409, "binding_mismatch")
	g.Send(t, with(resumeOf(ref), "Cookie", "session=2")).Want(t, 409, "binding_mismatch")
	g.tool.Want(t, "")
	g.Send(t, with(resumeOf(ref), "Cookie", "session=1")).Want(t, 200, "executed")
	wantEqual(t, "the cookie", g.tool.Want(t, "", refund)[0].Header.Get("Cookie"), "session=1")
	// The reply was made for that cookie, which the gate can no longer compare.
	g.Send(t, with(resumeOf(ref), "Cookie", "session=2")).Want(t, 409, "already_executed")
}

func TestAnAgentWithdrawsItsCall(t *testing.T) {
	g := start(t, setup{gate: "resume"})
	r := newCall(t)
	ref, waiting := g.hold(t, r)
	g.Send(t, withdrawalOf(ref)).Want(t, 200, "status")
	(<-waiting).Want(t, 403, "revoked")
	g.Send(t, withdrawalOf(ref)).Want(t, 200, "status")
	wantEqual(t, "the reason", g.status(t, ref).Reason, "withdrawn by its agent")

	r.CallID = "approved"
	ref = g.Approved(t, r)
	g.Send(t, withdrawalOf(ref)).Want(t, 200, "status")
	g.Send(t, resumeOf(ref)).Want(t, 403, "revoked")
	g.tool.Want(t, "")

	r.CallID = "ran"
	ref = g.Approved(t, r)
	g.Send(t, r).Want(t, 200, "executed")
	wantContains(t, "the detail", g.Send(t, withdrawalOf(ref)).Want(t, 409, "already_executed").Problem.Detail, "too late")
	g.Check(t)
}

func TestWithoutResumeItsPathIsTheTools(t *testing.T) {
	g := start(t, setup{})
	pending := g.Send(t, newCall(t)).Want(t, 428, "pending")
	wantEqual(t, "resume_url", pending.Problem.ResumeURL, "")
	g.Approve(t, "dana", pending.Ref)
	if other := g.Send(t, resumeOf(pending.Ref)).Want(t, 428, "pending"); other.Ref == pending.Ref {
		t.Error("the request joined the approved call")
	}
	g.tool.Want(t, "")
}

// These are the options that init writes.
func TestAResumeWhereOtherHeadersAreBound(t *testing.T) {
	g := start(t, setup{gate: "resume\nother_headers bind\nreplay_results 1h"})

	t.Run("it waits as it prefers, and adds no header", func(t *testing.T) {
		r := with(newCall(t), "X-Account", "7", "Prefer", "return=minimal")
		ref := g.Send(t, r).Want(t, 428, "pending").Ref
		g.Send(t, testkit.Request{Method: http.MethodHead, Path: calls + ref}).Want(t, 200, "status")
		reply := g.Go(t, with(held(resumeOf(ref)), "X-Account", "8", "X-Other", "1"))
		g.awaitWaiting(t, r)
		g.Approve(t, "dana", ref)
		(<-reply).Want(t, 200, "executed")
		got := g.tool.Want(t, r.Path, refund)[0].Header
		wantEqual(t, "the headers", fmt.Sprint(got["X-Account"], got["Prefer"], got["X-Other"]), "[7] [return=minimal] []")
		g.Send(t, resumeOf(ref)).Want(t, 200, "replayed")
	})

	t.Run("one user's reply is not given to another", func(t *testing.T) {
		r := with(newCall(t), "X-User-Token", "ann")
		ref := g.Approved(t, r)
		g.Send(t, with(resumeOf(ref), "X-User-Token", "ann")).Want(t, 200, "executed")
		g.Restart(t)
		g.Send(t, with(resumeOf(ref), "X-User-Token", "bob")).Want(t, 409, "already_executed")
		g.Send(t, r).Want(t, 200, "replayed")
		g.tool.Want(t, r.Path, refund)
	})
}

func TestAHeldResumeIsNeverTakenForTheCall(t *testing.T) {
	g := start(t, setup{gate: "resume"})
	r := newCall(t)
	ref := g.Send(t, r).Want(t, 428, "pending").Ref
	reply := g.Go(t, held(resumeOf(ref)))
	g.awaitWaiting(t, r)
	g.Reload(t, setup{gate: "mode shadow"}.config(g.tool))
	g.Approve(t, "dana", ref)
	(<-reply).Want(t, 502, "not_sent")
	g.tool.Want(t, "")
	g.Send(t, r).Want(t, 200, "executed")
}

func TestACallWhoseToolHasBecomeReadOnlyIsStillResumedOnce(t *testing.T) {
	g := start(t, setup{gate: "resume"})
	ref := g.Approved(t, testkit.Request{Path: "/pay", Body: refund})
	g.Reload(t, setup{gate: "resume\ntool pay POST /pay {\nread_only\n}"}.config(g.tool))
	g.Send(t, resumeOf(ref)).Want(t, 200, "executed")
	g.Send(t, resumeOf(ref)).Want(t, 409, "already_executed")
	g.tool.Want(t, "", refund)
	g.Check(t)
}
