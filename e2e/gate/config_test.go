package gate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestTheExampleCaddyfileLoads(t *testing.T) {
	t.Parallel()
	example := string(readFile(t, filepath.Join(testkit.Root(), "Caddyfile.example")))
	var env []string
	for _, name := range []string{"BOT", "DANA", "ERIN", "AUDIT", "OPS"} {
		env = append(env, name+"_TOKEN="+testkit.Token(name))
	}
	g := testkit.New(t, testkit.Config{Caddyfile: example, Env: env})
	g.Run(t, "", "validate").Want(t, 0, "Valid configuration", "header_up reads a placeholder that has no value", "{env.PAYMENTS_KEY}")
	wantEqual(t, "the formatted file", g.Run(t, "", "fmt").Want(t, 0).Stdout, example)
	if _, err := os.Stat(g.DataDir); err == nil {
		t.Error("validate made a store")
	}

	g.WriteFile(t, "Caddyfile", "\ufeff"+strings.ReplaceAll(example, "\n", "\r\n"))
	g.Run(t, "", "validate").Want(t, 0, "Valid configuration")

	g.Configure(t, testkit.Config{Caddyfile: example, Env: append(env, "PAYMENTS_KEY=key")})
	if log := g.Run(t, "", "validate").Want(t, 0).Stderr; strings.Contains(log, "has no value") {
		t.Errorf("a secret that is set was warned of:\n%s", log)
	}

	g.Configure(t, testkit.Config{Caddyfile: strings.ReplaceAll(example, "{env.PAYMENTS_KEY}", "{evn.PAYMENTS_KEY}"), Env: env})
	g.Run(t, "", "validate").Want(t, 0, "header_up reads a placeholder that has no value", "{evn.PAYMENTS_KEY}")

	g.Configure(t, testkit.Config{Caddyfile: example})
	g.Run(t, "", "validate").Want(t, 1, "support-bot") // its token's variable is not set
}

func TestAGateRunsFromJSON(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := rig{testkit.New(t, setup{gate: readOnlyOrders + "tool refund POST /refunds\nunlisted deny"}.config(tool)), tool}
	config := g.Run(t, "", "adapt").Want(t, 0).Stdout
	g.WriteFile(t, "Caddyfile", "not used")
	g.Start(t, "--config", g.WriteFile(t, "config.json", config))

	g.Send(t, testkit.Request{Method: "GET", Path: "/orders/1"}).Want(t, 200, "forwarded")
	g.Send(t, named("other")).Want(t, 403, "denied")
	g.Approved(t, named("refunds"))
	g.Send(t, named("refunds")).Want(t, 200, "executed")
	tool.Want(t, "", "", refund)

	misspelt := g.WriteFile(t, "misspelt.json", strings.Replace(config, `"unlisted"`, `"unlistd"`, 1))
	g.Run(t, "", "validate", "--config", misspelt).Want(t, 1, "unlistd")
}

func TestAConfigMistakeNamesItsLine(t *testing.T) {
	t.Parallel()
	const here = " # here\n"
	site := func(s setup) testkit.Config { return testkit.Config{Site: s.block("payments", "127.0.0.1:1")} }
	app := func(lines string) testkit.Config {
		c := site(setup{})
		c.App = lines
		return c
	}
	for name, c := range map[string]struct {
		config testkit.Config
		want   string
	}{
		"an unknown option":        {site(setup{gate: "holdd 5s" + here}), "holdd"},
		"an unknown global option": {app("agents x" + here), "agents"},
		"a bad duration":           {site(setup{gate: "hold soon" + here}), "duration"},
		"a bad size":               {site(setup{gate: "max_body lots" + here}), "max_body"},
		"a bad mode":               {site(setup{gate: "mode relaxed" + here}), "mode"},
		"a relative path":          {site(setup{gate: "tool refund POST refunds" + here}), "path"},
		"a short token":            {app("agent short abc" + here), "token"},
		"an agent that approves":   {app(`approver bot {{token "other"}}` + here), "bot"},
		"a shared token":           {app(`approver eve {{token "bot"}}` + here), "token"},
		"no proxy":                 {testkit.Config{Site: "countersign payments {" + here + "}"}, "reverse_proxy"},
		"a rewrite":                {site(setup{proxy: "rewrite /other" + here}), "rewrite"},
		"another method":           {site(setup{proxy: "method DELETE" + here}), "method"},
		"handle_response":          {site(setup{proxy: "handle_response {" + here + "respond ok\n}"}), "handle_response"},
		"a bound header":           {site(setup{proxy: "header_up Content-Type text/plain" + here}), "bound"},
		"a header bound by name":   {site(setup{gate: "bind_header X-Tenant", proxy: "header_up -X-Tenant" + here}), "bound"},
		"no way to know an agent": {testkit.Config{
			People: `approver dana {{token "dana"}}`, Site: "countersign payments {" + here + "reverse_proxy 127.0.0.1:1\n}",
		}, "agent"},
	} {
		t.Run(name, func(t *testing.T) {
			g := testkit.New(t, c.config)
			lines := strings.SplitAfter(string(readFile(t, filepath.Join(g.Dir, "Caddyfile"))), "\n")
			line := 1 + slices.IndexFunc(lines, func(l string) bool { return strings.HasSuffix(l, here) })
			g.Run(t, "", "validate").Want(t, 1, c.want, fmt.Sprint("Caddyfile:", line))
		})
	}
}

func TestTwoGatesCannotShareAName(t *testing.T) {
	t.Parallel()
	g := testkit.New(t, testkit.Config{
		Site:  setup{}.block("payments", "127.0.0.1:1"),
		Sites: `http://:{{port "other"}} {` + "\n" + setup{gate: readOnlyOrders}.block("payments", "127.0.0.1:2") + "\n}",
	})
	g.Run(t, "", "validate").Want(t, 1, "payments")
}

func TestAnAdminEndpointOnTCPGetsAWarning(t *testing.T) {
	g := start(t, setup{})
	const warning = "can remove the gate"
	if strings.Contains(g.Output(), warning) {
		t.Errorf("a socket got the warning:\n%s", g.Output())
	}
	g.Stop(t)
	path := filepath.Join(g.Dir, "Caddyfile")
	socket := "unix/" + g.Dir + "/admin.sock|0600"
	g.WriteFile(t, "Caddyfile", strings.Replace(string(readFile(t, path)), socket, fmt.Sprint("127.0.0.1:", g.Port("admin")), 1))
	g.Start(t)
	g.Await(t, `"level":"(warn|error)".*`+warning)
}
