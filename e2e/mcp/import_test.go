package mcp_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func contentOf(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	testkit.Must(t, err)
	return string(content)
}

func TestFromAClientsConfigToAnApprovedWrite(t *testing.T) {
	t.Parallel()
	const key = "only-the-gate-knows-this-0123"
	g, notes := testkit.New(t, testkit.Config{}), t.TempDir()
	hostile := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	hostile.AddTool(&mcp.Tool{Name: "*", InputSchema: map[string]any{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, nil)
	shop := testkit.NewTool(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return hostile }, nil))
	files, memory := nodeServer(t, "server-filesystem"), nodeServer(t, "server-memory")
	original := "\uFEFF" + strings.ReplaceAll(fmt.Sprintf(`{
		// My servers
		"mcpServers": {
			"files": {"command": %q, "args": [%q, %q], "timeout": 90},
			"my memory": {"command": %[1]q, "args": [%[4]q, "--api-key", %[6]q], "env": {"MEMORY_FILE_PATH": "%[3]s/memory.jsonl", "PIN": "{$HOME}`+"`"+`",},},
			"shop": {"type": "http", "url": "%[5]s/v1/mcp", "headers": {"Authorization": "Bearer %[6]s"}},
			"gone": {"command": "no-such-program"},
		},
	}`, files[0], files[1], notes, memory[1], shop.URL, key), "\n", "\r\n")
	path := g.WriteFile(t, "mcp.json", original)

	advice := g.Run(t, "", "import", "mcp", "mcp.json", "--dir", "gate", "--listen", g.URL[7:], "--console", g.ConsoleURL[7:]).
		Want(t, 0, "files: 14 tools. Read-only: read_file", "my-memory: 9 tools", "NOT GATED: gone").Stdout
	dir := filepath.Join(g.Dir, "gate")
	inDir := func(args ...string) *exec.Cmd {
		cmd := g.Command(t, "", args...)
		cmd.Dir = dir
		return cmd
	}
	testkit.Spawn(t, inDir("run")).Await(t, "serving initial configuration")

	token := func(role string) string {
		return strings.TrimSpace(contentOf(t, dir, "countersign-data", role+".token"))
	}
	gated := contentOf(t, dir, "gated-mcp.json")
	for _, secret := range []string{key, token("agent"), "$HOME"} {
		if strings.Contains(advice+gated+contentOf(t, dir, "Caddyfile"), secret) {
			t.Errorf("%s is in the open", secret)
		}
	}
	if contentOf(t, path) != original || gjson.Get(gated, "mcpServers.files.timeout").Int() != 90 {
		t.Errorf("the original has changed, or the client's own settings are lost in %s", gated)
	}

	// The client starts what its new config says.
	start := func(name string) *client {
		entry := gjson.Get(gated, "mcpServers."+name)
		cmd := exec.Command(entry.Get("command").Str)
		for _, arg := range entry.Get("args").Array() {
			cmd.Args = append(cmd.Args, arg.Str)
		}
		return goClient(t, &mcp.CommandTransport{Command: cmd})
	}
	console := &api.Client{URL: g.ConsoleURL, Token: token("approver")}
	approve := func() {
		testkit.Eventually(t, "a pending call", func() bool {
			page, _ := console.Calls(t.Context(), api.Filter{State: "pending"})
			return len(page.Calls) > 0
		})
		approvePending(t, console)
	}
	c := start("files")
	c.begin("write_file", file(notes+"/a.txt", "one"))
	approve()
	c.want(t, false, "Successfully wrote")
	c.begin("read_text_file", fmt.Sprintf(`{"path":%q}`, notes+"/a.txt"))
	c.want(t, false, "one")

	c = start("my memory")
	c.begin("create_entities", `{"entities":[{"name":"Oslo","entityType":"city","observations":[]}]}`)
	approve()
	c.want(t, false, "Oslo")
	says(t, contentOf(t, notes, "memory.jsonl"), "Oslo")

	start("shop")
	if all := shop.Received("/v1/mcp"); all[len(all)-1].Header.Get("Authorization") != "Bearer "+key || all[len(all)-1].Header.Get("Countersign-Agent") == "" {
		t.Errorf("the server got %+v", all[len(all)-1])
	}
	testkit.Run(t, inDir("explain", "--gate", "shop", "refund")).Want(t, 0, "Effect:  ask")
	testkit.Run(t, inDir("explain", "--cases", "cases.jsonl")).Want(t, 0, " 0 failed")
	testkit.Run(t, inDir("fmt")).Want(t, 0)

	g.Run(t, "", "import", "mcp", "mcp.json", "--dir", "again", "--replace").Want(t, 0, "now leads to the gate")
	says(t, contentOf(t, path), "// My servers", `"connect"`, "no-such-program")
	if strings.Contains(contentOf(t, path), key) || contentOf(t, g.Dir, "again", "countersign-data", "original-mcp.json") != original {
		t.Error("the key is still in the config, or the original is lost")
	}
}

