package policy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// gates expands each <MATCHER NAME> in a site to a gate in front of tool.
func gates(tool *testkit.Tool, site string) string {
	return strings.NewReplacer("<", "countersign ", ">", " {\nreverse_proxy "+tool.Addr+"\n}", ";", "\n").Replace(site)
}

func TestAGateThatNoRequestReachesIsRefused(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	const named = "&(one) {;<first>;};&(two) {;<second>;}"
	for name, site := range map[string]string{
		"no matchers":           "<first>;<second>",
		"a handler between":     "route {;<first>;header X y;</b second>;}",
		"one path":              "</a/* first>;</a/* second>",
		"one named matcher":     "@m header X-Team a;<@m first>;<@m second>",
		"every path":            "</* first>;<second>",
		"a wider path first":    "route {;</a/* first>;</A/b/* second>;}",
		"more methods first":    "@wide method POST PUT;@narrow {;method PUT;path /b;};<@wide first>;<@narrow second>",
		"in one handle":         "handle /a/* {;<first>;<second>;}",
		"handle runs first":     "</b second>;handle {;<first>;}",
		"two handles":           "handle /a/* {;<first>;};handle_path /a/* {;<second>;}",
		"a third gate between":  "route {;</a first>;handle_path /c/* {;<third>;};</a second>;}",
		"after an open handle":  "handle /c {;header X y;};handle {;<first>;};handle {;<second>;}",
		"named routes":          "invoke one;invoke two",
		"among the error pages": "handle_errors {;<first>;<second>;}",
	} {
		t.Run(name, func(t *testing.T) {
			c := testkit.Config{Site: gates(tool, site)}
			if strings.Contains(site, "invoke") {
				c.Sites = gates(tool, named)
			}
			testkit.New(t, c).Run(t, "", "validate").Want(t, 1, "no request can reach gate second, because gate first", "matcher")
		})
	}

	t.Run("behind the console", func(t *testing.T) {
		g := testkit.New(t, testkit.Config{Site: gates(tool, "</a second>;countersign_console")})
		g.Run(t, "", "validate").Want(t, 1, "no request can reach gate second, because countersign_console")
	})

	t.Run("JSON, run and reload", func(t *testing.T) {
		bad := testkit.Config{Site: gates(tool, "<first>;<second>")}
		g := testkit.New(t, bad)
		g.WriteFile(t, "caddy.json", g.Run(t, "", "adapt").Want(t, 0).Stdout)
		g.Run(t, "", "validate", "--config", "caddy.json").Want(t, 1, "gate second, because gate first")
		g.Run(t, "", "run", "--config", "caddy.json").Want(t, 1, "gate second, because gate first")

		// Caddy reads keys in any case.
		g.Configure(t, testkit.Config{Site: gates(tool, "</a first>;<second>")})
		g.WriteFile(t, "caddy.json", strings.ReplaceAll(g.Run(t, "", "adapt").Want(t, 0).Stdout, `"match"`, `"Match"`))
		g.Run(t, "", "validate", "--config", "caddy.json").Want(t, 0)

		g.Configure(t, testkit.Config{Site: gates(tool, "<first>")})
		g.Start(t)
		g.TryReload(t, bad).Want(t, 1, "gate second, because gate first")
		pending(t, g, call(t, "a", "{}"))
		tool.Want(t, "")
	})
}

