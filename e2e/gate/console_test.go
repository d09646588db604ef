package gate_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestOnlyApproversDecide(t *testing.T) {
	g := start(t, setup{})
	call := newCall(t)
	ref := g.Send(t, call).Want(t, 428, "pending").Ref
	approve := api.Decision{Decision: api.Approve, Binding: g.Call(t, "dana", ref).Binding}

	for who, status := range map[string]int{"bot": 403, "bot2": 403, "audit": 403, "ops": 403, "stranger": 401} {
		t.Run(who, func(t *testing.T) {
			console := g.Console(who)
			_, err := console.Decide(t.Context(), ref, approve)
			testkit.WantProblem(t, err, status)
			_, err = console.DecideFirst(t.Context(), g.advance(call))
			testkit.WantProblem(t, err, status)
			_, err = console.Revoke(t.Context(), ref, api.Revocation{})
			testkit.WantProblem(t, err, status)
		})
	}

	t.Run("an agent reads nothing", func(t *testing.T) {
		for _, path := range []string{"/calls", "/calls/" + ref, "/evidence"} {
			testkit.WantProblem(t, g.Console("bot").Do(t.Context(), "GET", path, nil, nil), 403)
		}
	})

	t.Run("an agent's attempt is in the evidence", func(t *testing.T) {
		for _, e := range g.Events(t, "") {
			if e.Type == evidence.Refused && e.Agent == "bot2" {
				return
			}
		}
		t.Errorf("no refusal names the agent:\n%s", g.Export(t))
	})

	t.Run("an approver can't speak for another", func(t *testing.T) {
		d := approve
		d.OnBehalfOf = "erin"
		_, err := g.Console("dana").Decide(t.Context(), ref, d)
		testkit.WantProblem(t, err, 403)
	})

	t.Run("GET decides nothing", func(t *testing.T) {
		err := g.Console("dana").Do(t.Context(), "GET", "/calls/"+ref+"/decision", approve, nil)
		testkit.WantProblem(t, err, 405)
	})

	for name, c := range map[string]struct {
		body   string
		status int
	}{
		"no binding":      {`{"decision":"approve"}`, 400},
		"no decision":     {`{"binding":"BINDING"}`, 400},
		"another binding": {`{"decision":"approve","binding":"` + digest("") + `"}`, 409},
		"two decisions":   {`{"decision":"reject","decision":"approve","binding":"BINDING"}`, 400},
		"a misspelt edit": {`{"decision":"approve","binding":"BINDING","body":"e30="}`, 400},
		"not base64":      {`{"decision":"approve","binding":"BINDING","body_base64":"{}"}`, 400},
		"not JSON":        {`decision=approve`, 400},
	} {
		t.Run(name, func(t *testing.T) {
			reply := g.Send(t, testkit.Request{
				Agent: "dana", Path: g.ConsoleURL + api.Prefix + "/calls/" + ref + "/decision",
				Body: strings.ReplaceAll(c.body, "BINDING", approve.Binding),
			})
			wantEqual(t, "the problem's status", reply.Problem.Status, c.status)
		})
	}

	g.Send(t, call).Want(t, 428, "pending")
	g.tool.Want(t, "")
}

func TestReadingCalls(t *testing.T) {
	g := start(t, setup{gate: "tool refund POST /refunds"})
	call := testkit.Request{Path: "/refunds?account=secret", CallID: "c1", Body: refund}
	ref := g.Send(t, call).Want(t, 428, "pending").Ref
	shown := func(t *testing.T) (n int) {
		for _, e := range g.Events(t, ref) {
			if e.Type == evidence.Shown {
				n++
			}
		}
		return n
	}

	t.Run("an auditor gets no arguments", func(t *testing.T) {
		for _, path := range []string{"/calls", "/calls/" + ref} {
			reply := g.Send(t, testkit.Request{Agent: "audit", Method: "GET", Path: g.ConsoleURL + api.Prefix + path})
			wantContains(t, path, reply.Body, digest(refund))
			if strings.Contains(reply.Body, "secret") || strings.Contains(reply.Body, "body_base64") {
				t.Errorf("%s gives an auditor arguments: %s", path, reply.Body)
			}
		}
		wantEqual(t, "the number of shown events", shown(t), 0)
	})

	t.Run("an approver gets the whole request", func(t *testing.T) {
		c := g.Call(t, "dana", ref)
		got := fmt.Sprintln(c.State, c.Agent, c.CallID, c.Gate, c.Tool, c.Method, c.URL, c.SHA256, string(c.Body), c.ApprovalsNeeded)
		wantEqual(t, "the call", got, fmt.Sprintln("pending bot c1 payments refund POST", g.URL+call.Path, digest(refund), refund, 1))
		wantEqual(t, "the number of shown events", shown(t), 1)
	})

	t.Run("an unknown ref", func(t *testing.T) {
		_, err := g.Console("dana").Call(t.Context(), "nothing")
		testkit.WantProblem(t, err, 404)
	})

	t.Run("filters and pages", func(t *testing.T) {
		const many = 130
		for i := range many {
			g.Send(t, testkit.Request{Agent: "bot2", Path: fmt.Sprint("/other/", i)}).Want(t, 428, "pending")
		}
		g.Approve(t, "dana", ref)
		for filter, want := range map[api.Filter]int{
			{}: many + 1, {State: "pending"}: many, {State: "approved"}: 1, {Agent: "bot2"}: many,
			{Tool: "refund"}: 1, {Tool: "refund", Agent: "bot2"}: 0,
		} {
			refs := map[string]bool{}
			for _, c := range g.Calls(t, filter) {
				refs[c.Ref] = true
			}
			wantEqual(t, fmt.Sprintf("the number of calls for %+v", filter), len(refs), want)
		}
		_, err := g.Console("dana").Calls(t.Context(), api.Filter{State: "waiting"})
		testkit.WantProblem(t, err, 400)
	})

	t.Run("the key needs no sign-in", func(t *testing.T) {
		reply := g.Send(t, testkit.Request{Agent: "-", Method: http.MethodGet, Path: g.ConsoleURL + api.Prefix + "/key"})
		wantEqual(t, "the key", reply.Body, string(readFile(t, g.DataDir+"/log.pub")))
	})
}

func TestTheConsoleRefusesWithoutWaitingForABody(t *testing.T) {
	g := start(t, setup{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.ConsoleURL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testkit.Patience / 2))
	fmt.Fprint(conn, "POST /api/v1/approvals HTTP/1.1\r\nHost: console\r\nExpect: 100-continue\r\nContent-Length: 2000\r\n\r\n")
	if res, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || res.StatusCode != http.StatusUnauthorized {
		t.Fatalf("got %v, %v", res, err)
	}
}