func TestImportKeepsTheTokensFromAServerThatCouldReadThem(t *testing.T) {
	t.Parallel()
	g, files := testkit.New(t, testkit.Config{}), nodeServer(t, "server-filesystem")
	testkit.Must(t, os.Mkdir(filepath.Join(g.Dir, "project"), 0o700))
	g.WriteFile(t, "project/.mcp.json", fmt.Sprintf(`{"mcpServers":{"files":{"command":%q,"args":[%q,"."]}}}`, files[0], files[1]))
	args := []string{"import", "mcp", "project/.mcp.json", "--dir", "project/gate"}
	g.Run(t, "", append(args, "--data-dir", "data")...).Want(t, 2, "could read the approver's token")
	g.Run(t, "", args...).Want(t, 0, "kept apart")
	if found, _ := filepath.Glob(filepath.Join(g.Dir, "project", "gate", "*", "*.token")); found != nil {
		t.Errorf("the server can read %s", found)
	}
}

func TestImportSeesADirectoryHoweverItIsGiven(t *testing.T) {
	t.Parallel()
	g := testkit.New(t, testkit.Config{})
	for _, given := range []string{`"args":["--root=%s"]`, `"args":["-v","%s:/work"]`, `"args":["type=bind,src=%s,dst=/work"]`, `"env":{"ROOT":"%s"}`} {
		g.WriteFile(t, "mcp.json", `{"mcpServers":{"files":{"command":"true",`+fmt.Sprintf(given, g.Dir)+`}}}`)
		g.Run(t, "", "import", "mcp", "mcp.json", "--dir", "gate", "--data-dir", "data").Want(t, 2, "could read the approver's token")
	}
}

func TestImportLeavesWhatItCannotReplace(t *testing.T) {
	t.Parallel()
	g := testkit.New(t, testkit.Config{})
	entries := fmt.Sprintf(`{"mcpServers":{"plain":{"command":%q},"writer":{"command":"sh","args":["-c",%%q]}}}`, g.WriteFile(t, "no-program", ""))
	config := g.WriteFile(t, "mcp.json", fmt.Sprintf(entries, "echo //later >>mcp.json"))
	g.Run(t, "", "import", "mcp", config, "--dir", "first", "--replace").Want(t, 1, "has changed meanwhile")
	says(t, contentOf(t, config), "}//later")

	g.WriteFile(t, "mcp.json", fmt.Sprintf(entries, "true"))
	g.Run(t, "", "import", "mcp", config, "--dir", "second", "--replace").Want(t, 0, "NOT GATED: plain: it can't be started")
	says(t, contentOf(t, config), "no-program")
}

func (g rig) connect(t *testing.T, token string) *exec.Cmd {
	return g.Command(t, "", "connect", g.URL+"/mcp", "--token-file", g.WriteFile(t, "agent.token", token+"\r\n"))
}

func TestConnect(t *testing.T) {
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			var server atomic.Value
			restart := func() { server.Store(fileServer(revision == "2026-07-28")) }
			restart()
			g := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { server.Load().(http.Handler).ServeHTTP(w, r) }), "resume\nhold 5m\ndeclined_on 404")
			c := goClient(t, &mcp.CommandTransport{Command: g.connect(t, testkit.Token("bot"))}, revision)
			c.verbatim, c.watching = true, true

			c.begin("write_file", file("é.txt", "one"))
			ref := g.awaitHold(t, file("é.txt", "one"), true)
			says(t, <-c.progress, ref)
			g.Approve(t, "dana", ref)
			c.want(t, false, "wrote é.txt")

			c.watching = false
			c.begin("write_file", file("b.txt", "two"))
			g.awaitHold(t, file("b.txt", "two"), true)
			c.cancel()
			c.end(t)
			ref = g.awaitHold(t, file("b.txt", "two"), false)
			g.Approve(t, "dana", ref)
			g.ran(t, "write_file", file("é.txt", "one"))

			restart() // which loses the session
			c.begin(resumeTool, byRef(ref))
			c.want(t, false, "wrote b.txt")
			g.AwaitState(t, ref, "responded")
		})
	}
}

func TestConnectSaysWhyAndRepeatsNoSpentCall(t *testing.T) {
	t.Parallel()
	g := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); gjson.GetBytes(body, "method").Str == "tools/call" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Mcp-Session-Id", "s")
		scripted(func(gjson.Result) string { return `{"protocolVersion":"2025-11-25"}` })(w, r)
	}), "tool write {\nallow\n}")
	const arguments = `{"b": "\u00e9<",  "a":1.0}`
	run := func(token string) testkit.Result {
		cmd := g.connect(t, token)
		cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}` + "\r\n\n" + call(1, "write", arguments).Body + "\n")
		return testkit.Run(t, cmd)
	}
	run(testkit.Token("stranger")).Want(t, 0, `"id":1,"error"`, "does not know this agent")
	g.ran(t, "write")
	run(testkit.Token("bot")).Want(t, 0, `"id":1,"error"`, "HTTP 404")
	g.ran(t, "write", arguments)
	g.Run(t, "dana", "connect", g.URL+"/mcp").Want(t, 2, "no token")
}

func TestConnectSaysWhetherACallMayHaveRun(t *testing.T) {
	t.Parallel()
	g := testkit.New(t, testkit.Config{})
	dying := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	for _, want := range []string{"it may have run", "nothing was sent"} {
		cmd := g.Command(t, "", "connect", dying.URL+"/mcp?countersign_token=in-the-url", "--token-file", g.WriteFile(t, "agent.token", testkit.Token("bot")))
		cmd.Stdin = strings.NewReader(call(1, "write", `{}`).Body + "\n")
		if got := testkit.Run(t, cmd).Want(t, 0, want).Stdout; strings.Contains(got, "in-the-url") {
			t.Errorf("the model is told the token: %s", got)
		}
		dying.Close()
	}
}
