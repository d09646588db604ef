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
	Gates string   // the site's directives
	Cases []byte   // nil if there are none
	Notes []string // what to know before starting it
}

// write never replaces a file, and writes none if one is in the way.
func (p *project) write(cmd *cobra.Command) error {
	names := []string{projectConfig}
	if p.Cases != nil {
		names = append(names, projectCases)
	}
	for _, name := range names {
		if _, err := os.Lstat(p.inDir(name)); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is a %s here already: move it, or use another directory", p.inDir(name))
		}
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
	if err == nil {
		err = createFile(p.inDir(projectConfig), caddyfile, 0o644)
	}
	if err == nil && p.Cases != nil {
		err = createFile(p.inDir(projectCases), p.Cases, 0o644)
	}
	if err != nil {
		return err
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
