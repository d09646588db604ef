package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/credential"
	"github.com/countersign-proxy/countersign/internal/mcp"
	"github.com/countersign-proxy/countersign/internal/mcpconfig"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/scrub"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// A serverGate is the gate for one server of a client's. Its strings are as a Caddyfile must have them, but for quotes.
type serverGate struct {
	server *mcpconfig.Server

	Name, Path string
	Tools      []mcpconfig.Tool

	Command   []string
	Dir       string
	Inherited []string
	Env       map[string]string

	Upstream string
	Headers  map[string]string
}

var (
	notOfGateName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	plainToolName = regexp.MustCompile(`^\w[\w./-]{0,127}$`) // a server's "*" must not become a pattern
	settingName   = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
)

// planGates lists each server's tools. It adds to p's notes and files, and to file.Skipped.
func (p *project) planGates(cmd *cobra.Command, file *mcpconfig.File) (gates []*serverGate) {
	fmt.Fprintf(cmd.ErrOrStderr(), "Asking %s for their tools…\n", wording.Plural(len(file.Servers), "server"))
	tools, errs := make([][]mcpconfig.Tool, len(file.Servers)), make([]error, len(file.Servers))
	var listing sync.WaitGroup
	for i, s := range file.Servers {
		listing.Go(func() { tools[i], errs[i] = s.Tools(cmd.Context(), baseEnvironment()) })
	}
	listing.Wait()

	var unset []string
	for i, s := range file.Servers {
		// A gate whose program can't be run would keep the others from loading.
		if errors.Is(errs[i], mcpconfig.ErrSignIn) || errors.Is(errs[i], mcpconfig.ErrNoStart) {
			file.Skipped = append(file.Skipped, fmt.Sprintf("%s: %v", s.Name, errs[i]))
			continue
		}
		name := notOfGateName.ReplaceAllString(s.Name, "-")
		name = cmp.Or(strings.Trim(name[:min(len(name), 50)], "-_"), "server")
		for slices.ContainsFunc(gates, func(g *serverGate) bool { return strings.EqualFold(g.Name, name) }) {
			name += "2"
		}
		w := settingsWriter{gate: name, dataDir: p.DataDir}
		g := w.gateFor(s)
		if w.err != nil {
			file.Skipped = append(file.Skipped, fmt.Sprintf("%s: %v", s.Name, w.err))
			continue
		}
		g.Tools = nameable(tools[i])
		gates, p.Files, unset = append(gates, g), append(p.Files, w.files...), append(unset, w.unset...)
		p.Notes = append(p.Notes, noteOn(g, scrub.New(w.secrets...), errs[i]))
	}
	p.Notes = append(p.Notes, "Read-only is each server's own claim. Check it in the Caddyfile: those tools run with no approval.")
	if unset != nil {
		p.Notes = append(p.Notes, "Set these for the gate: "+strings.Join(slices.Compact(slices.Sorted(slices.Values(unset))), ", ")+".")
	}
	for _, skipped := range file.Skipped {
		p.Notes = append(p.Notes, "NOT GATED: "+text.Line(skipped)+".")
	}
	return gates
}

// nameable returns the tools that a tool line can name, and no other with it. The rest need a person, as any unlisted one does.
func nameable(tools []mcpconfig.Tool) []mcpconfig.Tool {
	count := map[string]int{policy.Unlisted: 1, "not_listed": 1, "countersign_resume": 1}
	for _, tool := range tools {
		count[strings.ToLower(tool.Name)]++
	}
	return slices.DeleteFunc(tools, func(t mcpconfig.Tool) bool {
		return !plainToolName.MatchString(t.Name) || count[strings.ToLower(t.Name)] > 1
	})
}

func noteOn(g *serverGate, secrets *scrub.Secrets, listing error) string {
	if listing != nil {
		return fmt.Sprintf("%s: its tools could not be listed, so each call needs a person (%s).", g.Name, text.Line(text.Clip(200, secrets.Text(listing.Error()))))
	}
	var reads []string
	for _, tool := range g.Tools {
		if tool.ReadOnly {
			reads = append(reads, tool.Name)
		}
	}
	return fmt.Sprintf("%s: %s. Read-only: %s.", g.Name, wording.Plural(len(g.Tools), "tool"), cmp.Or(strings.Join(reads, ", "), "none"))
}

// A settingsWriter words a server's settings for a Caddyfile, which can be committed.
// What may be a secret, or can't stand there as it is, goes in a file of its own.
type settingsWriter struct {
	gate, dataDir string

	files   []projectFile
	secrets []string
	unset   []string // variables
	err     error
}

func (w *settingsWriter) gateFor(s *mcpconfig.Server) *serverGate {
	g := &serverGate{server: s, Name: w.gate, Path: mcp.DefaultPath}
	if s.URL != nil {
		g.Upstream, g.Path, g.Headers = s.URL.Scheme+"://"+s.URL.Host, cmp.Or(s.URL.EscapedPath(), "/"), w.settings(s.Headers)
		config := mcp.Config{Path: g.Path}
		if config.Check() != nil || !plainWord.MatchString(g.Upstream+g.Path) || credential.InSetting("path", strings.ReplaceAll(g.Path, "/", " ")) != nil {
			w.err = errors.New("its url has an unusual path, or a secret in its path, which the agent would have to know")
		}
		return g
	}
	w.secrets = credential.InArguments(s.Words()[1:])
	for i, word := range s.Command {
		holdsSecret := slices.ContainsFunc(w.secrets, func(secret string) bool { return strings.Contains(word.String(), secret) })
		g.Command = append(g.Command, w.value(fmt.Sprint("arg", i), word, holdsSecret))
	}
	g.Dir, g.Env = w.value("dir", mcpconfig.Value{{Text: s.Dir}}, false), w.settings(s.Env)
	g.Inherited = slices.DeleteFunc(baseEnvironment(), func(name string) bool { _, own := s.Env[name]; return own })
	return g
}

// settings takes any value but a path for a secret, since a name need not say that it is one.
func (w *settingsWriter) settings(values map[string]mcpconfig.Value) map[string]string {
	worded := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !settingName.MatchString(name) {
			w.err = fmt.Errorf("%.60q can't name a variable or a header", name)
		}
		w.secrets = append(w.secrets, credential.InSetting(name, values[name].String())...)
		worded[name] = w.value(name, values[name], !filepath.IsAbs(values[name].String()))
	}
	return worded
}

func (w *settingsWriter) value(name string, v mcpconfig.Value, secret bool) (worded string) {
	for i, part := range v {
		switch {
		case part.Variable != "":
			worded += "{env." + part.Variable + "}"
			if os.Getenv(part.Variable) == "" {
				w.unset = append(w.unset, part.Variable)
			}
		case secret && part.Text != "Bearer " && strings.TrimSpace(part.Text) != "", strings.ContainsAny(part.Text, "{}`\r\n"), strings.HasSuffix(part.Text, `\`):
			path := filepath.Join(w.dataDir, "settings", fmt.Sprintf("%s.%s.%d", w.gate, name, i))
			w.files = append(w.files, projectFile{path, []byte(part.Text + "\n"), 0o600}) // Caddy drops one line end
			worded += "{file." + path + "}"
		default:
			worded += part.Text
		}
	}
	return worded
}
