package testkit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
)

// Config is the parts of a Caddyfile. Each is a text/template, whose dot is the
// [Gate] and which has two functions: {{token "dana"}} is that name's [Token],
// and {{port "name"}} is [Gate.Port].
type Config struct {
	Site   string // the directives of the site at Gate.URL, which takes any Host
	App    string // more lines for the global countersign block
	People string // replaces [StockPeople]
	Global string // more global options
	Sites  string // more sites, after that one and the console

	Caddyfile string   // replaces all the above; it should use the ports "gate" and "console"
	Env       []string // more environment, as NAME=VALUE
}

// StockPeople is who a gate knows unless its Config says otherwise.
const StockPeople = `
		agent bot {{token "bot"}}
		agent bot2 {{token "bot2"}}
		approver dana {{token "dana"}} finance
		approver erin {{token "erin"}} finance
		approver omar {{token "omar"}}
		auditor audit {{token "audit"}}
		operator ops {{token "ops"}}
`

func (c Config) template() string {
	return cmp.Or(c.Caddyfile, `{
	admin unix/{{.Dir}}/admin.sock|0600
	persist_config off
	default_bind 127.0.0.1
	auto_https disable_redirects
	skip_install_trust
	`+c.Global+`
	countersign {
		data_dir {{.DataDir}}
		console_url {{.ConsoleURL}}
		`+cmp.Or(c.People, StockPeople)+`
		`+c.App+`
	}
}

http://:{{port "gate"}} {
	`+c.Site+`
}

http://:{{port "console"}} {
	countersign_console
}

`+c.Sites+"\n")
}

// Token returns the token that tests give to a name.
func Token(name string) string {
	return fmt.Sprintf("test-token-%x", sha256.Sum256([]byte(name)))
}

// Gate is a countersign server. Subtests may share one, so its methods take
// the test to fail. Its Process is that of the latest start.
type Gate struct {
	*Process
	URL        string // where agents call
	ConsoleURL string
	Dir        string // the working directory, which holds the Caddyfile
	DataDir    string
	Binary     string // if it is not the usual [Binary]

	owner  testing.TB
	env    []string
	ports  map[string]int
	client *http.Client
}

// Start runs a gate until the test ends.
func Start(t testing.TB, c Config) *Gate {
	t.Helper()
	g := New(t, c)
	g.Start(t)
	return g
}

// New writes a gate's Caddyfile, and starts nothing.
func New(t testing.TB, c Config) *Gate {
	t.Helper()
	dir, err := os.MkdirTemp("", "gate") // t.TempDir can be too long for a socket's path
	Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	g := &Gate{Dir: dir, DataDir: filepath.Join(dir, "data"), owner: t, ports: map[string]int{}, client: NewClient(t)}
	g.URL = fmt.Sprint("http://127.0.0.1:", g.Port("gate"))
	g.ConsoleURL = fmt.Sprint("http://127.0.0.1:", g.Port("console"))
	g.Configure(t, c)
	return g
}

// Port returns this gate's port with that name, and reserves one on first use.
func (g *Gate) Port(name string) int {
	if g.ports[name] == 0 {
		g.ports[name] = Port(g.owner)
	}
	return g.ports[name]
}

// Configure writes the Caddyfile for the next start or reload.
func (g *Gate) Configure(t testing.TB, c Config) {
	t.Helper()
	var text strings.Builder
	parsed, err := template.New("Caddyfile").Funcs(template.FuncMap{"token": Token, "port": g.Port}).Parse(c.template())
	if err == nil {
		err = parsed.Execute(&text, g)
	}
	Must(t, err)
	g.WriteFile(t, "Caddyfile", text.String())
	g.env = c.Env
}

// WriteFile writes a file in the working directory, and returns its path.
func (g *Gate) WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(g.Dir, name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Start runs "countersign run", with any more arguments, and waits until it serves.
func (g *Gate) Start(t testing.TB, args ...string) {
	t.Helper()
	// Caddy dials the pingback address once its config has loaded.
	pingback, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer pingback.Close()
	loaded := make(chan struct{}, 1)
	go func() {
		if conn, err := pingback.Accept(); err == nil {
			conn.Close()
			loaded <- struct{}{}
		}
	}()
	g.client.CloseIdleConnections()
	g.Process = Spawn(g.owner, g.Command(t, "", append([]string{"run", "--pingback", pingback.Addr().String()}, args...)...))
	Eventually(t, "the gate to start", func() bool { return len(loaded) > 0 || g.Exited() })
	if len(loaded) == 0 {
		t.Fatalf("the gate did not start:\n%s", g.Output())
	}
}

// Restart stops the gate cleanly and starts it again. For a crash, call Kill and Start.
func (g *Gate) Restart(t testing.TB) {
	t.Helper()
	g.Stop(t)
	g.Start(t)
}

// Reload gives the running gate another config.
func (g *Gate) Reload(t testing.TB, c Config) {
	t.Helper()
	g.TryReload(t, c).Want(t, 0)
}

// TryReload is Reload for a config that may be refused.
func (g *Gate) TryReload(t testing.TB, c Config) Result {
	t.Helper()
	g.Configure(t, c)
	defer g.client.CloseIdleConnections() // the old server is closing them
	return g.Run(t, "", "reload", "--force")
}

// Command prepares a countersign command in the working directory, pointed at
// the console and, unless who is empty, with that person's token.
func (g *Gate) Command(t testing.TB, who string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(cmp.Or(g.Binary, Binary(t)), args...)
	cmd.Dir = g.Dir
	cmd.Env = append(Environ(g.Dir), "COUNTERSIGN_URL="+g.ConsoleURL)
	if who != "" {
		cmd.Env = append(cmd.Env, "COUNTERSIGN_TOKEN="+Token(who))
	}
	cmd.Env = append(cmd.Env, g.env...)
	return cmd
}

// Run runs a [Gate.Command] and waits for it to end.
func (g *Gate) Run(t testing.TB, who string, args ...string) Result {
	t.Helper()
	return Run(t, g.Command(t, who, args...))
}
