package access_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// The stock approvers dana and erin are in finance, and omar is in no group.
const delegates = `
	delegate books {{token "books"}} finance
	delegate chat {{token "chat"}} support
`

func open(t *testing.T, g *testkit.Gate, path, id string) string {
	t.Helper()
	return g.Send(t, testkit.Request{Path: path, CallID: id, Body: `{"salary":1}`}).Want(t, 428, "pending").Ref
}

// ask uses a route of the console's API. With a body it is a POST.
func ask(t *testing.T, g *testkit.Gate, who, route, body string) testkit.Reply {
	t.Helper()
	r := testkit.Request{Agent: who, Path: g.ConsoleURL + api.Prefix + route, Body: body}
	if body == "" {
		r.Method = "GET"
	}
	return g.Send(t, r)
}

func wantSeenBy(t *testing.T, g *testkit.Gate, ref string, want ...string) {
	t.Helper()
	for _, who := range []string{"dana", "omar", "books", "chat", "audit", "ops"} {
		listed := strings.Contains(ask(t, g, who, "/calls", "").Body, ref)
		if read := ask(t, g, who, "/calls/"+ref, "").Code == 200; read != listed || read != slices.Contains(want, who) {
			t.Errorf("%s: listed %v, read %v", who, listed, read)
		}
	}
}

func TestAHiddenCallIsLikeNoCall(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{App: delegates, Site: gate("pay", tool, "approvers finance") + gate("open", tool, "")})
	ref, visible := open(t, g, "/pay/x", "c1"), open(t, g, "/open/x", "c2")
	wantSeenBy(t, g, ref, "dana", "books", "audit", "ops")
	binding, events := g.Call(t, "dana", ref).Binding, len(g.Events(t, ref))

	for who, behalf := range map[string]string{"omar": "", "chat": `"on_behalf_of":"dana",`} {
		decision := `{` + behalf + `"binding":"` + binding + `","decision":`
		for _, use := range [][2]string{
			{"/calls/%s", ""}, {"/evidence?call=%s", ""},
			{"/calls/%s/decision", decision + `"approve"}`},
			{"/calls/%s/decision", decision + `"approve","body_base64":"e30="}`},
			{"/calls/%s/decision", decision + `"reject"}`},
			{"/calls/%s/revoke", `{` + behalf + `"reason":"no"}`},
			{"/calls/%s/note", `{` + behalf + `"text":"no"}`},
			{"/calls/%s/reveal", `{` + behalf + `"binding":"` + strings.Repeat("0", 64) + `","number":1}`},
		} {
			hidden, absent := ask(t, g, who, fmt.Sprintf(use[0], ref), use[1]), ask(t, g, who, fmt.Sprintf(use[0], "0"+ref), use[1])
			if hidden.Code != 404 || hidden.Body != absent.Body {
				t.Errorf("%s, %s: got %d %s", who, use, hidden.Code, hidden.Body)
			}
		}
		for gate, status := range map[string]int{"pay": 400, "open": 409} {
			for _, decision := range []string{"approve", "reject"} {
				reply := ask(t, g, who, "/approvals", fmt.Sprintf(`{%s"agent":"bot","call_id":"c1","gate":%q,"method":"POST","url":"%s/pay/x",`+
					`"body_base64":"eyJzYWxhcnkiOjF9","decision":%q}`, behalf, gate, g.URL, decision))
				if reply.Code != status || strings.Contains(reply.Body, ref) {
					t.Errorf("%s in advance at %s: got %d %s", who, gate, reply.Code, reply.Body)
				}
			}
		}
		for route, status := range map[string]int{"/evidence": 403, "/evidence?from=0&limit=5": 403, "/evidence?call=" + visible: 200, "/calls?gate=pay": 200, "/calls?state=pending": 200} {
			if reply := ask(t, g, who, route, ""); reply.Code != status || strings.Contains(reply.Body, ref) {
				t.Errorf("%s, %s: got %d %s", who, route, reply.Code, reply.Body)
			}
		}
	}
	if out := g.Run(t, "omar", "calls").Want(t, 0, visible); strings.Contains(out.Stdout, ref) {
		t.Errorf("calls printed %s", out.Stdout)
	}
	g.Run(t, "omar", "show", ref).Want(t, 1, "no such call")
	if now := g.Events(t, ref); len(now) != events {
		t.Errorf("outsiders added to the call's evidence: %+v", now[events:])
	}
	tool.Want(t, "")

	g.Run(t, "ops", "freeze", "--gate", "pay", "--reason", "layoffs").Want(t, 0)
	for who, sees := range map[string]bool{"omar": false, "dana": true, "audit": true} {
		if body := ask(t, g, who, "/freezes", "").Body; strings.Contains(body, "layoffs") != sees {
			t.Errorf("%s: %s", who, body)
		}
	}
	g.Run(t, "ops", "unfreeze", "--gate", "pay").Want(t, 0)
	if reply := ask(t, g, "dana", "/evidence", ""); !strings.Contains(reply.Body, ref) {
		t.Errorf("an approver of every gate got %d", reply.Code)
	}
	g.Approve(t, "dana", ref)
	g.Send(t, testkit.Request{Path: "/pay/x", CallID: "c1", Body: `{"salary":1}`}).Want(t, 200, "executed")
	g.Run(t, "", "explain", "--gate", "pay", "--agent", "bot", "POST", "/pay/x").Want(t, 0, "approvers in finance")
	g.Check(t)
}

