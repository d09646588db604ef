package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// user is a person with an empty directory, and countersign in their PATH.
type user struct {
	dir, tmp string
	env      []string
}

func newUser(t *testing.T) user {
	t.Parallel()
	u, bin := user{dir: t.TempDir(), tmp: t.TempDir()}, t.TempDir()
	if err := os.Symlink(testkit.Binary(t), filepath.Join(bin, "countersign")); err != nil {
		t.Fatal(err)
	}
	u.env = append(testkit.Environ(t.TempDir()), "PATH="+bin+":"+os.Getenv("PATH"), "TMPDIR="+u.tmp, "TOOL_KEY=tool-key")
	return u
}

func (u user) shell(t *testing.T, line string) *exec.Cmd {
	cmd := exec.Command(testkit.Need(t, "sh"), "-ec", line)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

func (u user) run(t *testing.T, line string) testkit.Result {
	t.Helper()
	return testkit.Run(t, u.shell(t, line))
}

// serve starts a command that keeps serving, and returns its advice.
func (u user) serve(t *testing.T, line string) (*testkit.Process, string) {
	t.Helper()
	p := testkit.Spawn(t, u.shell(t, "exec "+line))
	p.Await(t, "Press Ctrl-C")
	return p, p.Output()
}

// follow types the commands that the advice gives: call, approve, call again, check.
// It runs a second call by its resume_url, so the tool gets the same body twice.
func (u user) follow(t *testing.T, advice string) {
	t.Helper()
	testkit.Need(t, "curl")
	find := func(pattern string) string {
		command := regexp.MustCompile(`(?m)^  ` + pattern).FindString(advice)
		if command == "" {
			t.Fatalf("the advice has no command like %s:\n%s", pattern, advice)
		}
		return command + "\n"
	}
	curl, signIn := find(`curl (.*\\\n)*.*`), find(`export .*\n  export .*`)

	approved := func(curl string) (answer string) {
		answer = u.run(t, curl).Want(t, 0, "428").Stdout
		ref := regexp.MustCompile(`Countersign-Ref: (\S+)`).FindStringSubmatch(answer)[1]
		u.run(t, signIn+find(`countersign calls`)).Want(t, 0, ref)
		shown := u.run(t, signIn+"countersign show "+ref).Want(t, 0, `"amount"`)
		binding := regexp.MustCompile(`Binding +(\w+)`).FindStringSubmatch(shown.Stdout)[1]
		u.run(t, signIn+"countersign approve "+ref+" --binding "+binding).Want(t, 0, "approved")
		return answer
	}
	approved(curl)
	u.run(t, curl).Want(t, 0, "Countersign-Status: executed")
	u.run(t, curl).Want(t, 0, "Countersign-Status: already_executed")

	second := strings.Replace(curl, "Call-Id: ", "Call-Id: second-", 1)
	resumeURL := regexp.MustCompile(`"resume_url": ?"([^"]+)"`).FindStringSubmatch(approved(second))
	if resumeURL == nil {
		t.Fatal("the pending answer has no resume_url")
	}
	token := regexp.MustCompile(`-H "Authorization: .*"`).FindString(curl)
	u.run(t, "curl -i -X POST "+token+" "+resumeURL[1]).Want(t, 0, "Countersign-Status: executed")
	u.run(t, second).Want(t, 0, "Countersign-Status: already_executed")
	u.run(t, signIn+find(`countersign export .*`)).Want(t, 0, "PASS")
}

func addresses(t *testing.T) (flags, gateURL string) {
	port := testkit.Port(t)
	return fmt.Sprintf(" --listen :%d --console 127.0.0.1:%d", port, testkit.Port(t)), fmt.Sprint("http://127.0.0.1:", port)
}

func TestServe(t *testing.T) {
	u, tool := newUser(t), testkit.NewTool(t, nil)
	flags, gateURL := addresses(t)
	serve := "countersign serve --upstream " + tool.URL + flags +
		" --data-dir 'my data' --read-only 'GET /orders/*' --header-up 'Authorization: Bearer {env.TOOL_KEY}'"
	p, advice := u.serve(t, serve)
	u.follow(t, advice)
	got := tool.Want(t, "", `{"amount":25}`, `{"amount":25}`)[0]
	if got.Header.Get("Authorization") != "Bearer tool-key" || got.Host != tool.Addr {
		t.Errorf("the tool got %+v", got)
	}

	for _, name := range []string{"agent.token", "approver.token", "operator.token", "log.key", "arguments.key"} {
		path := filepath.Join(u.dir, "my data", name)
		secret, _ := os.ReadFile(path)
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
		if strings.Contains(p.Output(), strings.TrimSpace(string(secret))) {
			t.Errorf("%s was printed", name)
		}
	}
	u.run(t, serve).Want(t, 1, "address already in use", "--listen")

	// The same tokens work after a restart.
	u.run(t, "cp 'my data/agent.token' first.token")
	p.Stop(t)
	if output := p.Output(); !strings.HasPrefix(output, "The gate is up") || output != advice {
		t.Errorf("serve printed more than its advice:\n%s", output)
	}
	u.serve(t, serve)
	u.run(t, `curl -si -H "Authorization: Bearer $(cat first.token)" `+gateURL+"/orders/1").Want(t, 0, "Countersign-Status: forwarded")
}

func TestServeMCP(t *testing.T) {
	u := newUser(t)
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{"content":[],"tools":[]}}`)
	}))
	_, advice := u.serve(t, "countersign serve --mcp --hold 0s --read-only 'get_*' --listen :0 --console :0 --upstream "+tool.URL+"/mcp")
	url := u.run(t, regexp.MustCompile(`echo .*/mcp.*`).FindString(advice)).Want(t, 0, "countersign_token=").Stdout
	for name, status := range map[string]string{"get_order": "forwarded", "refund": "pending"} {
		u.run(t, testkit.Need(t, "curl")+` -si -H 'Content-Type: application/json' `+
			`-d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+name+`"}}' `+url).Want(t, 0, "Countersign-Status: "+status)
	}
	tool.Want(t, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_order"}}`)
	u.run(t, `curl -s -H 'Content-Type: application/json' -d '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' `+url).Want(t, 0, "countersign_resume")
}