func TestGatesThatRequestsReachStillLoad(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gates(tool, "<first>")})
	for name, site := range map[string]string{
		"two paths":                 "</a/* first>;</b/* second>",
		"a default, written first":  "<first>;</b/* second>",
		"a default, written last":   "</a/* first>;<second>",
		"a narrower path first":     "route {;</b/y/* first>;</b/* second>;}",
		"a path that is not a stem": "route {;</b first>;</b* second>;}",
		"one path of two":           "@two path /a/* /b/*;route {;</a/* first>;<@two second>;}",
		"two hosts":                 "@a host a.test;@b host 127.0.0.1;<@a first>;<@b second>",
		"two negations":             "@a not path /b/*;@b not path /a/*;<@a first>;<@b second>",
		"one condition of two":      "@a {;path /b/*;method PUT;};route {;<@a first>;</b/* second>;}",
		"handles":                   "handle /a/* {;<first>;};handle {;<second>;}",
		"a matcher inside a handle": "handle {;</a/* first>;};<second>",
		"past an open handle":       "handle /b/* {;header X y;};handle {;<first>;};<second>",
		"after a rewrite":           "route {;</a first>;rewrite /b/x /a;</a second>;}",
		"one gate twice":            "<second>;<second>",
		"beside the console":        "countersign_console /console/*;<second>",
	} {
		t.Run(name, func(t *testing.T) {
			g.Reload(t, testkit.Config{Site: gates(tool, site)})
			r := call(t, "b", "{}")
			r.Path = "/b/x"
			if got := g.Call(t, "audit", pending(t, g, r)).Gate; got != "second" {
				t.Errorf("the call went to gate %s", got)
			}
		})
	}
	tool.Want(t, "")
}

