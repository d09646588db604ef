package policy_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/explain"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestExplain(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{People: people, Site: site(tool, rules)})
	run := func(args ...string) testkit.Result { return g.Run(t, "", append([]string{"explain"}, args...)...) }

	const cases = `{"method":"POST","url":"/refund/1","args":{"amount":20},"expect":"allow"}
{"method":"POST","url":"/refund/2","args":{"amount":21},"expect":{"effect":"ask","rule":"","approvals":1}}
{"method":"POST","url":"/refund/3","args":{"amount":1001},"expect":{"effect":"ask","tool":"refund","rule":"refund#2","approvals":2,"from":["finance"]}}
{"method":"POST","url":"/Refund/4/","args":{"amount":10001},"expect":"deny"}
{"method":"POST","url":"/refund/5;x","args":{"amount":1},"expect":{"effect":"ask","rule":"odd-path"}}
{"method":"POST","url":"/refund/6","body":"amount=1","content_type":"application/x-www-form-urlencoded","expect":"policy_error"}
{"method":"POST","url":"/refund/7","body":"{\"amount\":1,\"amount\":2}","expect":"bad_request"}
{"method":"POST","url":"/refund//8","args":{"amount":1},"expect":"bad_request"}
{"method":"POST","url":"/transfer/9","args":{"account":9007199254740993},"expect":"deny"}
{"method":"GET","url":"/search/10","expect":"read_only"}
{"method":"GET","url":"/search/11","agent":"bot2","expect":"ask"}
{"method":"PUT","url":"/other","expect":{"effect":"ask","tool":"unlisted"}}
`
	g.WriteFile(t, "cases.jsonl", cases)
	passed := run("--agent", "bot", "--cases", "cases.jsonl").Want(t, 0, "12 passed, 0 failed.", "No case matched: payments/transfer#2, payments/batch#1")

	t.Run("it says what the running gate does", func(t *testing.T) {
		var report explain.Report
		if err := json.Unmarshal([]byte(run("--agent", "bot", "--cases", "cases.jsonl", "--json").Want(t, 0).Stdout), &report); err != nil {
			t.Fatal(err)
		}
		statuses := map[string]string{"allow": "executed", "ask": "pending", "deny": "denied", "read_only": "forwarded"}
		for i, line := range strings.Split(strings.TrimSpace(cases), "\n") {
			var c explain.Request
			if err := json.Unmarshal([]byte(line), &c); err != nil {
				t.Fatal(err)
			}
			r := testkit.Request{Agent: c.Agent, Method: c.Method, Path: c.URL, Body: string(c.Args)}
			if c.Body != nil {
				r.Body = *c.Body
			}
			if c.ContentType != nil {
				r.Header = map[string]string{"Content-Type": *c.ContentType}
			}
			effect := report.Cases[i].Answer.Effect
			if got := g.Send(t, r).Status; got != effect && got != statuses[effect] {
				t.Errorf("%s: explain says %s, and the gate %s", c.URL, effect, got)
			}
		}
	})

	t.Run("files as people save them", func(t *testing.T) {
		config, _ := os.ReadFile(filepath.Join(g.Dir, "Caddyfile"))
		g.WriteFile(t, "windows.Caddyfile", "\uFEFF"+strings.ReplaceAll(string(config), "\n", "\r\n"))
		g.WriteFile(t, "windows.jsonl", "\uFEFF"+strings.ReplaceAll(cases, "\n", "\r\n\r\n"))
		g.WriteFile(t, "caddy.json", "\uFEFF"+g.Run(t, "", "adapt").Want(t, 0).Stdout)
		for _, config := range []string{"windows.Caddyfile", "caddy.json"} {
			run("--config", config, "--agent", "bot", "--cases", "windows.jsonl").Want(t, 0, passed.Stdout)
		}
	})

	t.Run("a case that fails", func(t *testing.T) {
		g.WriteFile(t, "wrong.jsonl", cases+"\n"+`{"name":"large","method":"POST","url":"/refund/1","args":{"amount":1001},`+
			`"expect":{"effect":"deny","tool":"t","rule":"r","approvals":3,"from":[]}}`)
		run("--agent", "bot", "--cases", "wrong.jsonl").Want(t, 1, `FAIL wrong.jsonl:14: large: the effect is "ask", and should be "deny"`,
			`the tool is "refund"`, `the rule is "refund#2"`, `approvals is "2"`, `from is "[finance]"`, "12 passed, 1 failed.")
	})

	t.Run("input that can't be used", func(t *testing.T) {
		for file, want := range map[string]string{
			"\n":                          "no cases",
			`{"method":"GET","url":"/a"}`: "line 1: expect must give",
			`{"method":"GET","url":"/a","expect":{"effect":"ask","aprovals":2}}`: `unknown field "aprovals"`,
			`{"tool":"refund","expect":"ask"}`:                                   "is an HTTP gate",
			`{"method":"GET","url":"/a","gate":"pay","expect":"ask"}`:            `no gate named "pay"`,
			"[\n{}\n]": "each line must be one JSON object",
		} {
			run("--agent", "bot", "--cases", g.WriteFile(t, "bad.jsonl", file)).Want(t, 2, want)
		}
		run("GET", "/a").Want(t, 2, "say which agent: the config has [bot, bot2]")
		run("--config", "missing", "GET", "/a").Want(t, 2, "missing")
	})

	t.Run("one request", func(t *testing.T) {
		run("--agent", "bot", "POST", "/refund/1", "-d", "@"+g.WriteFile(t, "body", `{"amount":"5"}`)).
			Want(t, 0, "refund#1  ERROR", "policy_error", "can't compare a string and a number")
		run("--agent", "bot", "post", "https://tools.example.com/refund/1", "-d", `{"amount":1e5}`, "--json").
			Want(t, 0, `"effect": "deny"`, `"message": "Over the refund limit"`)
	})
}
