package policy_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/text"
)

var (
	allow = policy.Rule{Effect: evidence.Allow}
	deny  = policy.Rule{Effect: evidence.Deny}
)

func summary(v policy.Verdict) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s/%d %s", v.Tool, v.Effect, v.Approvals, v.Rule))
}

func TestMatchingHTTP(t *testing.T) {
	get := []string{"GET"}
	p := compile(t, false,
		policy.Tool{Name: "admin", Methods: []string{"*"}, Path: "/files/admin/**", Rules: []policy.Rule{deny}},
		policy.Tool{Name: "order", Methods: get, Path: "/orders/*", ReadOnly: true},
		policy.Tool{Name: "file", Methods: get, Path: "/files/**", ReadOnly: true},
		post("wire", "/wires", policy.Rule{Effect: evidence.Ask, Approvals: 2}),
		post("cancel", "/jobs/*:cancel", allow),
		post("note", "/notes/*", allow),
	)
	for request, want := range map[string]string{
		"GET /orders/1":       "order read_only/0",
		"HEAD /orders/1":      "order read_only/0",
		"GET /%6Frders/a%20b": "order read_only/0",
		"GET /files/a%20/..b": "file read_only/0",
		"GET /files":          "file read_only/0",
		"GET /files/a/b/":     "file read_only/0",
		"POST /wires":         "wire ask/2 wire#1",
		"POST /jobs/7:cancel": "cancel allow/0 cancel#1",
		"PUT /files/admin/x":  "admin deny/0 admin#1",
		"POST /jobs/7:delete": "unlisted ask/1",
		"POST /orders/1":      "unlisted ask/1",
		"GET /orders":         "unlisted ask/1",
		"GET /orders/":        "unlisted ask/1",
		"GET /orders/1/items": "unlisted ask/1",
		"GET /":               "unlisted ask/1",
		"OPTIONS *":           "unlisted ask/1",

		// Another spelling never opens the gate...
		"GET /ORDERS/1":       "unlisted ask/1",
		"GET /orders/1/":      "unlisted ask/1",
		"POST /Notes/1":       "unlisted ask/1",
		"GET /orders/1;x":     "order read_only/0",
		"GET /orders/1%3bx":   "order read_only/0",
		"GET /orders/1%2Fpay": "order ask/1 odd-path",
		"GET /orders/1%5Cpay": "order ask/1 odd-path",
		"POST /notes/a%2fb":   "note ask/1 odd-path",
		"GET /files/..%20/x":  "file ask/1 odd-path",
		"GET /files/%09../x":  "file ask/1 odd-path",
		"POST /notes/%20":     "note ask/1 odd-path",
		"POST /notes/.%20":    "note ask/1 odd-path",

		// ...and never escapes a stricter rule.
		"POST /Wires":                   "wire ask/2 wire#1",
		"POST /wires/":                  "wire ask/2 wire#1",
		"POST /wires;v=1":               "wire ask/2 wire#1",
		"post /wires":                   "wire ask/2 wire#1",
		"GET /files/ADMIN/x":            "admin deny/0 admin#1",
		"GET /files/admin%2Fx":          "admin deny/0 admin#1",
		"GET /files/public/..;/admin/x": "admin deny/0 admin#1",
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := summary(p.Judge(policy.Input{Tool: p.Match(method, path)})); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func TestLookalikeMeetsBothRequirements(t *testing.T) {
	ask := func(approvals int, from ...string) policy.Rule {
		return policy.Rule{Effect: evidence.Ask, Approvals: approvals, From: from, NotOwner: approvals == 1}
	}
	for want, rest := range map[string]policy.Rule{
		"ask 2 [security legal] true": ask(2),
		"ask 2 [legal] true":          ask(2, "finance", "legal"),
		"bad_request 0 [] true":       ask(2, "finance"),
	} {
		p := compile(t, false, post("keys", "/keys", ask(1, "security", "legal")), post("rest", "/**", rest))
		v := p.Judge(policy.Input{Tool: p.Match("POST", "/Keys")})
		if got := fmt.Sprint(v.Effect, " ", v.Approvals, " ", v.From, " ", v.NotOwner); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMatchingMCP(t *testing.T) {
	tools := []policy.Tool{
		{Name: "get_secret", Rules: []policy.Rule{deny}},
		{Name: "get_*", ReadOnly: true},
		{Name: "*_issue", Rules: []policy.Rule{{Effect: evidence.Allow, If: `tool == "open_issue" && !has(args.assignee)`}}},
	}
	for _, c := range []struct {
		name     string
		hinted   bool
		unlisted evidence.Effect
		want     string
	}{
		{name: "get_user", want: "get_user read_only/0"},
		{name: "get_secret", want: "get_secret deny/0 get_secret#1"},
		{name: "get_Secret", want: "get_Secret deny/0 get_secret#1"},
		{name: "GET_user", want: "GET_user ask/1"},
		{name: "open_issue", want: "open_issue allow/0 *_issue#1"},
		{name: "close_issue", hinted: true, want: "close_issue ask/1"},
		{name: "search", want: "search ask/1"},
		{name: "search", hinted: true, want: "search read_only/0"},
		{name: "GET_SECRET", hinted: true, want: "GET_SECRET deny/0 get_secret#1"},
		{name: "search", hinted: true, unlisted: evidence.Deny, want: "search deny/0"},
		{name: "GET_user", unlisted: evidence.Deny, want: "GET_user deny/0"},
	} {
		p, err := policy.Compile(policy.Config{Tools: tools, Unlisted: c.unlisted}, true, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := summary(p.Judge(policy.Input{Tool: p.MatchName(c.name), Name: c.name, Hinted: c.hinted})); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestVerdictCarriesTheRule(t *testing.T) {
	tool := post("refund", "/refunds",
		policy.Rule{Effect: evidence.Deny, If: `agent == "intern"`, Message: "Not you"},
		policy.Rule{
			Effect: evidence.Ask, If: `args.amount > 1000`, Name: "large", Approvals: 2, From: []string{"finance"},
			NotOwner: true, Notify: []string{"pager"}, ApprovalTTL: text.Duration(time.Minute),
		},
	)
	tool.ReadOnly = true
	p, err := policy.Compile(policy.Config{Tools: []policy.Tool{tool}, PendingTTL: text.Duration(time.Hour)}, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		in   policy.Input
		want policy.Verdict
	}{
		{body(`{"amount":1001}`), policy.Verdict{
			Effect: evidence.Ask, Rule: "large", Approvals: 2, From: []string{"finance"}, NotOwner: true,
			Notify: []string{"pager"}, ApprovalTTL: time.Minute,
		}},
		{body(`{"amount":1000}`), policy.Verdict{Effect: policy.Forward, ApprovalTTL: time.Hour}},
		{policy.Input{BodyUnknown: true}, policy.Verdict{Effect: evidence.Ask, Rule: "large", Approvals: 1, Provisional: true, ApprovalTTL: time.Hour}},
		{policy.Input{BodyUnknown: true, Agent: "intern"}, policy.Verdict{Effect: evidence.Deny, Rule: "refund#1", Message: "Not you", ApprovalTTL: time.Hour}},
	} {
		c.in.Tool = p.Match("POST", "/refunds")
		c.want.Tool, c.want.ReadOnly, c.want.PendingTTL = "refund", true, time.Hour
		if diff := cmp.Diff(c.want, p.Judge(c.in)); diff != "" {
			t.Error(diff)
		}
	}
}

type nobody struct{}

func (nobody) CheckQuorum(int, []string, bool) error { return errors.New("nobody can approve") }

func TestMistakesNameTheirLine(t *testing.T) {
	const here = "Caddyfile:7"
	rules := func(rules ...policy.Rule) []policy.Tool {
		rules[len(rules)-1].At = here
		return []policy.Tool{post("t", "/t", rules...)}
	}
	tools := func(tools ...policy.Tool) []policy.Tool {
		tools[len(tools)-1].At = here
		return tools
	}
	when := func(condition string) policy.Rule { return policy.Rule{Effect: evidence.Deny, If: condition} }
	readOnly := rules(deny)
	readOnly[0].ReadOnly = true
	for want, tools := range map[string][]policy.Tool{
		"column 9: Syntax error":        rules(when(`args.n >> 1`)),
		"undeclared reference to 'arg'": rules(when(`arg.n > 1`)),
		"no matching overload":          rules(when(`query.limit > 100`)),
		"must give true or false":       rules(when(`agent + "x"`)),
		"invalid matches argument":      rules(when(`agent.matches("(")`)),
		"rule 1 before it always does":  rules(allow, when(`args.n > 1`)),
		"rule 2 before it always does":  rules(when(`args.n > 1`), when(`true`), allow),
		"has the same condition":        rules(when(`args.n > 1`), when(` args.n > 1`)),
		"read_only would never apply":   readOnly,
		"nobody can approve":            rules(policy.Rule{Effect: evidence.Ask}),
		"are for ask, not allow":        rules(policy.Rule{Effect: evidence.Allow, Approvals: 2}),
		"a message is for deny":         rules(policy.Rule{Effect: evidence.Allow, Message: "x"}),
		"must be allow, ask or deny":    rules(policy.Rule{Effect: policy.Forward}),
		`earlier tool "all"`:            tools(post("all", "/a/**"), post("one", "/a/*/b")),
		`earlier tool "any"`:            tools(post("any", "/a/*"), post("one", "/a/b*")),
		"has the same name":             tools(post("a", "/a"), post("a", "/b")),
		"choose another":                tools(post("unlisted", "/a")),
		"must begin with /":             tools(post("a", "a")),
		"whole last segment":            tools(post("a", "/**/a")),
		"none of Caddy's placeholders":  tools(post("a", "/orders/{env.ID}")),
		"test the query in a condition": tools(post("a", "/a?b=1")),
		"needs a method and a path":     tools(policy.Tool{Name: "a"}),
		"write it in capitals":          tools(policy.Tool{Name: "a", Methods: []string{"get"}, Path: "/"}),
		"MCP gates only":                tools(policy.Tool{Name: "a", TrustInputs: true}),
	} {
		_, err := policy.Compile(policy.Config{Tools: tools}, false, nobody{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasSuffix(err.Error(), ", at "+here) {
			t.Errorf("got %v, want %q at %s", err, want, here)
		}
	}
}

func TestNarrowToolsMayPrecedeWideOnes(t *testing.T) {
	compile(t, false, post("a", "/a/b"), post("b", "/a/*"), post("c", "/a/*/**"), post("d", "/a/**"),
		policy.Tool{Name: "e", Methods: []string{"POST", "PUT"}, Path: "/a/**"})
}

func TestAListOfNamesIsItsToolsWrittenOut(t *testing.T) {
	named := func(name string) policy.Tool { return policy.Tool{Name: name, Rules: []policy.Rule{deny}} }
	if compile(t, true, named("a, b")).Digest() != compile(t, true, named("a"), named("b")).Digest() {
		t.Error("a list has another digest than its tools")
	}
}

// Stored approvals name the digest, which is the hash of this JSON.
func TestDigestsStayAsReleased(t *testing.T) {
	for released, p := range map[string]*policy.Policy{
		`{}`: compile(t, true),
		`{"tools":[{"name":"get_*","read_only":true},{"name":"rm","rules":[{"effect":"deny"}]}]}`: compile(t, true,
			policy.Tool{Name: "get_*", ReadOnly: true}, policy.Tool{Name: "rm", Rules: []policy.Rule{deny}}),
		`{"tools":[{"name":"a,b","methods":["POST"],"path":"/a","rules":[{"effect":"allow"}]}]}`: compile(t, false, post("a,b", "/a", allow)),
	} {
		if p.Digest() != fmt.Sprintf("%x", sha256.Sum256([]byte(released))) {
			t.Errorf("the digest is no longer that of %s", released)
		}
	}
}

func TestDigestFollowsMeaningNotPosition(t *testing.T) {
	moved := post("a", "/a", allow)
	moved.At = "Caddyfile:99"
	base := compile(t, false, post("a", "/a", allow)).Digest()
	if compile(t, false, moved).Digest() != base || compile(t, false, post("a", "/a", deny)).Digest() == base {
		t.Error("the digest must change with the rules, and only with them")
	}
}
