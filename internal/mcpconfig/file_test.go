package mcpconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func describe(f *File) string {
	var lines []string
	for _, s := range f.Servers {
		lines = append(lines, fmt.Sprint(s.Name, " ", s.Words(), " ", s.Env, " ", s.Dir, " ", s.URL, " ", s.Headers))
	}
	return strings.Join(append(lines, f.Skipped...), "\n")
}

func TestEachClientsDialect(t *testing.T) {
	t.Setenv("SHOP_KEY", "k1")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ".env"), []byte("\uFEFF# keys\r\nexport A=\"x y\" # why\r\n\r\nB=2 # why\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct{ source, want string }{
		"claude_desktop_config.json": {
			`{"mcpServers":{"a":{"command":"npx","args":["-y",8080],"env":{"N":1}},"off":{"command":"x","disabled":true},"odd":[]},"theme":"dark"}`,
			"a [npx -y 8080] map[N:1] DIR <nil> map[]\nodd: it has neither a command nor a url\noff: it is switched off",
		},
		".claude.json": {
			`{"mcpServers":{"a":{"command":"old"}},"projects":{"/here":{"mcpServers":{"a":{"command":"${BIN:-uvx}","args":["k=${SHOP_KEY}"]}}},"/other":{"mcpServers":{"b":{"command":"x"}}}}}`,
			"a [uvx k=k1] map[] /here <nil> map[]\na: another entry has that name",
		},
		".cursor/mcp.json": {
			`{"mcpServers":{"a":{"url":"https://a.example/mcp","headers":{"Authorization":"Bearer ${env:SHOP_KEY}"}},"b":{"url":"https://b.example/sse"},"c":{"url":"https://c.example/?key=1"}}}`,
			"a [] map[]  https://a.example/mcp map[Authorization:Bearer k1]\nb: it speaks HTTP+SSE, which a gate does not\nc: its url has a password or a query, which the agent would have to know",
		},
		".vscode/mcp.json": {
			"{ // mine\r\n\"inputs\":[],\"servers\":{/* one */\"a\":{\"type\":\"stdio\",\"command\":\"node\",\"args\":[\"${workspaceFolder}${/}s.js\",],\"cwd\":\"sub\",\"envFile\":\".env\"," +
				"\"env\":{\"K\":\"${input:shop-key}\"},},\"b\":{\"command\":\"${config:python}\"}},}\r\n// end",
			"a [node DIR/s.js] map[A:x y B:2 K:k1] DIR/sub <nil> map[]\nb: only its client knows the value of ${config:python}",
		},
		"settings.json": {`{"mcp":{"servers":{"a":{"command":"x"}}}}`, "a [x] map[] DIR <nil> map[]"},
		".codex/config.toml": {
			"model = 'm'\n[mcp_servers.a]\ncommand = 'sh'\nargs = ['${AS_IT_IS}']\nenv_vars = ['SHOP_KEY']\n[mcp_servers.b]\nurl = 'https://b.example/mcp'\nbearer_token_env_var = 'SHOP_KEY'\n",
			"a [sh ${AS_IT_IS}] map[SHOP_KEY:k1] DIR <nil> map[]\nb [] map[]  https://b.example/mcp map[Authorization:Bearer k1]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(dir, name)
			f, err := Read(path, []byte(tc.source), "/here")
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.ReplaceAll(describe(f), dir, "DIR"); got != tc.want {
				t.Errorf("got\n%s\nwant\n%s", got, tc.want)
			}

			commands := map[*Server][]string{f.Servers[0]: {"/bin/countersign", "connect", "URL"}}
			for _, write := range []func(map[*Server][]string) ([]byte, error){f.Gated, f.Patched} {
				written, err := write(commands)
				if err != nil {
					t.Fatal(err)
				}
				again, err := Read(path, written, "/here")
				if err != nil || !strings.Contains(describe(again), "a: it goes through a gate already") || strings.Contains(string(written), "envFile") {
					t.Errorf("%v in\n%s", err, written)
				}
			}
		})
	}
}

func TestWhatIsNoClientsConfig(t *testing.T) {
	for source, want := range map[string]string{
		"":                         "unexpected EOF",
		"[]":                       "a JSON object",
		"{}":                       "lists no server",
		"{\n\"mcpServers\" {}}":    "line 2",
		strings.Repeat("[", 1<<20): "nests too deeply",

		`{"servers":{"a":{"command":"x"},"\u0061":{"command":"y"}}}`:        `"a" twice`,
		`{"servers":{"a":{"command":"x"}},"servers":{"a":{"command":"y"}}}`: `"servers" twice`,
	} {
		if _, err := Read("/mcp.json", []byte(source), "/"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", source, err, want)
		}
	}
}
