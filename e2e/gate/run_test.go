package gate_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const runs = "resume\non_approval run\n"

func TestApprovingRunsTheCallAndKeepsItsReply(t *testing.T) {
	g := start(t, setup{gate: runs + "bind_header X-Account\npass_header X-Trace", proxy: "header_up X-Key s3cret-of-the-tool", tool: func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, "made with "+r.Header.Get("X-Key"))
	}})
	for name, id := range map[string]string{"named": "c1", "unnamed": ""} {
		r := with(testkit.Request{Path: "/" + name, CallID: id, Body: refund}, "X-Account", "7", "X-Trace", "first")
		pending := g.Send(t, r).Want(t, 428, "pending")
		wantEqual(t, "runs_on_approval", pending.Problem.RunsOnApproval, true)
		g.Approve(t, "dana", pending.Ref)
		g.AwaitState(t, pending.Ref, "responded")
		h := g.tool.Want(t, r.Path, refund)[0].Header
		wantEqual(t, "the headers", h.Get("X-Account")+h.Get("X-Trace")+h.Get("Countersign-Agent"), "7firstbot")

		g.Restart(t)
		for _, collect := range []testkit.Request{r, resumeOf(pending.Ref)} {
			wantEqual(t, "the reply", g.Send(t, collect).Want(t, 201, "replayed").Body, "made with [redacted]")
		}
		g.tool.Want(t, r.Path, refund)
		wantEqual(t, "via", g.started(t, pending.Ref).Via, evidence.ViaApproval)
	}
	// With no ID, a request after the one that collected the reply asks anew.
	g.Send(t, with(testkit.Request{Path: "/unnamed", Body: refund}, "X-Account", "7")).Want(t, 428, "pending")
	wantEqual(t, "bytes_identical", g.Check(t)["bytes_identical"], "PASS")
	wantContains(t, "the export", g.Export(t), `"countersign-evidence/1"`)
}

func TestOnlyTheLastVoteRunsACallAndOnlyWhereItsToolSaysSo(t *testing.T) {
	g := start(t, setup{gate: "tool two POST /two {\non_approval run\nask {\napprovals 2\n}\n}"})
	waits := g.Approved(t, testkit.Request{Path: "/waits"})
	half := g.Approved(t, testkit.Request{Path: "/two", Body: `{"n":1}`})
	whole := g.Approved(t, testkit.Request{Path: "/two", Body: `{"n":2}`})
	g.Approve(t, "erin", whole)
	g.AwaitState(t, whole, "responded")
	g.AwaitState(t, waits, "approved")
	g.AwaitState(t, half, "pending")
	g.tool.Want(t, "", `{"n":2}`)
}

func TestACallNobodyWasToldWouldRunDoesNot(t *testing.T) {
	g := start(t, setup{})
	earlier := g.Send(t, testkit.Request{Path: "/earlier"}).Want(t, 428, "pending").Ref
	g.Reload(t, setup{gate: runs}.config(g.tool))
	g.Approve(t, "dana", earlier)
	advance := g.decideFirst(t, func() api.Approval {
		a := g.advance(newCall(t))
		a.Decision = api.Approve
		return a
	}())
	g.AwaitState(t, g.Approved(t, testkit.Request{Path: "/later", Body: refund}), "responded")
	g.AwaitState(t, earlier, "approved")
	g.AwaitState(t, advance.Ref, "approved")
	g.tool.Want(t, "", refund)
}

func TestARunOnApprovalSendsTheEdit(t *testing.T) {
	g := start(t, setup{gate: runs})
	r := newCall(t)
	ref := g.Send(t, r).Want(t, 428, "pending").Ref
	const edited = `{"amount": 20}`
	g.edit(t, ref, edited)
	g.AwaitState(t, ref, "responded")
	wantContains(t, "the detail", g.Send(t, r).Want(t, 409, "already_executed").Problem.Detail, "resume_url")
	wantEqual(t, "Countersign-Edited", g.Send(t, resumeOf(ref)).Want(t, 200, "replayed").Header.Get("Countersign-Edited"), digest(edited))
	g.tool.Want(t, "", edited)
}

func TestAHeldRequestGetsTheReplyOfARunOnApproval(t *testing.T) {
	entered, leave := make(chan struct{}, 2), make(chan struct{})
	g := start(t, setup{gate: runs, tool: func(w http.ResponseWriter, _ *http.Request) {
		entered <- struct{}{}
		<-leave
		_, _ = io.WriteString(w, "done")
	}})
	r := testkit.Request{Path: "/pay", Body: refund}
	ref := g.Approved(t, r)
	<-entered
	wantEqual(t, "the ref", g.Send(t, r).Want(t, 409, "in_progress").Ref, ref)
	reply := g.Go(t, held(r))
	g.AwaitCall(t, func(c api.Call) bool { return c.Ref == ref && c.Waiting })
	close(leave)
	wantEqual(t, "the reply", (<-reply).Want(t, 200, "replayed").Body, "done")
	g.tool.Want(t, "", refund)
}

