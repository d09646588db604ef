package gate_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// asTold answers with the status in X-Answer.
func asTold(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(r.Header.Get("X-Answer"))
	w.Header().Set("Retry-After", "7")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, http.StatusText(status))
}

var declining = setup{gate: "declined_on 401 429\npass_header X-Answer\nreplay_results 1h", tool: asTold}

func TestADeclinedAttemptLeavesTheApproval(t *testing.T) {
	g := start(t, declining)
	r := newCall(t)
	ref := g.Approved(t, r)
	wantContains(t, "the export", g.Export(t), `"countersign-evidence/1"`)
	reply := g.Send(t, with(r, "X-Answer", "429")).Want(t, 429, "declined")
	wantEqual(t, "the tool's answer", reply.Header.Get("Retry-After")+reply.Body, "7Too Many Requests")
	g.Restart(t)
	g.Send(t, with(r, "X-Answer", "401")).Want(t, 401, "declined")
	g.Send(t, withBody(r, `{"amount":26}`)).Want(t, 409, "digest_mismatch")
	g.Send(t, with(r, "X-Answer", "403")).Want(t, 403, "executed")
	g.Send(t, with(r, "X-Answer", "200")).Want(t, 403, "replayed")
	g.tool.Want(t, "", refund, refund, refund)
	g.wantStory(t, ref, "proposed approved started finished:declined started finished:declined refused:digest_mismatch started finished:responded replayed")

	export := g.Export(t)
	wantContains(t, "the export", export, `"countersign-evidence/2"`)
	wantEqual(t, "at_most_once", g.Check(t)["at_most_once"], "PASS")
	g.Run(t, "", "check", "--key", g.WriteFile(t, "key.pub", g.Key(t)), g.WriteFile(t, "export.jsonl", export)).Want(t, 0, "declined", "operator")
}

func TestAToolDeclinesACallAtMostFiveTimes(t *testing.T) {
	g := start(t, declining)
	r := with(newCall(t), "X-Answer", "429")
	g.Approved(t, r)
	for range 5 {
		g.Send(t, r).Want(t, 429, "declined")
	}
	wantContains(t, "the reason", g.Send(t, with(r, "X-Answer", "200")).Want(t, 403, "expired").Problem.Reason, "declined it 5 times")
	g.tool.Want(t, "", refund, refund, refund, refund, refund)
	g.Check(t)
}

func TestWithoutDeclinedOnARefusalSpendsTheApproval(t *testing.T) {
	g := start(t, setup{gate: "pass_header X-Answer", tool: asTold})
	r := with(newCall(t), "X-Answer", "429")
	g.Approved(t, r)
	g.Send(t, r).Want(t, 429, "executed")
	g.Send(t, r).Want(t, 409, "already_executed")
	g.tool.Want(t, "", refund)
}

func TestARunOnApprovalTriesAgainAfterADecline(t *testing.T) {
	var g rig
	g = start(t, setup{gate: runs + "declined_on 429", tool: func(w http.ResponseWriter, _ *http.Request) {
		if len(g.tool.Received("")) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}})
	ref := g.Approved(t, newCall(t))
	g.AwaitState(t, ref, "responded")
	g.wantStory(t, ref, "proposed approved started finished:declined started finished:responded")
	g.tool.Want(t, "", refund, refund)
}

func TestDeclinedOnTakesNoStatusThatMayFollowAnEffect(t *testing.T) {
	g := start(t, setup{})
	for status := range strings.FieldsSeq("200 204 500 502 504 99 600 4xx") {
		g.TryReload(t, setup{gate: "declined_on 429 " + status}.config(g.tool)).Want(t, 1, "declined_on")
	}
}
