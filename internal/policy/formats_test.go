package policy_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	decode "github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/policy"
)

func quoted(s string) string {
	text, _ := json.Marshal(s)
	return string(text)
}

func TestRulesOnGraphQL(t *testing.T) {
	tool := func(name, readOnlyIf string, rules ...policy.Rule) policy.Tool {
		return policy.Tool{Name: name, Methods: []string{"GET", "POST"}, Path: "/" + name, Body: decode.GraphQL, ReadOnlyIf: readOnlyIf, Rules: rules}
	}
	const isQuery = `graphql.operation == "query"`
	p := compile(t, false, tool("reads", isQuery), tool("blind", "", rule(no, `agent == "bot"`), rule(yes, `"x" in graphql.fields`)), tool("lax", "", allow),
		tool("shop", isQuery, rule(yes, `"drop" in graphql.fields`), rule(no, `graphql.fields.all(f, f == "refund") && graphql.args.refund.amount <= 20`)))
	for _, c := range []struct{ tool, document, want string }{
		{"reads", `{ search(q: "mutation testing") }`, "reads read_only/0"},
		{"reads", `mutation { a }`, "reads ask/1"},
		{"reads", `{ a `, "reads ask/1 unclear"},
		{"reads", `{ a @mine }`, "reads ask/1 unclear"},
		{"shop", `mutation($n: Int = 20) { r: refund(amount: $n) }`, "shop allow/0 shop#2"},
		{"shop", `mutation { refund(amount: 21) }`, "shop ask/1"},
		{"shop", `mutation { a: refund(amount: 1) b: refund(amount: 1) }`, "shop bad_request/0 shop#2"},
		{"shop", `mutation { refund(amount: 1) @times(n: 9) }`, "shop ask/1 unclear"},
		{"shop", `mutation { refund: drop @mine }`, "shop deny/0 shop#1"},
		{"shop", `mutation { drop`, "shop bad_request/0 shop#1"},
		{"lax", `mutation { a }`, "lax allow/0 lax#1"},
		{"lax", `mutation { a`, "lax ask/1 unclear"},
		{"blind", `mutation { a`, "blind bad_request/0 blind#2"},
	} {
		for _, in := range []policy.Input{
			request("POST /"+c.tool, "application/json", `{"query":`+quoted(c.document)+`}`),
			request("GET /"+c.tool+"?query="+url.QueryEscape(c.document), "", ""),
		} {
			if v := judge(p, in); summary(v) != c.want {
				t.Errorf("%s %+v: got %q %s", in.Method, c, summary(v), v.Message)
			}
			in.BodyUnknown = true
			if v := judge(p, in); !v.Provisional || v.Effect != evidence.Ask {
				t.Errorf("%s %+v, with no body known: got %q", in.Method, c, summary(v))
			}
		}
	}
	if got := p.Match("POST", "/Shop/").Format(); got != decode.GraphQL || p.Match("POST", "/other").Format() != "" {
		t.Errorf("another spelling has the format %q", got)
	}
}

func TestRulesOnAPush(t *testing.T) {
	tool := post("push", "/**",
		rule(yes, `"closed" in header`), rule(yes, `git.updates.exists(u, u.delete)`),
		rule(no, `git.updates.all(u, u.ref.startsWith("refs/heads/bot/") && (u.create || u.old != u.new))`), policy.Rule{Effect: evidence.Ask, Approvals: 2})
	tool.Body = decode.Git
	p := compile(t, false, tool)
	commands := func(lines ...string) (out string) {
		for _, line := range lines {
			line = strings.Repeat(line[:1], 40) + " " + strings.Repeat(line[1:2], 40) + " refs/heads/" + line[3:]
			out += fmt.Sprintf("%04x%s", len(line)+4, line)
		}
		return out + "0000"
	}
	push := func(content string, headers ...string) policy.Input {
		return request("POST /r/git-receive-pack", decode.PushType, content, headers...)
	}
	for i, c := range []struct {
		in   policy.Input
		want string
	}{
		{push(commands("0a bot/x", "ab bot/y") + "PACK"), "push allow/0 push#3"},
		{push(commands("0a bot/x", "ab main")), "push ask/2 push#4"},
		{push(commands("a0 bot/x")), "push deny/0 push#2"},
		{push(commands("0a bot/x\x00push-options") + "0005x0000"), "push ask/2 push#4"},
		{push(commands("a0 bot/x\x00push-options") + "0005x0000"), "push deny/0 push#2"},
		{push(commands("0a bot/../main")), "push bad_request/0 push#2"},

		{push("0000"), "push read_only/0"},
		{push("0000", "closed: 1"), "push deny/0 push#1"},
		{push("0000" + commands("ab main")), "push bad_request/0 push#2"},
		{request("POST /r/delete", decode.PushType, "0000"), "push bad_request/0 push#2"},
		{request("POST /r/delete;/git-receive-pack", decode.PushType, "0000"), "push bad_request/0 push#2"},
		{request("POST /r/git-receive-pack?x=1", decode.PushType, "0000"), "push bad_request/0 push#2"},
	} {
		if v := judge(p, c.in); summary(v) != c.want {
			t.Errorf("%d: got %q %s, want %q", i, summary(v), v.Message, c.want)
		}
	}
	if v := judge(compile(t, false, post("push", "/**")), push("0000")); v.Effect != evidence.Ask {
		t.Errorf("with no body git, the probe gets %s", v.Effect)
	}
}

