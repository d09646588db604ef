package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/policy"
)

const formType = "application/x-www-form-urlencoded"

func rule(effect evidence.Effect, condition string) policy.Rule {
	return policy.Rule{Effect: effect, If: condition}
}

// request takes "METHOD /path?query", and headers as "name: value".
func request(line, contentType, content string, headers ...string) policy.Input {
	in := policy.Input{ContentType: contentType, Args: []byte(content), Agent: "bot"}
	in.Method, in.Path, _ = strings.Cut(line, " ")
	in.Path, in.RawQuery, _ = strings.Cut(in.Path, "?")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		in.Fields = append(in.Fields, approval.Field{Namespace: approval.Header, Name: name, Value: value})
	}
	return in
}

func judge(p *policy.Policy, in policy.Input) policy.Verdict {
	in.Tool = p.Match(in.Method, in.Path)
	return p.Judge(in)
}

// holds evaluates a condition of a tool that takes every request.
func holds(t *testing.T, condition string, in policy.Input) policy.Verdict {
	t.Helper()
	tool := policy.Tool{Name: "t", Methods: []string{"*"}, Path: "/**", Rules: []policy.Rule{rule(yes, condition), rule(no, "")}}
	return judge(compile(t, false, tool), in)
}

func TestNamesInAPath(t *testing.T) {
	for _, c := range []struct {
		pattern, path, condition string
		opaque                   bool
		want                     evidence.Effect
	}{
		{"/orders/{id}", "/orders/a%20b", `path.id == "a b"`, false, yes},
		{"/orders/{id}", "/orders/AB", `path.id == "ab"`, false, no},
		{"/{org}/{repo}.git/x", "/acme/shop.git.git/x", `path.org + path.repo == "acmeshop.git"`, false, yes},
		{"/jobs/j{job-id}:cancel", "/jobs/j7:cancel", `path["job-id"] == "7"`, false, yes},
		{"/b/{key...}", "/b/x/y.txt", `path.key == "x/y.txt"`, false, yes},
		{"/b/{key...}", "/b", `path.key == ""`, false, yes},

		// Another spelling meets the same rule, or is refused.
		{"/repos/{name}", "/Repos/prod/", `path.name == "prod"`, false, yes},
		{"/repos/{name}/**", "/repos/prod/a%2Fb", `path.name == "prod"`, false, yes},
		{"/repos/{name}", "/repos/prod;x", `path.name == "prod"`, false, ambiguous},
		{"/repos/{name}", "/repos/prod%20", `path.name == "prod"`, false, ambiguous},
		{"/repos/{name}", "/repos%2Fprod", `path.name == "prod"`, false, ambiguous},
		{"/repos/{name}/**", "/repos/dev/..%20/prod", `path.name == "prod"`, false, ambiguous},
		{"/{repo}.git", "/prod.GIT", `path.repo == "prod"`, false, ambiguous},
		{"/b/{key...}", "/b/x/y;z", `path.key == "x/y"`, false, ambiguous},
		{"/b/{key...}", "/b/x%2Fy;z", `path.key == "x/y;z"`, true, yes},
		{"/b/{dir}/k", "/b/x%2Fk", `path.dir == "x"`, true, ambiguous},
	} {
		tool := post("t", c.pattern, rule(yes, c.condition), rule(no, ""))
		p, err := policy.Compile(policy.Config{Tools: []policy.Tool{tool}, Opaque: c.opaque}, false, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := judge(p, request("POST "+c.path, "", "")); got.Effect != c.want {
			t.Errorf("%+v: got %s %s", c, got.Effect, got.Message)
		}
	}
}

func TestEscapedBracesStayLiteral(t *testing.T) {
	p := compile(t, false, post("t", "/%7Bid%7D", allow))
	if p.Match("POST", "/%7Bid%7D") == nil || p.Match("POST", "/7") != nil {
		t.Error("an escaped brace was taken for a name")
	}
}

func TestMethodHostAndHeaders(t *testing.T) {
	with := func(in policy.Input, change func(*policy.Input)) policy.Input {
		change(&in)
		return in
	}
	get := func(headers ...string) policy.Input { return request("GET /", "", "", headers...) }
	const isDelete, account = `method == "DELETE"`, `header[?"Stripe-Account"].orValue("") == "acct_1"`
	for i, c := range []struct {
		condition string
		in        policy.Input
		want      evidence.Effect
	}{
		{isDelete, request("DELETE /", "", ""), yes},
		{isDelete, request("POST /", formType, "method=DELETE"), no},
		{isDelete, request("POST /", "application/json", `{"a":1}`), no},
		{isDelete, request("POST /", "image/png", "\xff"), no},
		{isDelete, request("delete /", "", ""), ambiguous},
		{isDelete, request("GET /?_method=DELETE", "", ""), ambiguous},
		{isDelete, request("POST /", formType, ".method=DELETE"), ambiguous},
		{isDelete, request("POST /", "", "_method=DELETE"), ambiguous},
		{isDelete, request("POST /", "application/json", `{"_method":"DELETE"}`), ambiguous},
		{isDelete, with(get(), func(in *policy.Input) { in.Overridden = true }), ambiguous},

		{`host == "a.test"`, with(get(), func(in *policy.Input) { in.Host = "a.test.:8443" }), yes},
		{`host == "::1"`, with(get(), func(in *policy.Input) { in.Host = "[::1]:80" }), yes},

		{account, get("stripe-account: acct_1"), yes},
		{account, get(), no},
		{`"STRIPE-account" in header`, get("stripe-account: "), yes},
		{`header["stripe-account"] == "x"`, get(), failed},
		{account, get("stripe-account: acct_2\nacct_1"), ambiguous},
		{account, get("stripe_account: acct_1"), ambiguous},
		{account, get("stripe-account: acct_2", "stripe.account: acct_1"), ambiguous},
		{account, with(get("stripe-account: 0f"), func(in *policy.Input) { in.Fields[0].Namespace = approval.Credential }), failed},
		{`"name" in header`, with(get("name: x"), func(in *policy.Input) { in.Fields[0].Namespace = approval.MCP }), no},
	} {
		if got := holds(t, c.condition, c.in); got.Effect != c.want {
			t.Errorf("%d: %s: got %s %s, want %s", i, c.condition, got.Effect, got.Message, c.want)
		}
	}
}

func TestConditionsOnAForm(t *testing.T) {
	const large, upload = `int(form.amount) > 20`, "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.txt\"\r\n" +
		"Content-Type: text/plain\r\n\r\nabc\r\n--b\r\nContent-Disposition: form-data; name=\"amount\"\r\n\r\n21\r\n--b--\r\n"
	form := func(content string) policy.Input { return request("POST /", formType, content) }
	for i, c := range []struct {
		condition string
		in        policy.Input
		want      evidence.Effect
	}{
		{large, form("amount=21"), yes},
		{large, form("%61mount=20&amount_details=9&expand[]=a&expand[]=b"), no},
		{large, request("POST /?expand=x", formType, "amount=20"), no},
		{`form["metadata[a]"] == "x y"`, form("metadata%5Ba%5D=x+y&metadata[b]=z"), yes},
		{`has(form.amount)`, request("POST /", "", ""), no},
		{large + ` && form.f.filename == "a.txt" && form.f.size == 3 && form.f.content_type == "text/plain" && form.f.sha256.startsWith("ba7816bf")`,
			request("POST /", "multipart/form-data; boundary=b", upload), yes},
		{`form.f == "abc"`, request("POST /", "multipart/form-data; boundary=b", upload), failed},
		{large, form("charge=x"), failed},
		{large, request("POST /", "application/json", `{"amount":1}`), failed},
		{`args.amount > 20`, form("amount=1"), failed},

		{large, form("amount=1&amount=5000"), ambiguous},
		{large, form("amount=1&Amount=5000"), ambiguous},
		{large, form("amount=1&[amount]=5000"), ambiguous},
		{large, form("amount=1&amount[]=5000"), ambiguous},
		{large, form("amount=1&+amount=5000"), ambiguous},
		{large, form("amount=1&amount%00x=5000"), ambiguous},
		{`has(form.transfer_data)`, form("transfer_data[destination]=x"), ambiguous},
		{`has(form.transfer_data)`, form("transfer.data=x"), ambiguous},
		{large, form("amount=1&_method=DELETE"), ambiguous},
		{large, request("POST /?_method=DELETE", formType, "amount=1"), ambiguous},
		{large, request("POST /?amount=5000", formType, "amount=1"), ambiguous},
		{`has(form.amount)`, request("POST /?amount=5000", formType, ""), ambiguous},
		{`form.exists(name, name != "amount")`, request("POST /?destination=x", formType, "amount=1"), yes},
		{large, request("POST /", formType, "amount=1", "content-encoding: gzip"), ambiguous},
		{large + ` && false`, form("amount=1;amount=5000"), ambiguous},
	} {
		if got := holds(t, c.condition, c.in); got.Effect != c.want {
			t.Errorf("%d: %s on %q: got %s %s, want %s", i, c.condition, c.in.Args, got.Effect, got.Message, c.want)
		}
	}
}

func TestWithin(t *testing.T) {
	for want, pairs := range map[evidence.Effect][]string{
		yes: {"/ws/out/a|/ws/out", "/ws/out|/ws/out/", "/ws//out/./x/../a b.txt|/ws/out", "/../ws/out/a|/ws/out", "/a|/", "out/a|./out", "a|.",
			"/ws/out/..a/100%.txt|/ws/out", "/ws/out/.../a~|/ws/out", `/ws/out/a "b"|/ws/out`},
		no: {"/ws/out/../src/x|/ws/out", "/ws/output|/ws/out", "/ws|/ws/out", "/ws/out/..|/ws/out", "out/../src|out", "/WS/out/a|/ws/out"},
		ambiguous: {"out/a|/ws/out", "/ws/out/a|out", "../ws/out|out", "a/../..|.", "|.", `/ws/out/..\src|/ws/out`, "/ws/out/%2e%2e/x|/ws/out", "~/x|.",
			"/ws/out/.. /x|/ws/out", "/ws/x\x00/../out/a|/ws/out", "file:///etc/x|.", "C:/x|.", "$HOME/x|.", " /etc/x|.",
			`/ws/out/.."|/ws/out`, "/ws/out/..\ufeff|/ws/out", "..'|.", "/etc/key |/etc/key", "/etc'|/etc", "\u00a0/etc/x|.", "\ufeff/etc/x|."},
		failed: {"/a|"},
	} {
		for _, pair := range pairs {
			path, dir, _ := strings.Cut(pair, "|")
			in := body(strings.ReplaceAll(fmt.Sprintf(`{"path":%q,"dir":%q}`, path, dir), `\x00`, `\u0000`))
			if got := evaluate(t, `within(args.path, args.dir)`, in); got.Effect != want {
				t.Errorf("%q: got %s %s, want %s", pair, got.Effect, got.Message, want)
			}
		}
	}
	if got := evaluate(t, `within(args.path, "/")`, body(`{"path":["/a"]}`)); got.Effect != failed {
		t.Errorf("a list for a path: got %s", got.Effect)
	}
}

func TestAnUnclearPathGoesToAPerson(t *testing.T) {
	for condition, want := range map[string]string{
		`within(args.path, "/ws/out")`:                             "t ask/1 unclear",
		`!within(args.path, "/etc")`:                               "t ask/1 unclear",
		`within(args.path, "/ws/out") || within(args.path, "out")`: "t allow/0 t#1",
	} {
		p := compile(t, false, post("t", "/", rule(evidence.Allow, condition), allow))
		if got := summary(judge(p, request("POST /", "application/json", `{"path":"out/a"}`))); got != want {
			t.Errorf("%s: got %q, want %q", condition, got, want)
		}
	}
}

func TestReadOnlyWithACondition(t *testing.T) {
	tool := func(name string, last ...policy.Rule) policy.Tool {
		tool := post(name, "/"+name+"/**", append([]policy.Rule{rule(evidence.Deny, `"secret" in query`)}, last...)...)
		tool.ReadOnlyIf = `"peek" in query || args.dry_run || "late" in query`
		return tool
	}
	p := compile(t, false, tool("plain"), tool("two", policy.Rule{Effect: evidence.Ask, Approvals: 2}), tool("lax", allow))
	for _, c := range []struct{ target, content, want string }{
		{"/plain", `{"dry_run":true}`, "plain read_only/0"},
		{"/plain", `{"dry_run":false}`, "plain ask/1"},
		{"/plain?secret", `{"dry_run":true}`, "plain deny/0 plain#1"},
		{"/plain", `{}`, "plain ask/1 unclear"},
		{"/plain", `{"dry_run":true,"Dry_run":false}`, "plain ask/1 unclear"},
		{"/plain/a;b", `{"dry_run":true}`, "plain ask/1 odd-path"},
		{"/Plain", `{"dry_run":true}`, "unlisted ask/1"},
		{"/two", `{"dry_run":true}`, "two read_only/0"},
		{"/two", `{"dry_run":false}`, "two ask/2 two#2"},
		{"/two", `{}`, "two ask/2 two#2"},
		{"/lax", `{"dry_run":false}`, "lax allow/0 lax#2"},
		{"/lax", `{}`, "lax ask/1 unclear"},
	} {
		v := judge(p, request("POST "+c.target, "application/json", c.content))
		// The checker fails a call that is declared read-only and waits under no rule.
		if summary(v) != c.want || v.ReadOnly != (v.Effect == policy.Forward) {
			t.Errorf("%+v: got %q, ReadOnly %t", c, summary(v), v.ReadOnly)
		}
	}
	for target, provisional := range map[string]bool{"/lax": true, "/lax?late": true, "/lax?peek": false} {
		in := request("POST "+target, "application/json", "")
		in.BodyUnknown = true
		if v := judge(p, in); v.Provisional != provisional || (v.Effect == evidence.Ask) != provisional {
			t.Errorf("%s with no body known: got %+v", target, v)
		}
	}
}

func TestAFormThatIsNotKnownDecidesNothing(t *testing.T) {
	in := request("POST /", formType, "")
	in.BodyUnknown = true
	for _, condition := range []string{`has(form.a) && false`, `method == "DELETE"`} {
		if v := holds(t, condition, in); v.Effect != evidence.Ask || !v.Provisional {
			t.Errorf("%s: got %+v", condition, v)
		}
	}
}

// These names were free for loops before they were variables.
func TestALoopMayHideAVariable(t *testing.T) {
	in := body(`{"all":[{"name":"a"}]}`)
	for _, name := range []string{"path", "header", "form", "method", "host", "git", "graphql", "sql", "within"} {
		condition := fmt.Sprintf(`args.all.all(%s, %[1]s.name == "a")`, name)
		if got := evaluate(t, condition, in); got.Effect != yes {
			t.Errorf("%s: got %s %s", condition, got.Effect, got.Message)
		}
		if err := compile(t, true, policy.Tool{Name: "t", Rules: []policy.Rule{rule(yes, condition)}}).CheckHeaders(func(name string) error {
			return fmt.Errorf("it reads the header %s", name)
		}); err != nil {
			t.Error(err)
		}
	}
}

func TestMistakesInWhatIsRead(t *testing.T) {
	both := post("t", "/")
	both.ReadOnly, both.ReadOnlyIf = true, "true"
	for want, tool := range map[string]policy.Tool{
		"has no {idd}":           post("t", "/{id}", rule(yes, `path.idd == "1"`)),
		"write args.path":        post("t", "/*", rule(yes, `path.id == "1"`)),
		"name the whole segment": post("t", "/{a}.{b}", rule(yes, `path.a == "1"`)),
		"has {ID} twice":         post("t", "/{id}/{ID}"),
		"can't touch another":    post("t", "/{a}{b}"),
		"whole last segment":     post("t", "/{a...}/b"),
		"keep one":               both,
		"has no form":            {Name: "t", Rules: []policy.Rule{rule(yes, `has(form.a)`)}},
		"read_only: bad":         {Name: "t", ReadOnlyIf: "1"},
	} {
		_, err := policy.Compile(policy.Config{Tools: []policy.Tool{tool}}, tool.Path == "", nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWarningOfAPrefixTest(t *testing.T) {
	for condition, warns := range map[string]bool{
		`args.path.startsWith("/ws/out/")`:             true,
		`args.target.startsWith("/ws/" + agent)`:       true,
		`args["filePath"].startsWith("out/")`:          true,
		`args.to.all(p, p.startsWith("./out/"))`:       true,
		`args.to.matches("^/ws/out/.*$")`:              true,
		`args.to.matches("^/ws/out/[a-z]+$")`:          false,
		`args.outDir.startsWith("out")`:                true,
		`args.profile.startsWith("dev")`:               false,
		`args.branch.startsWith(agent + "/")`:          false,
		`args.ref.startsWith("refs/heads/bot/")`:       false,
		`args.url.startsWith("https://a.test/")`:       false,
		`within(args.path, "/ws") && args.n.size()> 0`: false,
	} {
		got := compile(t, false, post("t", "/", rule(no, condition))).Warnings()
		if len(got) > 0 != warns || warns && !strings.HasPrefix(got[0], `tool "t", rule 1: `) {
			t.Errorf("%s: got %q", condition, got)
		}
	}
	if got := compile(t, false, post("t", "/", policy.Rule{Effect: yes, Message: `method == "PUT"`})).Warnings(); len(got) != 1 {
		t.Errorf("a condition in the place of a message: got %q", got)
	}
}
