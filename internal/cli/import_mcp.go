package cli

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/disk"
	"github.com/countersign-proxy/countersign/internal/mcpconfig"
	"github.com/countersign-proxy/countersign/internal/text"
)

func importMCPCommand() *cobra.Command {
	p := project{localGate: newLocalGate()}
	var replace bool
	cmd := &cobra.Command{
		Use:   "mcp FILE",
		Short: "Write a gate for each server in an MCP client's config",
		Long: `Read the config of Claude Desktop, Claude Code, Cursor, VS Code or Codex. Start each
of its servers to list its tools, and write a Caddyfile, cases.jsonl and a new
config for the client, which holds no secret. FILE changes only with --replace.`,
		Example: `  countersign import mcp .mcp.json --dir ~/gate`,
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return p.checkAddresses() },
	}
	p.addressFlags(cmd)
	cmd.Flags().StringVar(&p.Dir, "dir", "", "the `DIR` to write into (default: the current one)")
	cmd.Flags().BoolVar(&replace, "replace", false, "also point FILE at the gate, and keep the old one in the data directory")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		original, file, err := readClientConfig(args[0])
		if err != nil {
			return exit(exitUnusable, err)
		}
		clientName := "gated-" + strings.TrimPrefix(filepath.Base(args[0]), ".")
		if err := p.checkRoom(projectConfig, projectCases, clientName); err != nil {
			return err
		}
		if err := p.hideDataDir(file.Servers, cmd.Flags().Changed("data-dir")); err != nil {
			return err
		}
		gates := p.planGates(cmd, file)
		if len(gates) == 0 {
			return unusable("%s: none of its servers can have a gate. %s", args[0], strings.Join(file.Skipped, "; "))
		}
		commands, err := p.connectCommands(cmd, gates)
		if err != nil {
			return err
		}
		client, err := file.Gated(commands)
		if err != nil {
			return err
		}
		p.Files = append(p.Files, projectFile{clientName, client, 0o644})
		p.Connect = fmt.Sprintf("Put the servers of %s in place of those in %s, and restart the client.", clientName, args[0])
		if replace {
			backup := filepath.Join(p.DataDir, "original-"+filepath.Base(args[0]))
			p.Files = append(p.Files, projectFile{backup, original, 0o600})
			p.Connect = fmt.Sprintf("Restart the client: %s now leads to the gate. The old one is %s.", args[0], backup)
			p.finally = func() error {
				// A client that is running writes to it, and listing the tools can take minutes.
				if now, err := os.ReadFile(args[0]); err != nil || !bytes.Equal(now, original) {
					return fmt.Errorf("%s has changed meanwhile, so it is left as it is. The gate is written: put the servers of %s in place of its own", args[0], p.inDir(clientName))
				}
				return patchClientConfig(args[0], file, commands)
			}
		}
		site, err := render("mcp.caddyfile", gates)
		if err != nil {
			return err
		}
		p.Gates, p.Cases = string(site), casesOfGates(gates)
		return p.write(cmd)
	}
	return cmd
}

// readClientConfig also returns the file as it is.
func readClientConfig(name string) (original []byte, _ *mcpconfig.File, _ error) {
	path, err := filepath.Abs(name)
	here, noHere := os.Getwd()
	if err := errors.Join(err, noHere); err != nil {
		return nil, nil, err
	}
	file, err := readFile(name, func(r io.Reader) (*mcpconfig.File, error) {
		if original, err = text.ReadExact(r, mcpconfig.MaxSize); err != nil {
			return nil, err
		}
		source, err := text.ReadAll(bytes.NewReader(original), mcpconfig.MaxSize)
		if err != nil {
			return nil, err
		}
		return mcpconfig.Read(path, source, here)
	})
	return original, file, err
}

