package gate_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// sendUntilHangUp sends r, and returns the way to close its connection.
func (g rig) sendUntilHangUp(t *testing.T, r testkit.Request) (hangUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	req, client, gone := g.NewRequest(t, r).WithContext(ctx), testkit.NewClient(t), make(chan struct{})
	go func() {
		testkit.Do(client, req)
		close(gone)
	}()
	return func() {
		cancel()
		<-gone
	}
}

func (g rig) awaitTool(t *testing.T, path string) {
	t.Helper()
	testkit.Eventually(t, "the tool to get "+path, func() bool { return len(g.tool.Received(path)) > 0 })
}

// stall is a tool that answers when release is closed.
func stall(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			fmt.Fprint(w, "done")
		case <-r.Context().Done():
		}
	}
}

func TestOneOfAHundredRacingCopiesRuns(t *testing.T) {
	g := start(t, setup{})
	race := func(t *testing.T, call testkit.Request, meanwhile func()) map[string]int {
		var replies []<-chan testkit.Reply
		for range 100 {
			replies = append(replies, g.Go(t, call))
		}
		meanwhile()
		statuses := map[string]int{}
		for _, reply := range replies {
			statuses[(<-reply).Status]++
		}
		g.tool.Want(t, call.Path, refund)
		wantEqual(t, "the number executed", statuses["executed"], 1)
		return statuses
	}

	t.Run("approved before", func(t *testing.T) {
		call := newCall(t)
		g.Approved(t, call)
		statuses := race(t, call, func() {})
		wantEqual(t, "the number refused", statuses["in_progress"]+statuses["already_executed"], 99)
	})

	t.Run("held", func(t *testing.T) {
		call := newCall(t)
		statuses := race(t, held(call), func() { g.Approve(t, "dana", g.awaitWaiting(t, call)) })
		wantEqual(t, "the number refused", statuses["in_progress"]+statuses["already_executed"], 99)
	})

	t.Run("with no call ID", func(t *testing.T) {
		call := newCall(t)
		call.CallID = ""
		g.Approved(t, call)
		race(t, call, func() {})
	})
	wantEqual(t, "at_most_once", g.Check(t)["at_most_once"], "PASS")
}

// net/http sends some requests again when a reused connection drops, and Caddy
// does when it is told to retry.
func TestADroppedConnectionIsNeverTriedAgain(t *testing.T) {
	const retries = "lb_retries 3\nlb_try_interval 1ms\nlb_retry_match {\npath *\n}\n"
	for name, proxy := range map[string]string{
		"HTTP 1.1":              "",
		"HTTP 1.1 with retries": retries,
		"HTTP 2 with retries":   retries + "transport http {\nversions h2c\n}",
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, setup{gate: readOnlyOrders, proxy: proxy, tool: func(_ http.ResponseWriter, r *http.Request) {
				if !strings.HasPrefix(r.URL.Path, "/orders/") {
					panic(http.ErrAbortHandler)
				}
			}})
			for _, c := range []struct{ method, body string }{
				{"POST", refund}, {"PUT", refund}, {"POST", ""}, {"DELETE", ""}, {"GET", ""}, {"HEAD", ""},
			} {
				t.Run(fmt.Sprint(c.method, " of ", len(c.body), " bytes"), func(t *testing.T) {
					call := withBody(newCall(t), c.body)
					call.Method = c.method
					call = with(call, "Idempotency-Key", call.CallID)
					ref := g.Approved(t, call)
					warm := "/orders" + call.Path
					g.Send(t, testkit.Request{Method: "GET", Path: warm}).Want(t, 200, "forwarded")

					g.Send(t, call).Want(t, 502, "outcome_unknown")
					g.Send(t, call).Want(t, 409, "outcome_unknown")
					got := g.tool.Want(t, call.Path, c.body)[0]
					wantEqual(t, "the connection, which must be a reused one,", got.From, g.tool.Received(warm)[0].From)
					wantEqual(t, "Idempotency-Key", got.Header.Get("Idempotency-Key"), call.CallID)
					g.wantStory(t, ref, "proposed approved started finished:unknown refused:outcome_unknown")
				})
			}
			wantEqual(t, "result_correlated", g.Check(t)["result_correlated"], "NOT_OBSERVABLE")
		})
	}
}

