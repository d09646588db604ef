package access_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestAGateAdmitsOnlyItsAgents(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	const rules = "agents bot\ntool read GET /** {\nread_only\n}\n"
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, rules) + gate("shadow", tool, rules+"mode shadow") + gate("open", tool, allowAll)})
	for _, r := range []testkit.Request{{Path: "/a/x", Body: `{}`}, {Path: "/a/x", Method: "GET"}, {Path: "/shadow/x", Body: `{}`}} {
		r.Agent = "bot2"
		if reply := g.Send(t, r).Want(t, 403, "denied"); !strings.Contains(reply.Problem.Detail, "bot2 may not call the gate") {
			t.Errorf("the detail is %q", reply.Problem.Detail)
		}
	}
	advance := `{"agent":"bot2","gate":"a","call_id":"c1","method":"POST","url":"` + g.URL + `/a/x","body_base64":""}`
	if reply := ask(t, g, "dana", "/approvals", advance); reply.Code != 403 {
		t.Errorf("in advance: %d %s", reply.Code, reply.Body)
	}
	tool.Want(t, "")
	if calls := g.Calls(t, api.Filter{}); len(calls) != 0 {
		t.Errorf("opened %+v", calls)
	}
	if !slices.ContainsFunc(g.Events(t, ""), func(e evidence.Event) bool {
		return e.Type == evidence.Refused && e.Agent == "bot2" && e.Gate == "a" && e.Code == "denied"
	}) {
		t.Error("the evidence has no refusal")
	}

	g.Send(t, testkit.Request{Path: "/a/x", Method: "GET"}).Want(t, 200, "forwarded")
	g.Send(t, testkit.Request{Agent: "bot2", Path: "/open/x"}).Want(t, 200, "executed")
	g.Run(t, "", "explain", "--gate", "a", "--agent", "bot2", "GET", "/a/x").Want(t, 0, "does not list this agent")
	g.Run(t, "", "explain", "--gate", "a", "GET", "/a/x").Want(t, 0, "read_only")
	g.Check(t)
}

func TestAReloadShutsAnAgentOut(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, "")})
	approved := testkit.Request{Path: "/a/approved", CallID: "c1", Body: `{}`}
	g.Approved(t, approved)
	held := g.Go(t, testkit.Request{Path: "/a/held", CallID: "c2", Body: `{}`}.With("Prefer", "wait=60"))
	ref := g.AwaitCall(t, func(c api.Call) bool { return c.Waiting }).Ref

	g.Reload(t, testkit.Config{Site: gate("a", tool, "agents bot2")})
	(<-held).Want(t, 403, "denied")
	g.Send(t, approved).Want(t, 403, "denied")
	c := g.Call(t, "dana", ref)
	if !strings.Contains(c.CannotRun, "may not call") {
		t.Errorf("the approver is told %q", c.CannotRun)
	}
	_, err := g.Console("dana").Decide(t.Context(), ref, api.Decision{Decision: api.Approve, Binding: c.Binding})
	testkit.WantProblem(t, err, 403)
	g.Reject(t, "dana", ref, "no")
	tool.Want(t, "")
}

func TestAgentsNamesAProvidersAgents(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, allowAll+"agent_from {http.request.header.X-User}\nagents unlisted bot\nallow_origin https://app.example")})
	g.Send(t, anonymous("/a/no", "X-User", "other")).Want(t, 403, "denied")
	g.Send(t, anonymous("/a/no", "X-User", "Unlisted")).Want(t, 403, "denied")
	g.Send(t, anonymous("/a/no", "X-User", "bot", "Origin", "https://other.example")).Want(t, 403, "denied")
	tool.Want(t, "")
	g.Send(t, anonymous("/a/x", "X-User", "unlisted")).Want(t, 200, "executed")
	g.Send(t, anonymous("/a/x", "X-User", "BOT", "Origin", "https://app.example")).Want(t, 200, "executed")
}

func TestAccessOptionsAreCheckedAtLoad(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	const provider = "agent_from {http.auth.user.id}\n"
	rule := func(lines string) string { return "tool pay POST /a/pay {\nask {\n" + lines + "\n}\n}\n" }
	g := testkit.New(t, testkit.Config{})
	for lines, want := range map[string]string{
		"agents":                 "one or more",
		"agents bot robot":       `no agent named "robot"`,
		"agents dana":            `no agent named "dana"`,
		provider + "agents dana": `no agent named "dana"`,
		provider + "agents Bot":  `no agent named "Bot"`,
		"approvers finanse":      `unknown group "finanse"`,
		"approvers dana":         `unknown group "dana"`,
		"approvers finance\n" + rule("approvals 3"): "2 can approve among the gate's approvers",
		"approvers finance\n" + rule("from legal"):  "0 can approve from legal among",
		"allow_origin https://app.example/":         "as https://app.example,",
		"allow_origin https://App.example:443":      "as https://app.example,",
		"allow_origin https://*.example":            "whole origins",
		"allow_origin app.example":                  "whole origins",
		"allow_origin null":                         "whole origins",
		"token_header Content-Type":                 "a meaning of its own",
		"token_header Countersign-Agent":            "a meaning of its own",
		"token_header X-*":                          "whole names",
	} {
		g.Configure(t, testkit.Config{App: `approver lee {{token "lee"}} legal`, Site: gate("a", tool, lines)})
		g.Run(t, "", "validate", "--config", "Caddyfile").Want(t, 1, strings.ReplaceAll(want, `"`, `\"`)) // it is logged as JSON
	}
}