func patchClientConfig(name string, file *mcpconfig.File, commands map[*mcpconfig.Server][]string) error {
	patched, err := file.Patched(commands)
	path, noPath := filepath.EvalSymlinks(name) // a dotfile is often a link
	info, noInfo := os.Stat(name)
	if err := errors.Join(err, noPath, noInfo); err != nil {
		return err
	}
	return disk.Replace(path, info.Mode().Perm(), func(w io.Writer) error { _, err := w.Write(patched); return err })
}

// hideDataDir moves the tokens out of the reach of a server that is given a directory above them.
func (p *project) hideDataDir(servers []*mcpconfig.Server, chosen bool) error {
	exposed := func() (name, dir string) {
		for _, s := range servers {
			given := s.Words()
			for name, value := range s.Env {
				if !slices.Contains(baseEnvironment(), name) { // every server has those
					given = append(given, value.String())
				}
			}
			if dir := exposing(given, s.Dir, p.inDir(p.DataDir)); dir != "" {
				return s.Name, dir
			}
		}
		return "", ""
	}
	name, dir := exposed()
	if name != "" && !chosen {
		if base, err := os.UserConfigDir(); err == nil {
			p.DataDir = filepath.Join(base, "countersign", "gate-"+strings.ToLower(rand.Text()[:8]))
			p.Notes = append(p.Notes, fmt.Sprintf("The tokens are kept apart, since %s is given %s.", text.Line(name), text.Line(dir)))
		}
		name, dir = exposed()
	}
	if name != "" {
		return unusable("%s is given %s, so through it an agent could read the approver's token: name a place outside with --data-dir", name, dir)
	}
	return nil
}

// exposing returns an argument of a command that runs in dir, if that is a directory which holds dataDir.
// It also looks at the parts of one, for --root=DIR and docker's -v DIR:/work.
func exposing(command []string, dir, dataDir string) string {
	dataDir, _ = filepath.Abs(dataDir) // it fails only with no working directory
	home, _ := os.UserHomeDir()
	args := slices.Clone(command[min(1, len(command)):])
	for _, arg := range args {
		args = append(args, strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune("=,:;", r) })...)
	}
	for _, arg := range args {
		path := arg
		if rest, inHome := strings.CutPrefix(arg, "~"); inHome {
			path = home + rest
		} else if !filepath.IsAbs(arg) {
			path = filepath.Join(dir, arg)
		}
		for above := dataDir; arg != ""; above = filepath.Dir(above) {
			if sameFile(path, above) {
				return arg
			} else if above == filepath.Dir(above) {
				break
			}
		}
	}
	return ""
}

// connectCommands returns what the client is to start for each server.
func (p *project) connectCommands(cmd *cobra.Command, gates []*serverGate) (map[*mcpconfig.Server][]string, error) {
	self, err := os.Executable()
	token, noPath := filepath.Abs(p.inDir(filepath.Join(p.DataDir, "agent.token")))
	if err := errors.Join(err, noPath); err != nil {
		return nil, err
	}
	within := strings.Fields(cmd.Root().DisplayName())[1:] // caddy countersign
	commands := map[*mcpconfig.Server][]string{}
	for _, g := range gates {
		commands[g.server] = slices.Concat([]string{self}, within, []string{"connect", "http://" + p.Listen + "/" + g.Name + g.Path, "--token-file", token})
	}
	return commands, nil
}

// casesOfGates returns a case for each tool, and one for a tool that is not listed.
func casesOfGates(gates []*serverGate) []byte {
	var lines bytes.Buffer
	for _, g := range gates {
		for _, tool := range append(slices.Clip(g.Tools), mcpconfig.Tool{Name: "not_listed"}) {
			_ = json.NewEncoder(&lines).Encode(struct { // to memory
				Gate   string `json:"gate"`
				Tool   string `json:"tool"`
				Expect string `json:"expect"`
			}{g.Name, tool.Name, expectedEffect(tool.ReadOnly)})
		}
	}
	return lines.Bytes()
}
