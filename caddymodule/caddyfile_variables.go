package caddymodule

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/identity"
)

// checkVariables refuses a line of d that lost a positional argument. Caddy
// drops an empty {$NAME} before parsing, so in `approver dana {$TOKEN} finance`
// the group would become the token. Only the source file shows that, so a
// config that came from no file goes unchecked.
func checkVariables(d *caddyfile.Dispenser, agents []identity.AgentConfig) error {
	files := map[string][]gap{}
	for d.Reset(); d.Next(); {
		if _, read := files[d.File()]; !read {
			files[d.File()] = findGaps(d.File())
		}
		line := restOfLine(d)
		for _, g := range files[d.File()] {
			if slices.Equal(g.line, line) && g.index <= positional(line, agents) {
				return d.Errf("%s is empty or not set, so this %s would lose an argument: set the variable", g.variable, line[0])
			}
		}
	}
	return nil
}

// positional returns how many of a line's first arguments can't be left out.
func positional(line []string, agents []identity.AgentConfig) int {
	canSignIn := func(a identity.AgentConfig) bool { return a.Name == line[1] && a.HasCredential() }
	switch line[0] {
	case "agent":
		if slices.ContainsFunc(agents, canSignIn) {
			return 1 // all that follows the name is tokens, so none changes its meaning
		}
		return 2
	case "approver", "delegate", "auditor", "operator":
		return 2
	case "allow", "allow_group", "group", "read_only": // a rule's allow, or read_only, would lose its condition
		return 1
	}
	return 0
}

// A gap is a word of a Caddyfile that Caddy drops.
type gap struct {
	variable string   // the word as written
	line     []string // the words that are left on its line
	index    int      // where it would have been among them
}

func findGaps(file string) (gaps []gap) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil // a pipe can't be read twice
	}
	source, _ := os.ReadFile(file) // with no source there are no gaps
	for text := range strings.Lines(string(source)) {
		var before string
		for _, word := range strings.Fields(text) {
			if strings.HasPrefix(word, "#") {
				break
			}
			if before != "" && strings.TrimSpace(substitute(word)) == "" {
				gaps = append(gaps, gap{word, words(substitute(text)), len(words(substitute(before)))})
			}
			before += word + " "
		}
	}
	return gaps
}

// words returns the option and arguments on a line.
func words(line string) []string {
	tokens, _ := caddyfile.Tokenize([]byte(line), "") // a part of a heredoc has none
	return caddyfile.NewDispenser(tokens).RemainingArgs()
}

var variable = regexp.MustCompile(`\{\$([^:}]+):?([^}]*)\}`)

// substitute fills in {$NAME} and {$NAME:default} as Caddy does.
func substitute(text string) string {
	return variable.ReplaceAllStringFunc(text, func(written string) string {
		match := variable.FindStringSubmatch(written)
		if value, set := os.LookupEnv(match[1]); set {
			return value
		}
		return match[2]
	})
}