func TestAnAnswerIsNeverTriedAgain(t *testing.T) {
	g := start(t, setup{
		proxy: "lb_retries 3\nlb_try_interval 1ms\nlb_retry_match `{rp.status_code} == 503`",
		tool:  func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "busy", http.StatusServiceUnavailable) },
	})
	call := newCall(t)
	g.Approved(t, call)
	wantEqual(t, "the reply", g.Send(t, call).Want(t, 503, "executed").Body, "busy\n")
	wantEqual(t, "tool_status", g.Send(t, call).Want(t, 409, "already_executed").Problem.ToolStatus, 503)
	g.tool.Want(t, call.Path, refund)
}

func TestAToolThatIsDownSpendsNothing(t *testing.T) {
	g := start(t, setup{})
	call, withdrawn := newCall(t), testkit.Request{Path: "/withdrawn", CallID: "withdrawn"}
	ref, withdrawnRef := g.Approved(t, call), g.Approved(t, withdrawn)
	g.tool.Down()
	wantContains(t, "detail", g.Send(t, call).Want(t, 502, "not_sent").Problem.Detail, "safe to send")
	g.Send(t, withdrawn).Want(t, 502, "not_sent")
	if _, err := g.Console("dana").Revoke(t.Context(), withdrawnRef, api.Revocation{}); err != nil {
		t.Fatal(err)
	}

	g.tool.Up(t)
	g.Send(t, withdrawn).Want(t, 403, "revoked")
	g.Send(t, call).Want(t, 200, "executed")
	g.tool.Want(t, "", refund)
	g.wantStory(t, ref, "proposed approved started finished:not_sent started finished:responded")
	wantEqual(t, "at_most_once", g.Check(t)["at_most_once"], "PASS")
}

func TestRetriesStillFindAnUpstreamThatIsUp(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	s := setup{proxy: "lb_policy round_robin\nlb_retries 2\nlb_try_interval 1ms"}
	g := rig{testkit.Start(t, testkit.Config{Site: s.block("payments", `127.0.0.1:{{port "down"}} `+tool.Addr)}), tool}
	for _, id := range []string{"a", "b"} { // one of them meets the dead upstream first
		call := testkit.Request{Path: "/" + id, CallID: id, Body: refund}
		g.Approved(t, call)
		g.Send(t, call).Want(t, 200, "executed")
		tool.Want(t, call.Path, refund)
	}
	wantContains(t, "the evidence", g.Export(t), `"not_sent"`)
	g.Check(t)
}

func TestARunningCallOutlivesItsAgent(t *testing.T) {
	release := make(chan struct{})
	g := start(t, setup{tool: stall(release)})
	call := newCall(t)
	ref := g.Approved(t, call)
	hangUp := g.sendUntilHangUp(t, call)
	g.awaitTool(t, call.Path)
	hangUp()
	g.Send(t, call).Want(t, 409, "in_progress")

	close(release)
	wantEqual(t, "result_sha256", g.AwaitState(t, ref, "responded").Attempts[0].ResultSHA256, digest("done"))
	g.tool.Want(t, "", refund)
}

func TestAnIncompleteAnswerIsUnknown(t *testing.T) {
	g := start(t, setup{gate: "answer_timeout 2s", tool: func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "cut-short") {
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		<-r.Context().Done()
	}})
	for name, check := range map[string]func(*testing.T, testkit.Reply){
		"too slow": func(t *testing.T, r testkit.Reply) { r.Want(t, 504, "outcome_unknown") },
		"cut short": func(t *testing.T, r testkit.Reply) {
			if r.Err == nil {
				t.Errorf("half a reply passed for a whole one: %+v", r)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			call := newCall(t)
			ref := g.Approved(t, call)
			check(t, testkit.Do(testkit.NewClient(t), g.NewRequest(t, call)))
			g.AwaitState(t, ref, "unknown")
			g.Send(t, call).Want(t, 409, "outcome_unknown")
			g.tool.Want(t, call.Path, refund)
		})
	}
}