func TestAListOfToolsSharesItsRules(t *testing.T) {
	t.Parallel()
	for _, list := range []string{"write_file,edit_*", "write_file, edit_*", `"write_file, edit_*"`, "write_file , rm ,edit_*"} {
		t.Run(list, func(t *testing.T) {
			tool := testkit.NewTool(t, nil)
			g := testkit.Start(t, testkit.Config{Site: site(tool, "mcp\nhold 0\ntool "+list+" {\ndeny\n}")})
			for name, want := range map[string]string{"write_file": "denied", "edit_file": "denied", "Edit_File": "denied", "read_file": "pending"} {
				reply := g.Send(t, testkit.Request{
					Path: "/mcp", CallID: name, Header: map[string]string{"Accept": "application/json, text/event-stream"},
					Body: fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q}}`, name),
				})
				if reply.Status != want {
					t.Errorf("%s is %s, want %s", name, reply.Status, want)
				}
			}
			tool.Want(t, "")
		})
	}
}

func TestAListOfMethodsMayHaveSpaces(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: site(tool, "tool put,post PUT, POST /a/* {\ndeny\n}")})
	g.Send(t, call(t, "a", "{}")).Want(t, http.StatusForbidden, "denied")
	tool.Want(t, "")
}

func TestAListThatWouldMatchNothingIsRefused(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	const from = "tool a POST /a {\nask {\nfrom finance\n}\n}"
	oidc := func(line string) string {
		return "oidc {\nissuer http://127.0.0.1:1\nclient_id console\n" + line + "\n}"
	}
	for name, c := range map[string]struct{ app, gate, want string }{
		"an empty item":      {"", "mcp\ntool a,,b", "empty"},
		"a final comma":      {"", "mcp\ntool a,", "empty"},
		"a name twice":       {"", "mcp\ntool a,b\ntool b", "same name"},
		"alternatives":       {"", "mcp\ntool a|b", "commas"},
		"braces":             {"", "mcp\ntool {read,write}_file", "commas"},
		"keys of _meta":      {"", "mcp\nbind_meta tenant,user", "with spaces"},
		"MCP methods":        {"", "mcp\npass_method x/a, x/b", "with spaces"},
		"groups":             {`approver kim {{token "kim"}} finance,legal`, from, "with spaces"},
		"groups, and spaces": {`approver kim {{token "kim"}} finance, legal`, from, "with spaces"},
		"claimed groups":     {oidc("allow_group finance,legal"), from, "with spaces"},
		"two claimed groups": {oidc("allow_group legal, finance"), "", "a line of its own"},
		"groups of a header": {"approver_from {a} {\ngroups_from {b}\nallow_group x,y\n}", "", "a line of its own"},
		"people":             {oidc("allow kim@example.com,lee@example.com"), "", "a line of their own"},
		"owners":             {"agent bot {\nowner dana,erin\n}", "", "one owner"},
	} {
		t.Run(name, func(t *testing.T) {
			g := testkit.New(t, testkit.Config{App: c.app, Site: site(tool, c.gate)})
			g.Run(t, "", "validate").Want(t, 1, c.want, "Caddyfile:")
		})
	}

	t.Run("a name may hold a comma", func(t *testing.T) {
		g := testkit.New(t, testkit.Config{
			App:  oidc("allow_group cn=legal,dc=example\ngroup cn=other,dc=example\nallow \"Doe, Kim\"") + "\nagent bot {\nowner \"Doe, Kim\"\n}",
			Site: site(tool, "tool a POST /a {\nask {\nfrom cn=legal,dc=example finance\nnot_owner\n}\n}"),
		})
		g.Run(t, "", "validate").Want(t, 0)
	})
}

func TestAnEmptyVariableShiftsNoArgument(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	const word = "payments-approvers" // long enough for a token
	env := []string{"EMPTY=", "SET=" + testkit.Token("kim"), "WORD=" + word, "BOTH=kim " + testkit.Token("kim"), "LINES=\n\n"}
	validate := func(t *testing.T, app, gate string) testkit.Result {
		g := testkit.New(t, testkit.Config{App: app, Site: site(tool, gate), Env: env})
		g.WriteFile(t, "people", "approver kim {$UNSET} "+word)
		return g.Run(t, "", "validate")
	}
	provider := func(line string) string { return "approver_from {a} {\ngroups_from {b}\n" + line + "\n}" }

	for _, app := range []string{
		"approver kim {$UNSET} finance",
		"approver kim {$UNSET} " + word,
		"approver kim {$EMPTY} {$WORD}",
		"approver kim {$UNSET:} " + word + " # a comment",
		`approver "Kim Doe" {$UNSET} ` + word,
		"approver {$UNSET} {$SET} " + word,
		"{$LINES}\napprover kim {$UNSET} " + word,
		"import people",
		"delegate app {$UNSET} " + word,
		"auditor ci {$UNSET} " + word,
		"operator oncall {$UNSET} " + word,
		"agent {$UNSET} {$SET}",
		"agent batch {$UNSET}",
		provider("allow {$UNSET} finance"),
		provider("allow_group {$UNSET} finance"),
		provider("allow kim\ngroup {$UNSET} finance"),
	} {
		t.Run(app, func(t *testing.T) {
			if r := validate(t, app, "").Want(t, 1, "is empty or not set", "{$"); strings.Contains(r.Stderr, testkit.Token("kim")) {
				t.Errorf("the error quotes a token: %s", r.Stderr)
			}
		})
	}

	t.Run("a condition", func(t *testing.T) {
		validate(t, "", "tool a POST /a {\nallow {$UNSET}\n}").Want(t, 1, "{$UNSET} is empty or not set", "Caddyfile:")
	})

	// A config that was adapted elsewhere, or came through a snippet, no longer shows the variable.
	for _, role := range []string{"approver", "agent"} {
		t.Run("a group as the token of an "+role, func(t *testing.T) {
			validate(t, role+" kim "+word+"\napprover lee {$SET} "+word, "").Want(t, 1, "its token is the name of a group")
		})
	}

	for _, app := range []string{
		"approver kim " + word + " finance",
		"approver kim {$SET} {$UNSET} finance",
		"approver {$BOTH} {$UNSET}",
		"approver kim {$UNSET:" + word + "} finance",
		"approver kim {$SET}{$UNSET}",
		"# approver kim {$UNSET} " + word + "\napprover kim " + word,
		"agent batch {$UNSET} {$SET}",
		"agent batch {$UNSET}\nagent batch {$SET}",
		"agent batch {$UNSET} {\ncertificate CN=batch\n}",
		"agent batch",
		"agent batch # {$UNSET}",
		"{$UNSET} approver kim " + word,
	} {
		t.Run("loads: "+app, func(t *testing.T) { validate(t, app, "").Want(t, 0) })
	}
}
