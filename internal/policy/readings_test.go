package policy_test

import (
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/policy"
)

func TestEveryReadingOfAPathCounts(t *testing.T) {
	read := func(name, path string, rules ...policy.Rule) policy.Tool {
		return policy.Tool{Name: name, Methods: []string{"GET"}, Path: path, ReadOnly: true, Rules: rules}
	}
	tools := []policy.Tool{
		{Name: "secret", Methods: []string{"*"}, Path: "/b/*/secret", Rules: []policy.Rule{deny}},
		read("object", "/b/**"),
		read("project", "/projects/*"),
		read("search", "/search/**", policy.Rule{Effect: evidence.Deny, If: `"all" in query`}),
		read("count", "/count/**", policy.Rule{Effect: evidence.Allow, If: `agent == ""`}),
		post("issue", "/projects/*/issues", allow),
	}
	for _, c := range []struct{ request, usual, opaque string }{
		{"GET /b/a;b.txt", "object read_only/0", "object read_only/0"},
		{"GET /b/a%2Fb%5Cc/", "object read_only/0", "object read_only/0"},
		{"GET /projects/a;v=1", "project read_only/0", "project read_only/0"},
		{"GET /projects/a%2Fb", "project ask/1 odd-path", "project read_only/0"},
		{"POST /projects/a%2Fb/issues", "issue ask/1 odd-path", "issue allow/0 issue#1"},
		{"GET /b;x/k", "unlisted ask/1", "unlisted ask/1"},
		{"GET /search/a%2Fb", "search read_only/0", "search read_only/0"},
		{"GET /search/a;all=1", "search ask/1 odd-path", "search read_only/0"},
		{"GET /count/a;b", "count ask/1 odd-path", "count allow/0 count#1"},
		{"GET /b/a/;x/k", "object ask/1 odd-path", "object read_only/0"},
		{"GET /b/a%00", "object ask/1 odd-path", "object ask/1 odd-path"},
		{"GET /b/a%2F..%20%2Fk", "object ask/1 odd-path", "object ask/1 odd-path"},

		// Each of these is the secret on some server.
		{"GET /b/a/SECRET", "secret deny/0 secret#1", "object read_only/0"},
		{"GET /b/a%2Fsecret", "secret deny/0 secret#1", "secret deny/0 secret#1"},
		{"GET /b/a%2Fb/secret;x", "secret deny/0 secret#1", "object read_only/0"},
		{"GET /b/a;x%2Fy/secret;x", "secret deny/0 secret#1", "object read_only/0"},
		{"GET /b/a/secret;x/y", "secret deny/0 secret#1", "object read_only/0"},
		{"GET /b/a%2Fb%5CSecret", "secret deny/0 secret#1", "object read_only/0"},
		{"get /b/a", "unlisted ask/1", "unlisted ask/1"},
	} {
		for opaque, want := range map[bool]string{false: c.usual, true: c.opaque} {
			p, err := policy.Compile(policy.Config{Tools: tools, Opaque: opaque}, false, nil)
			if err != nil {
				t.Fatal(err)
			}
			method, path, _ := strings.Cut(c.request, " ")
			if got := summary(p.Judge(policy.Input{Tool: p.Match(method, path)})); got != want {
				t.Errorf("%s, opaque %t: got %q, want %q", c.request, opaque, got, want)
			}
		}
	}
}