func TestPagesAreFullWhenMostCallsAreHidden(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gate("pay", tool, "approvers finance") + gate("open", tool, "")})
	var want []string
	for i := range 100 {
		if i%25 == 10 {
			want = slices.Insert(want, 0, open(t, g, "/open/x", fmt.Sprint(i)))
		} else {
			open(t, g, "/pay/x", fmt.Sprint(i))
		}
	}
	for _, query := range []string{"/calls?limit=2", "/calls?limit=2&state=pending"} {
		first := ask(t, g, "omar", query, "").Body
		next := gjson.Get(first, "next").Str
		second := ask(t, g, "omar", query+"&cursor="+next, "").Body
		got := gjson.Get(first, "calls.#.ref").Raw + gjson.Get(second, "calls.#.ref").Raw
		if got != fmt.Sprintf("[%q,%q][%q,%q]", want[0], want[1], want[2], want[3]) || next != want[2] || gjson.Get(second, "next").Str != "" {
			t.Errorf("%s: got %s and %s, want %s", query, first, second, want)
		}
	}
}

func TestAVoteFromOutsideTheGroupDoesNotCountAtTheSpend(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	restricted := testkit.Config{Site: gate("pay", tool, "approvers finance")}
	g := testkit.Start(t, testkit.Config{Site: gate("pay", tool, "")})
	r := testkit.Request{Path: "/pay/x", CallID: "c1", Body: `{}`}
	ref := g.Send(t, r).Want(t, 428, "pending").Ref
	g.Approve(t, "omar", ref)
	g.Reload(t, restricted)
	g.Send(t, r).Want(t, 428, "pending")

	g.Approve(t, "dana", ref)
	restricted.People = strings.Replace(testkit.StockPeople, `"dana"}} finance`, `"dana"}}`, 1)
	g.Reload(t, restricted)
	g.Send(t, r).Want(t, 428, "pending")
	tool.Want(t, "")

	g.Approve(t, "erin", ref)
	g.Send(t, r).Want(t, 200, "executed")
	g.Check(t)
}

func TestARemovedGateKeepsItsApprovers(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	config := func(site string) testkit.Config { return testkit.Config{App: delegates, Site: site} }
	g := testkit.Start(t, config(gate("pay", tool, "approvers support")+gate("open", tool, "")))
	ref, unrestricted := open(t, g, "/pay/x", "c1"), open(t, g, "/open/x", "c2")
	everyone := []string{"dana", "omar", "books", "chat", "audit", "ops"}
	g.Reload(t, config(gate("pay", tool, "approvers finance")))
	g.Reload(t, config(gate("other", tool, "")))
	g.Restart(t)
	wantSeenBy(t, g, ref, "dana", "books", "audit", "ops")
	wantSeenBy(t, g, unrestricted, everyone...)
	g.Reject(t, "dana", ref, "the gate is gone")

	g.Reload(t, config(gate("pay", tool, "")))
	g.Reload(t, config(gate("other", tool, "")))
	wantSeenBy(t, g, ref, everyone...)
}

func TestNotificationsStayWithAGatesApprovers(t *testing.T) {
	t.Parallel()
	tool, hook := testkit.NewTool(t, nil), testkit.NewTool(t, nil)
	app := delegates
	for name, lines := range map[string]string{
		"all": "all_calls", "all-of-finance": "all_calls\ngroup finance", "finance": "group finance", "support": "group support", "named": "",
	} {
		app += fmt.Sprintf("notify %s {\nwebhook %s/%[1]s\nsecret whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n%[3]s\n}\n", name, hook.URL, lines)
	}
	g := testkit.Start(t, testkit.Config{App: app + `approver both {{token "both"}} finance support`, Site: gate("pay", tool, `
		approvers finance
		tool support POST /pay/support {
			ask {
				from support
			}
		}
		tool named POST /pay/named {
			ask {
				notify named
			}
		}`) + gate("open", tool, `
		tool last POST /open/last {
			ask {
				notify named finance support
			}
		}`)})
	for _, path := range []string{"/pay/plain", "/pay/support", "/pay/named", "/open/last"} {
		open(t, g, path, path[strings.LastIndex(path, "/")+1:])
	}
	for name, want := range map[string]string{
		"all": "last", "support": "last", "named": "named last", "finance": "plain support named last", "all-of-finance": "plain support named last",
	} {
		var heard []string
		testkit.Eventually(t, name+" to hear of the last call", func() bool {
			heard = nil
			for _, r := range hook.Received("/" + name) {
				heard = append(heard, gjson.Get(r.Body, "data.call_id").Str)
			}
			return slices.Contains(heard, "last")
		})
		if got := strings.Join(heard, " "); got != want {
			t.Errorf("%s heard of %q, want %q", name, got, want)
		}
	}
}