func TestInit(t *testing.T) {
	u, tool := newUser(t), testkit.NewTool(t, nil)
	flags, _ := addresses(t)
	advice := u.run(t, "countersign init --upstream "+tool.Addr+flags).Want(t, 0, "countersign run").Stdout
	u.run(t, "countersign init").Want(t, 1, "Caddyfile here already")
	u.run(t, "cat countersign-data/.gitignore").Want(t, 0, "*")
	u.run(t, "countersign fmt >/dev/null").Want(t, 0)
	u.run(t, "grep -f countersign-data/agent.token Caddyfile").Want(t, 1)

	testkit.Spawn(t, u.shell(t, "exec countersign run")).Await(t, "serving initial configuration")
	u.follow(t, advice)
	tool.Want(t, "", `{"amount":25}`, `{"amount":25}`)
	u.run(t, "countersign reload --force").Want(t, 0)
}

func TestWhatInitSuggestsInCommentsLoads(t *testing.T) {
	suggestion := regexp.MustCompile(`(?m)^(\t+)# ([a-z}\t].*)$`)
	for name, flags := range map[string]string{"HTTP": "", "MCP": "--mcp"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.run(t, "countersign init "+flags).Want(t, 0)
			path := filepath.Join(u.dir, "Caddyfile")
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			global, sites, _ := strings.Cut(string(text), "\n}\n")
			if err := os.WriteFile(path, []byte(global+"\n}\n"+suggestion.ReplaceAllString(sites, "$1$2")), 0o600); err != nil {
				t.Fatal(err)
			}
			u.run(t, "countersign validate && countersign adapt").Want(t, 0, "Over the refund limit", "TOOL_KEY", `"resume":"on"`, `"declined_on"`)
		})
	}
}

func TestDemo(t *testing.T) {
	u := newUser(t)
	tour := u.run(t, "countersign demo --once").Want(t, 0,
		"428 pending", "409 digest_mismatch", "200 executed", "409 already_executed", "403 rejected", "200 forwarded",
		"/resume", `and {"order":"A-1002","amount":80}`)
	if passes := strings.Count(tour.Stdout, "PASS"); passes != 7 || tour.Stderr != "" {
		t.Errorf("want integrity and six checks to pass, and no log; got\n%s%s", tour.Stdout, tour.Stderr)
	}

	p, advice := u.serve(t, "countersign demo --once=false")
	u.follow(t, advice)
	p.Stop(t)
	for _, dir := range []string{u.dir, u.tmp} {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("the demo left %v behind (%v)", left, err)
		}
	}
}