// A freeze keeps each call between its vote and its run for as long as the test needs.
func TestWhatComesBetweenTheVoteAndTheRun(t *testing.T) {
	g := start(t, setup{gate: runs})
	refs := map[string]string{}
	for _, name := range []string{"revoked", "withdrawn", "kept"} {
		refs[name] = g.Send(t, testkit.Request{Path: "/" + name, Body: refund}).Want(t, 428, "pending").Ref
	}
	g.Run(t, "ops", "freeze").Want(t, 0)
	for _, ref := range refs {
		g.Approve(t, "dana", ref)
	}
	_, err := g.Console("erin").Revoke(t.Context(), refs["revoked"], api.Revocation{})
	testkit.Must(t, err)
	g.Send(t, withdrawalOf(refs["withdrawn"])).Want(t, 200, "status")
	g.Kill()
	g.Start(t)
	g.AwaitState(t, refs["kept"], "approved")
	g.tool.Want(t, "")

	g.Run(t, "ops", "unfreeze").Want(t, 0)
	g.AwaitState(t, refs["kept"], "responded")
	wantEqual(t, "what ran", g.tool.Want(t, "", refund)[0].Path, "/kept")
	g.Check(t)
}

func TestACrashDuringARunOnApprovalIsUnknownForGood(t *testing.T) {
	entered := make(chan struct{}, 2)
	g := start(t, setup{gate: runs, tool: func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			entered <- struct{}{}
			<-r.Context().Done()
		}
	}})
	r := testkit.Request{Path: "/slow", Body: refund}
	ref := g.Approved(t, r)
	<-entered
	g.Kill()
	g.Start(t)
	g.AwaitState(t, ref, "unknown")
	g.AwaitState(t, g.Approved(t, testkit.Request{Path: "/next"}), "responded")
	wantEqual(t, "the answer", g.Send(t, r).Status, "outcome_unknown")
	g.tool.Want(t, "/slow", refund)
}

func TestARunOnApprovalWaitsForAToolThatIsDown(t *testing.T) {
	g := start(t, setup{gate: runs})
	g.tool.Down()
	ref := g.Approved(t, newCall(t))
	testkit.Eventually(t, "a first attempt", func() bool { return strings.Contains(g.Export(t), `"not_sent"`) })
	g.tool.Up(t)
	g.AwaitState(t, ref, "responded")
	g.tool.Want(t, "", refund)
}

func TestARemovedAgentsCallIsNotRun(t *testing.T) {
	g := start(t, setup{gate: runs})
	ref := g.Send(t, newCall(t)).Want(t, 428, "pending").Ref
	g.Run(t, "ops", "freeze").Want(t, 0)
	g.Approve(t, "dana", ref)
	c := setup{gate: runs}.config(g.tool)
	c.People = strings.Replace(testkit.StockPeople, "agent bot ", "agent other ", 1)
	g.Reload(t, c)
	g.Run(t, "ops", "unfreeze").Want(t, 0)
	g.Await(t, "no longer knows this call's agent")
	g.tool.Want(t, "")
}

func TestRunOnApprovalIsRefusedWithAnAgentsCredential(t *testing.T) {
	g := start(t, setup{})
	for _, s := range []setup{
		{gate: runs + "pass_header Cookie"},
		{gate: runs + "bind_header X-Vendor-Token"},
		{gate: "mcp\npass_oauth\ntool write {\non_approval run\n}"},
		{gate: runs, proxy: "header_up X-Key {http.request.header.X-Key}"},
	} {
		g.TryReload(t, s.config(g.tool)).Want(t, 1, "on_approval run sends a call when its agent is gone")
	}
}

func TestTheLinksInAKeptReplyLeadToTheGate(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		link := fmt.Sprint("http://", r.Context().Value(http.LocalAddrContextKey), "/refunds/1")
		w.Header().Set("Location", link)
		w.Header().Set("Link", "<"+link+">")
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"url":%q}`, link)
	}))
	s := setup{gate: "on_approval run\nrewrite_urls"}
	g := testkit.Start(t, testkit.Config{Site: "handle_path /pay/* {\n" + s.block("mounted", tool.Addr) + "\n}\nhandle {\n" + s.block("root", tool.Addr) + "\n}"})
	for _, prefix := range []string{"", "/pay"} {
		r := testkit.Request{Path: prefix + "/refunds", Body: refund}
		g.AwaitState(t, g.Approved(t, r), "responded")
		reply, want := g.Send(t, r).Want(t, 200, "replayed"), g.URL+prefix+"/refunds/1"
		wantEqual(t, "Location", reply.Header.Get("Location"), want)
		wantEqual(t, "Link", reply.Header.Get("Link"), "<"+want+">")
		wantEqual(t, "the body", reply.Body, `{"url":"`+want+`"}`)
	}
	tool.Want(t, "/refunds", refund, refund)
}
