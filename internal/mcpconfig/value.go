package mcpconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A Value is a setting. The parts that name variables of the environment stay so, and are read where the gate runs.
type Value []Part

// A Part is either text or a variable's name.
type Part struct{ Text, Variable string }

// String returns the value in this process's environment.
func (v Value) String() string {
	var b strings.Builder
	for _, part := range v {
		b.WriteString(part.Text + os.Getenv(part.Variable))
	}
	return b.String()
}

var (
	reference    = regexp.MustCompile(`\$\{([^{}]+)\}`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	notOfName    = regexp.MustCompile(`\W+`)
)

// An expander reads the references of all the clients' dialects, and keeps its first error.
type expander struct {
	workspace string
	literal   bool // the client has no references
	err       error
}

func (x *expander) expand(setting any) (v Value) {
	var text string
	switch setting := setting.(type) {
	case nil:
	case float64:
		text = strconv.FormatFloat(setting, 'f', -1, 64)
	default:
		text = fmt.Sprint(setting)
	}
	add := func(p Part) {
		if last := len(v) - 1; last >= 0 && p.Variable == "" && v[last].Variable == "" {
			v[last].Text += p.Text
		} else if p != (Part{}) {
			v = append(v, p)
		}
	}
	done := 0
	for _, at := range reference.FindAllStringSubmatchIndex(text, -1) {
		if !x.literal {
			add(Part{Text: text[done:at[0]]})
			add(x.resolve(text[at[2]:at[3]]))
			done = at[1]
		}
	}
	add(Part{Text: text[done:]})
	return v
}

func (x *expander) resolve(name string) Part {
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR":
		return Part{Text: x.workspace}
	case "workspaceFolderBasename":
		return Part{Text: filepath.Base(x.workspace)}
	case "pathSeparator", "/":
		return Part{Text: string(filepath.Separator)}
	case "userHome":
		home, _ := os.UserHomeDir() // with none, the server says what it can't find
		return Part{Text: home}
	}
	if id, asked := strings.CutPrefix(name, "input:"); asked { // VS Code would prompt for it
		return x.variable(strings.ToUpper(notOfName.ReplaceAllString(id, "_")))
	}
	name, fallback, hasFallback := strings.Cut(strings.TrimPrefix(name, "env:"), ":-")
	if hasFallback && os.Getenv(name) == "" {
		return Part{Text: fallback}
	}
	return x.variable(name)
}

func (x *expander) variable(name string) Part {
	if !variableName.MatchString(name) && x.err == nil {
		x.err = fmt.Errorf("only its client knows the value of ${%.60s}", name)
	}
	return Part{Variable: name}
}

// path returns a setting as an absolute path. An empty one is the workspace.
func (x *expander) path(setting string) string {
	if path := x.expand(setting).String(); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(x.workspace, x.expand(setting).String())
}