func TestRulesOnSQL(t *testing.T) {
	p := compile(t, true,
		policy.Tool{Name: "reads", ReadOnlyIf: `sql(args.q).read_only`},
		policy.Tool{Name: "lax", Rules: []policy.Rule{rule(no, `!("drop" in sql(args.q).verbs)`), allow}},
		policy.Tool{Name: "many", ReadOnlyIf: `args.q.all(q, sql(q).read_only)`},
		policy.Tool{Name: "strict", Rules: []policy.Rule{rule(yes, `"keys" in sql(args.q).tables || "setval" in sql(args.q).functions`), allow}})
	var many []string
	for i := range 8000 {
		many = append(many, fmt.Sprintf(`"SELECT %d"`, i))
	}
	for _, c := range []struct{ tool, q, want string }{
		{"reads", `"WITH a AS (SELECT 1) TABLE a"`, "reads read_only/0"},
		{"reads", `"SELECT 1; DROP TABLE t"`, "reads ask/1"},
		{"reads", `"SELEC 1"`, "reads ask/1 unclear"},
		{"reads", `["SELECT 1"]`, "reads ask/1 unclear"},
		{"lax", `"DROP TABLE"`, "lax ask/1 unclear"},
		{"many", `["SELECT 1","SELECT 2"]`, "many read_only/0"},
		{"many", "[" + strings.Join(many, ",") + "]", "many ask/1 unclear"},
		{"strict", `"TABLE keys"`, "strict deny/0 strict#1"},
		{"strict", `"SELECT setval('s', 1)"`, "strict deny/0 strict#1"},
		{"strict", `"TABLE keys /* /* */ */"`, "strict bad_request/0 strict#1"},
		{"strict", `7`, "strict policy_error/0 strict#1"},
		{"strict", `"TABLE t"`, "strict allow/0 strict#2"},
	} {
		if v := p.Judge(policy.Input{Tool: p.MatchName(c.tool), Name: c.tool, Args: []byte(`{"q":` + c.q + `}`)}); summary(v) != c.want {
			t.Errorf("%s %.60s: got %q %s, want %q", c.tool, c.q, summary(v), v.Message, c.want)
		}
	}
}

func TestMistakesAboutAFormat(t *testing.T) {
	with := func(format decode.Format, condition string) policy.Tool {
		tool := post("t", "/", rule(yes, condition))
		tool.Body = format
		return tool
	}
	for want, tool := range map[string]policy.Tool{
		"must be graphql or git": with("xml", ""),
		"needs `body git`":       with(decode.GraphQL, `size(git.updates) > 1`),
		"needs `body graphql`":   with("", `graphql.operation == "query"`),
		"graphql has no field:":  with(decode.GraphQL, `has(graphql.field)`),
		"sql has no readonly":    with("", `sql(args.q).readonly`),
		`so write "drop"`:        with("", `sql(args.q).verbs.exists(v, v in ["DROP"])`),
		"is for HTTP gates":      {Name: "t", Body: decode.Git},
	} {
		_, err := policy.Compile(policy.Config{Tools: []policy.Tool{tool}}, tool.Path == "", nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
