package cli

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/mcp"
	"github.com/countersign-proxy/countersign/internal/text"
)

// Where "serve" and "init" put things unless they are told otherwise.
const (
	defaultListen  = "127.0.0.1:8080"
	defaultConsole = "127.0.0.1:8081"
	defaultDataDir = "countersign-data"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"token":    caddyfileToken,
	"route":    caddyfileRoute,
	"comment":  caddyfileComment,
	"isPlain":  func(upstream string) bool { return !strings.HasPrefix(upstream, "https:") }, // over TLS, Caddy sets Host by itself
	"s3Region": s3Region,
	"sh":       shellWord,
	"host":     func(address string) (string, error) { host, _, err := net.SplitHostPort(address); return host, err },
	"port":     func(address string) (string, error) { _, port, err := net.SplitHostPort(address); return port, err },
}).ParseFS(templateFiles, "templates/*"))

// localGate is one gate in front of one tool, with one agent, one approver and
// one operator: what "demo", "serve" and "init" set up. It is the templates' data.
type localGate struct {
	Name            string
	Upstream        string // scheme, host and port
	Path            string // of the upstream's URL, which agents add to the gate's
	MCP             bool
	Listen, Console string // host and port
	Dir             string // holds the Caddyfile, if the working directory does not
	DataDir         string
	Tools           []localTool
	HeadersUp       [][2]string
	Hold            string
	Command, Env    []string // of a stdio server, in place of Upstream; Env is names
	localProxy

	Agent, Approver, Operator account
	Program                   string // how to run this binary
	SignInLink                string // for the approver, once the gate is up
}

type localTool struct {
	Name     string
	Route    []string // a method and a path; an MCP tool has none
	ReadOnly bool
}

type account struct{ Name, Token, File string }

// Digest stands for the token in a Caddyfile.
func (a account) Digest() string { return identity.TokenDigest(a.Token) }

func newLocalGate() *localGate {
	return &localGate{
		Name: "tools", Listen: defaultListen, Console: defaultConsole, DataDir: defaultDataDir,
		Agent: account{Name: "agent"}, Approver: account{Name: "approver"}, Operator: account{Name: "operator"},
	}
}

// flags are those that "serve" and "init" share.
func (g *localGate) flags(cmd *cobra.Command) {
	g.addressFlags(cmd)
	cmd.Flags().StringVar(&g.Upstream, "upstream", g.Upstream, "the tool's `URL`")
	cmd.Flags().BoolVar(&g.MCP, "mcp", false, "the tool is an MCP server")
	cmd.PreRunE = g.checkFlags
}

func (g *localGate) addressFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&g.Listen, "listen", g.Listen, "the `ADDRESS` that agents call")
	cmd.Flags().StringVar(&g.Console, "console", g.Console, "the `ADDRESS` that approvers use")
	cmd.Flags().StringVar(&g.DataDir, "data-dir", g.DataDir, "the `DIR` for the store, its keys and the tokens")
}

// checkFlags also splits the path off the upstream's URL.
func (g *localGate) checkFlags(*cobra.Command, []string) error {
	if g.Command != nil {
		g.Upstream, g.Path = g.Command[0], mcp.DefaultPath
	} else if err := g.checkUpstream(); err != nil {
		return err
	}
	return cmp.Or(g.checkProxy(), g.checkAddresses())
}

func (g *localGate) checkUpstream() error {
	address := g.Upstream
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "h2c"}, u.Scheme):
		return unusable("--upstream must be a URL such as http://localhost:9000")
	case u.User != nil || u.RawQuery != "":
		return unusable("--upstream can't hold a password or a query: give the tool its credential in a header")
	}
	g.Upstream, g.Path = u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	if g.MCP { // the endpoint's path is exact, with any final slash
		g.Path = cmp.Or(u.EscapedPath(), mcp.DefaultPath)
	}
	return nil
}

