package policy_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const formType = "application/x-www-form-urlencoded"

// Caddy has placeholders named uuid and file, which must stay names here.
const formRules = `
	resume
	bind_header Account X-HTTP-Method-Override
	tool refund POST /refund/{uuid} {
		deny 'path.uuid == "house" || host != "127.0.0.1" || header[?"account"].orValue("") == "theirs"'
		ask 'int(form.amount) > 1000' {
			approvals 2
		}
		allow 'int(form.amount) <= 20'
	}
	tool file * /files/{file} {
		read_only 'method == "GET" && path.file != "secret"'
	}`

func TestRulesReadTheWholeRequest(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: site(tool, formRules)})
	refund := func(path, form string, headers ...string) testkit.Request {
		return testkit.Request{Path: "/refund/" + path, Body: form}.With("Content-Type", formType).With(headers...)
	}
	g.Send(t, refund("a", "amount=20", "Account", "ours")).Want(t, http.StatusOK, "executed")
	g.Send(t, refund("house", "amount=20")).Want(t, http.StatusForbidden, "denied")
	g.Send(t, refund("a", "amount=20", "Account", "theirs")).Want(t, http.StatusForbidden, "denied")
	g.Send(t, refund("a", "amount=20&amount=9000")).Want(t, http.StatusBadRequest, "bad_request")
	g.Send(t, refund("a?amount=9000", "amount=20")).Want(t, http.StatusBadRequest, "bad_request")
	pending(t, g, refund("a", "amount=21"))
	tool.Want(t, "", "amount=20")

	get := testkit.Request{Method: "GET", Path: "/files/notes"}
	g.Send(t, get).Want(t, http.StatusOK, "forwarded")
	pending(t, g, get.With("X-HTTP-Method-Override", "DELETE"))
	pending(t, g, testkit.Request{Method: "GET", Path: "/files/notes?_method=DELETE"})
	pending(t, g, testkit.Request{Method: "DELETE", Path: "/files/notes"})
	pending(t, g, testkit.Request{Method: "GET", Path: "/files/secret"})
	tool.Want(t, "", "amount=20", "")
	g.Check(t)
}

func TestEveryWayToACallReadsItAlike(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: site(tool, formRules)})
	refund := func(t *testing.T, form string) testkit.Request {
		return call(t, "refund", form).With("Content-Type", formType, "Account", "ours")
	}
	resume := func(ref string) testkit.Request {
		return testkit.Request{Path: "/.countersign/calls/" + ref + "/resume"}
	}
	describe := func(r testkit.Request) api.Approval {
		a := advance(g, r)
		a.ContentType, a.Headers = new(formType), map[string]string{"Account": r.Header["Account"]}
		return a
	}

	t.Run("an edit, and its resume", func(t *testing.T) {
		r := refund(t, "amount=500")
		ref := pending(t, g, r)
		testkit.WantProblem(t, try(t, g, "dana", ref, api.Decision{Body: []byte("amount=5&amount=9000")}), http.StatusBadRequest)
		testkit.Must(t, try(t, g, "dana", ref, api.Decision{Body: []byte("amount=9000")}))
		g.Send(t, resume(ref)).Want(t, http.StatusPreconditionRequired, "pending")
		tool.Want(t, r.Path)
		g.Approve(t, "erin", ref)
		g.Send(t, resume(ref).With("Account", "theirs")).Want(t, http.StatusOK, "executed")
		if got := tool.Want(t, r.Path, "amount=9000")[0].Header.Get("Account"); got != "ours" {
			t.Errorf("the tool got the account %q", got)
		}
	})
	t.Run("in advance", func(t *testing.T) {
		a := describe(refund(t, "amount=9000"))
		a.Body = []byte("amount=9000")
		wantCall(t, decideFirst(t, g, "dana", a), "pending", 2, "dana")
		_, err := g.Console("dana").DecideFirst(t.Context(), describe(refund(t, "amount=1").With("Account", "theirs")))
		testkit.WantProblem(t, err, http.StatusForbidden)
	})
	t.Run("in advance, by its digest", func(t *testing.T) {
		r := refund(t, "amount=9000")
		decideFirst(t, g, "dana", describe(r))
		wantCall(t, g.Call(t, "audit", pending(t, g, r)), "pending", 2, "dana")
		tool.Want(t, r.Path)
	})
	t.Run("after a reload", func(t *testing.T) {
		r := refund(t, "amount=500")
		ref := g.Approved(t, r)
		g.Reload(t, testkit.Config{Site: site(tool, strings.Replace(formRules, "> 1000", "> 100", 1))})
		wantCall(t, g.AwaitState(t, ref, "pending"), "pending", 2, "dana")
		g.Send(t, resume(ref)).Want(t, http.StatusPreconditionRequired, "pending")
		tool.Want(t, r.Path)
	})
	g.Check(t)
}

func TestValidateAndExplainFindMistakesInWhatIsRead(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.New(t, testkit.Config{})
	commands := [][]string{{"validate", "--config", "Caddyfile"}, {"explain", "--agent", "bot", "POST", "/w", "--form", "a=1"}}
	for options, want := range map[string]string{
		"tool w POST /w {\nallow 'args.path.startsWith(\"/ws/out/\")'\n}":            "use within(",
		"pass_header Account\ntool w POST /w {\ndeny '\"Account\" in header'\n}":     "add `bind_header Account`",
		"bind_header Cookie\ntool w POST /w {\ndeny 'header.cookie == \"admin\"'\n}": "is a secret",
		"tool w POST /w {\nread_only {$NOT_SET}\n}":                                  "is empty or not set",
	} {
		g.Configure(t, testkit.Config{Site: site(tool, options)})
		for _, command := range commands {
			r := g.Run(t, "", command...)
			if !strings.Contains(r.Stdout+r.Stderr, want) || (r.Status == 0) != (want == "use within(") {
				t.Errorf("%s: want %q, got %+v", command[0], want, r)
			}
		}
	}
}
