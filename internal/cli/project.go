package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// The files that "init" and "import" write.
const (
	projectConfig = "Caddyfile"
	projectCases  = "cases.jsonl"
)

// A project is a directory with a Caddyfile, its tokens and perhaps its policy's test cases.
type project struct {
	*localGate
	Gates   string        // the site's directives
	Cases   []byte        // nil if there are none
	Notes   []string      // what to know before starting it
	Files   []projectFile // any others
	Connect string        // how to lead the agent to the gate, if not by its URL and token

	finally func() error // if set, it follows the last file
}

type projectFile struct {
	name    string
	content []byte
	mode    fs.FileMode
}

// checkRoom returns an error if one of these files exists.
func (p *project) checkRoom(names ...string) error {
	for _, name := range names {
		if _, err := os.Lstat(p.inDir(name)); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is a %s here already: move it, or use another directory", p.inDir(name))
		}
	}
	return nil
}

// write never replaces a file, and writes none if one is in the way.
func (p *project) write(cmd *cobra.Command) error {
	if p.Cases != nil {
		p.Files = append(p.Files, projectFile{projectCases, p.Cases, 0o644})
	}
	names := []string{projectConfig}
	for _, f := range p.Files {
		names = append(names, f.name)
	}
	if err := p.checkRoom(names...); err != nil {
		return err
	}
	if p.Dir != "" {
		if err := os.MkdirAll(p.Dir, 0o755); err != nil {
			return err
		}
	}
	if err := p.keepTokens(); err != nil {
		return err
	}
	caddyfile, err := render("project.caddyfile", p)
	if err != nil {
		return err
	}
	for _, f := range append(p.Files, projectFile{projectConfig, caddyfile, 0o644}) {
		if err := os.MkdirAll(filepath.Dir(p.inDir(f.name)), 0o700); err != nil {
			return err
		}
		if err := createFile(p.inDir(f.name), f.content, f.mode); err != nil {
			return err
		}
	}
	if p.finally != nil {
		if err := p.finally(); err != nil {
			return err
		}
	}
	p.Program = program(cmd)
	return templates.ExecuteTemplate(cmd.OutOrStdout(), "project.txt", p)
}

// inDir returns where a path of the Caddyfile's is, seen from the working directory.
func (g *localGate) inDir(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(g.Dir, path)
}

// expectedEffect is that of an imported tool, in a test case.
func expectedEffect(readOnly bool) string {
	if readOnly {
		return "read_only"
	}
	return "ask"
}