func (g *localGate) checkAddresses() error {
	for _, address := range []*string{&g.Listen, &g.Console} {
		host, port, err := net.SplitHostPort(*address)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
			return unusable("%q is not an address to listen on: write it as %s", *address, defaultListen)
		}
		if host == "" {
			*address = net.JoinHostPort("127.0.0.1", port)
		}
	}
	return nil
}

// keepTokens reads the tokens from the data directory, and makes those that are missing.
func (g *localGate) keepTokens() (err error) {
	dir := g.inDir(g.DataDir)
	if _, err := os.Stat(dir); err != nil {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		// It will hold secrets, and may be inside a repository.
		if err := createFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o644); err != nil {
			return err
		}
	}
	for role, a := range map[string]*account{"agent": &g.Agent, "approver": &g.Approver, "operator": &g.Operator} {
		a.File = filepath.Join(g.DataDir, role+".token")
		a.Token, err = keepToken(g.inDir(a.File))
		if err != nil {
			return err
		}
	}
	return nil
}

// start serves until the runner is stopped. A port of 0 is replaced with a free one.
func (g *localGate) start(runner Runner) error {
	if err := freeAddresses(&g.Listen, &g.Console); err != nil {
		return err
	}
	if err := g.keepTokens(); err != nil {
		return err
	}
	caddyfile, err := render("serve.caddyfile", g)
	if err != nil {
		return err
	}
	config, err := runner.Adapt("the config made from the flags", caddyfile)
	if err != nil {
		return exit(exitUnusable, err)
	}
	return runner.Start(config)
}

// freeAddresses fails if an address is in use, and replaces port 0 with a free one.
// Caddy would share a port with another Caddy, and say nothing.
func freeAddresses(addresses ...*string) error {
	for _, address := range addresses {
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("%w: choose other addresses with --listen and --console", err)
		}
		defer listener.Close()
		host, _, _ := net.SplitHostPort(*address)
		*address = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return nil
}

// URL is where agents call.
func (g *localGate) URL() string { return "http://" + g.Listen + g.Path }

// ConsoleURL is where approvers decide.
func (g *localGate) ConsoleURL() string { return "http://" + g.Console }

func render(name string, data any) ([]byte, error) {
	var out bytes.Buffer
	err := templates.ExecuteTemplate(&out, name, data)
	if bad, ok := errors.AsType[*exitError](err); ok {
		err = bad // without the template's line numbers
	}
	return out.Bytes(), err
}

// print prints a template of advice on what to do next.
func (g *localGate) print(cmd *cobra.Command, name string) error {
	g.Program = program(cmd)
	return templates.ExecuteTemplate(cmd.OutOrStdout(), name, g)
}

// program is what to type in another terminal to run this binary.
func program(cmd *cobra.Command) string {
	name := shellWord(os.Args[0])
	if strings.Contains(os.Args[0], "go-build") {
		name = "go run ./cmd/countersign"
	}
	if _, within, ok := strings.Cut(cmd.Root().DisplayName(), " "); ok {
		name += " " + within // caddy countersign
	}
	return name
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// caddyfileToken keeps a flag's value one token of a Caddyfile.
func caddyfileToken(s string) (string, error) {
	switch {
	case plainWord.MatchString(s):
		return s, nil
	case strings.ContainsAny(s, "`\r\n") || strings.Contains(s, "{$"):
		return "", unusable("a flag's value can't hold a backtick, a line break or {$")
	}
	return "`" + s + "`", nil
}

// caddyfileRoute is caddyfileToken for a tool's path, whose {parameters} need no quotes.
func caddyfileRoute(path string) (string, error) {
	if plainWord.MatchString(strings.NewReplacer("{", "", "}", "", "*", "").Replace(path)) {
		return path, nil
	}
	return caddyfileToken(path)
}

// caddyfileComment keeps a stranger's text within a comment. Caddy expands {$NAME} even there.
func caddyfileComment(s string) string { return strings.ReplaceAll(text.Line(s), "{$", "{ $") }
