package gate_test

import (
	"net/http"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// A wording is one request in two spellings, and one that differs from both.
type wording struct{ first, twin, other testkit.Request }

func wordings(path string) map[string]wording {
	as := func(contentType, body string) testkit.Request {
		return with(testkit.Request{Path: path, Body: body}, "Content-Type", contentType)
	}
	upload := func(boundary, content string) testkit.Request {
		return as("multipart/form-data; boundary="+boundary,
			"--"+boundary+"\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.bin\"\r\n\r\n"+content+"\r\n--"+boundary+"--\r\n")
	}
	const json, form = "application/json", "application/x-www-form-urlencoded"
	return map[string]wording{
		"json":      {as(json, `{"path":"caf\u00e9","n":1.0}`), as(json, `{"n": 1, "path": "café"}`), as(json, `{"path":"café","n":"1"}`)},
		"form":      {as(form, "amount=5000&why=a+b"), as(form, "why=a%20b&amount=5000"), as(form, "amount=5001&why=a+b")},
		"multipart": {upload("one", "\xff\x00a"), upload("two", "\xff\x00a"), upload("two", "\xff\x00b")},
	}
}

func TestANearTwinOpensNoCallAndNeverRuns(t *testing.T) {
	g := start(t, setup{gate: "resume"})
	for name := range wordings("") {
		t.Run(name, func(t *testing.T) {
			w := wordings("/" + name)[name]
			ref := g.Send(t, w.first).Want(t, 428, "pending").Ref
			twin := g.Send(t, w.twin).Want(t, 428, "pending")
			wantEqual(t, "the twin's ref", twin.Ref, ref)
			wantContains(t, "the detail", twin.Problem.Detail, "resume_url")

			byOther, elsewhere, named := w.twin, w.twin, w.twin
			byOther.Agent, elsewhere.Path, named.CallID = "bot2", w.twin.Path+"?dry=0", name
			for _, r := range []testkit.Request{w.other, byOther, elsewhere, named} {
				if g.Send(t, r).Want(t, 428, "pending").Ref == ref {
					t.Errorf("%+v joined the call", r)
				}
			}

			g.Approve(t, "dana", ref)
			twin = g.Send(t, w.twin).Want(t, 409, "digest_mismatch")
			g.tool.Want(t, "/"+name)
			g.Send(t, testkit.Request{Path: twin.Problem.ResumeURL}).Want(t, 200, "executed")
			got := g.tool.Want(t, "/"+name, w.first.Body)[0]
			wantEqual(t, "the type", got.Header.Get("Content-Type"), w.first.Header["Content-Type"])
		})
	}
	g.Check(t)
}

func TestANearTwinOfARejectedCallIsRejected(t *testing.T) {
	g := start(t, setup{gate: "resume twins"})
	for name, w := range wordings("/pay") {
		ref := g.Send(t, w.first).Want(t, 428, "pending").Ref
		g.Reject(t, "dana", ref, "Not this "+name)
		wantEqual(t, "the reason", g.Send(t, w.twin).Want(t, 403, "rejected").Problem.Reason, "Not this "+name)
	}
	wantEqual(t, "the number of calls", len(g.Calls(t, api.Filter{})), 3)
	g.tool.Want(t, "")
}

func TestResumeTwinsRunsTheApprovedBytesInATwinsPlace(t *testing.T) {
	g := start(t, setup{gate: "resume twins"})
	for name := range wordings("") {
		t.Run(name, func(t *testing.T) {
			w := wordings("/" + name)[name]
			ref := g.Send(t, w.first).Want(t, 428, "pending").Ref
			reply := g.Go(t, held(w.twin))
			g.AwaitCall(t, func(c api.Call) bool { return c.Ref == ref && c.Waiting })
			g.Approve(t, "dana", ref)
			wantEqual(t, "the reply", (<-reply).Want(t, 200, "executed").Body, `{"ok":true}`)

			got := g.tool.Want(t, "/"+name, w.first.Body)[0]
			wantEqual(t, "the type", got.Header.Get("Content-Type"), w.first.Header["Content-Type"])
			e := g.started(t, ref)
			wantEqual(t, "the evidence", string(e.Via)+e.SHA256+e.TwinSHA256, string(evidence.ViaTwin)+digest(w.first.Body)+digest(w.twin.Body))

			if g.Send(t, w.twin).Want(t, 428, "pending").Ref == ref {
				t.Error("a request after the run joined the spent call")
			}
			g.tool.Want(t, "/"+name, w.first.Body)
		})
	}
	wantEqual(t, "bytes_identical", g.Check(t)["bytes_identical"], "PASS")
}

func TestATwinNeverRunsAnEditedCall(t *testing.T) {
	g := start(t, setup{gate: "resume twins"})
	w := wordings("/pay")["json"]
	ref := g.Send(t, w.first).Want(t, 428, "pending").Ref
	const edited = `{"path":"th\u00e9","n":1}`
	g.edit(t, ref, edited)
	wantEqual(t, "the edit", string(g.Send(t, w.twin).Want(t, 409, "modified").Problem.ApprovedBody), edited)
	likeEdit := g.Send(t, withBody(w.first, `{"n":1,"path":"thé"}`)).Want(t, 409, "digest_mismatch")
	wantEqual(t, "the ref", likeEdit.Ref, ref)
	g.tool.Want(t, "")
	g.Send(t, testkit.Request{Path: likeEdit.Problem.ResumeURL}).Want(t, 200, "executed")
	g.tool.Want(t, "", edited)
}

func TestTwinsAndRetriesRaceToOneRun(t *testing.T) {
	g := start(t, setup{gate: "resume twins"})
	w := wordings("/pay")["json"]
	ref := g.Approved(t, w.first)
	var replies []<-chan testkit.Reply
	for range 15 {
		replies = append(replies, g.Go(t, w.first), g.Go(t, w.twin), g.Go(t, resumeOf(ref)))
	}
	counts := map[string]int{}
	for _, reply := range replies {
		counts[(<-reply).Status]++
	}
	if counts["executed"] != 1 || counts["pending"]+counts["in_progress"]+counts["already_executed"] != len(replies)-1 {
		t.Errorf("the requests were answered %v", counts)
	}
	g.tool.Want(t, "", w.first.Body)
}

func TestWithoutResumeThereAreNoTwins(t *testing.T) {
	g := start(t, setup{})
	w := wordings("/pay")["json"]
	if ref := g.Approved(t, w.first); g.Send(t, w.twin).Want(t, 428, "pending").Ref == ref {
		t.Error("the twin joined the call")
	}
	g.tool.Want(t, "")
}

func TestAnIgnoredIdempotencyKeyIsTheCallsFirst(t *testing.T) {
	g := start(t, setup{gate: "resume twins\nignore_idempotency_key"})
	for name, later := range map[string]func(w wording, ref string) testkit.Request{
		"retry":  func(w wording, _ string) testkit.Request { return w.first },
		"twin":   func(w wording, _ string) testkit.Request { return w.twin },
		"resume": func(_ wording, ref string) testkit.Request { return resumeOf(ref) },
	} {
		w := wordings("/" + name)["form"]
		ref := g.Approved(t, with(w.first, "Idempotency-Key", "first-"+name))
		wantEqual(t, "the ref", g.Send(t, with(later(w, ref), "Idempotency-Key", "second")).Want(t, http.StatusOK, "executed").Ref, ref)
		wantEqual(t, "the tool's key", g.tool.Want(t, "/"+name, w.first.Body)[0].Header.Get("Idempotency-Key"), "first-"+name)
	}
}
