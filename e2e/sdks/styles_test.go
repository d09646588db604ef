package sdks_test

import (
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func site(tool *testkit.Tool, options string) testkit.Config {
	return testkit.Config{Site: "countersign tools {\n" + options + "\nreverse_proxy " + tool.Addr + "\n}"}
}

func TestAStyleThatCannotApplyIsRefusedAtLoad(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	testkit.New(t, site(tool, "errors strip")).Run(t, "", "validate").
		Want(t, 1, `errors takes one of aws, git, github, graphql, openai, stripe, not \"strip\", at Caddyfile:`)
	testkit.New(t, site(tool, "errors stripe\nmcp")).Run(t, "", "validate").Want(t, 1, "an MCP gate answers in MCP's own format")

	g := testkit.New(t, site(tool, "errors stripe"))
	adapted := strings.Replace(g.Run(t, "", "adapt").Want(t, 0).Stdout, `"stripe"`, `"strip"`, 1)
	g.Run(t, "", "validate", "--config", g.WriteFile(t, "caddy.json", adapted)).Want(t, 1, "errors takes one of")
}

func TestAStyleKeepsTheGatesHeadersAndLeavesTheToolsReplies(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, site(tool, "errors stripe\nreplay_results 1h"))
	call := testkit.Request{Path: "/refunds", CallID: "c1", Body: `{"amount":25}`}
	styled := g.Send(t, call).Want(t, 428, "pending")
	if styled.Ref == "" || styled.Header.Get("Retry-After") == "" || !strings.HasPrefix(styled.Body, `{"error":{`) {
		t.Fatalf("got %+v", styled)
	}

	g.Decide(t, "dana", styled.Ref, api.Decision{Decision: api.Approve, Body: []byte(`{"amount":5}`)})
	if got := g.Send(t, call).Want(t, 409, "modified").Body; !strings.Contains(got, `\nApproved arguments: {\"amount\":5}`) {
		t.Errorf("got %s", got)
	}
	plain := g.Send(t, call.With("Countersign-Errors", "problem")).Want(t, 409, "modified")
	if plain.Header.Get("Content-Type") != "application/problem+json" || string(plain.Problem.ApprovedBody) != `{"amount":5}` {
		t.Errorf("got %+v", plain)
	}
	tool.Want(t, "")

	call.Body = `{"amount":5}`
	for _, status := range []string{"executed", "replayed"} {
		if got := g.Send(t, call).Want(t, 200, status).Body; got != `{"ok":true}` {
			t.Errorf("%s: got %s", status, got)
		}
	}
	tool.Want(t, "", call.Body)
}
