// Package packaging_test runs the configs that are shipped. scripts/installs tries the packages themselves.
package packaging_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

// shipped returns a Caddyfile with the test's own ports and directories.
func shipped(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "packaging", name, "Caddyfile"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(
		"/var/lib/countersign", "{{.DataDir}}", "/run/countersign", "{{.Dir}}",
		":8080", `:{{port "gate"}}`, ":8081", `:{{port "console"}}`,
	).Replace(string(text))
}

func digest(name string) string { return identity.TokenDigest(testkit.Token(name)) }

func runsOnce(t *testing.T, g *testkit.Gate, tool *testkit.Tool) testkit.Received {
	t.Helper()
	call := testkit.Request{Path: "/refunds", CallID: "c1", Body: `{"amount":25}`}
	g.Approved(t, call)
	tool.Want(t, call.Path)
	g.Send(t, call).Want(t, 200, "executed")
	g.Send(t, call).Want(t, 409, "already_executed")
	return tool.Want(t, call.Path, call.Body)[0]
}

func TestTheDebianConfigAdmitsNobodyUntilItIsFilledIn(t *testing.T) {
	t.Parallel()
	tool, text := testkit.NewTool(t, nil), shipped(t, "deb")
	g := testkit.Start(t, testkit.Config{Caddyfile: text, Env: []string{"TOOL_KEY=key"}})
	_, err := g.Console("dana").Calls(t.Context(), api.Filter{})
	testkit.WantProblem(t, err, 401)
	if reply := <-g.Go(t, testkit.Request{Path: "/refunds"}); reply.Err == nil {
		t.Fatalf("something answers on the gate's port: %+v", reply)
	}

	text = regexp.MustCompile(`(?m)# (agent |approver |operator |http://|\t|}$)`).ReplaceAllString(text, "$1")
	for _, name := range []string{"bot", "dana", "ops"} {
		text = strings.Replace(text, "sha256:DIGEST", digest(name), 1)
	}
	g.Reload(t, testkit.Config{Caddyfile: strings.Replace(text, "localhost:9000", tool.Addr, 1)})
	if got := runsOnce(t, g, tool).Header.Get("Authorization"); got != "Bearer key" {
		t.Errorf("the tool got the credential %q", got)
	}
}

func TestTheComposeConfigRunsACall(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{
		Caddyfile: strings.Replace(shipped(t, "compose"), "{\n", "{\n\tdefault_bind 127.0.0.1\n", 1),
		Env: []string{
			"UPSTREAM=http://" + tool.Addr, "DATABASE_URL=" + pgtest.Start(t).DSN(t),
			"AGENT_DIGEST=" + digest("bot"), "APPROVER_DIGEST=" + digest("dana"), "OPERATOR_DIGEST=" + digest("ops"),
		},
	})
	runsOnce(t, g, tool)
}
