package caddymodule

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
)

// expand fills in placeholders such as {env.NAME} in the operator's own text.
func expand(text string) string { return caddy.NewReplacer().ReplaceKnown(text, "") }

// filler expands settings, and keeps the first error in their placeholders.
// Caddy leaves an unknown one as text and an unset one as nothing, which would
// make a token that anyone can guess, or the name of a new, empty store.
type filler struct{ err error }

// of returns the expander for the settings that what names.
func (f *filler) of(what string) func(string) string {
	return func(text string) string {
		if err := checkPlaceholders(text); err != nil {
			f.err = cmp.Or(f.err, fmt.Errorf("%s: %w", what, err))
		}
		return expand(text)
	}
}

var (
	// An escaped brace, or an opening one and what it holds.
	braced = regexp.MustCompile(`\\\{|\$?\{[^{}]*\}?`)

	// Braces that were meant as a placeholder: {evn.A}, ${A}, {NAME}, {env:A} and {env.A
	misspeltPart = regexp.MustCompile(`^(\$?\{\s*[A-Za-z_]+\..+\}|\$\{[A-Za-z_][\w:-]*\}|\{[A-Z][A-Z0-9_]{2,}\}|\$?\{\s*(?i:env|file)[\W_].*)$`)

	// A value that as a whole was meant as one: {name}, $NAME, (env.NAME), file.PATH} and {evn.A
	misspeltWhole = regexp.MustCompile(`^(\{[A-Za-z_]+\}|\$[A-Z_][A-Z0-9_]*|[$(\[<]*env\.[A-Z_][A-Z0-9_]*[)\]>]?|(env|file)\.[^{}]+\}|\{[A-Za-z]+\.[^{}]+)$`)

	// As much of a misspelling as a message may quote, since it could be a secret after all.
	quotable = regexp.MustCompile(`^\W{0,2}\w{0,4}\.?`)
)

// checkPlaceholders refuses an empty or misspelt placeholder. It does not check what one expands to.
func checkPlaceholders(text string) error {
	if misspeltWhole.MatchString(text) {
		return misspelt(text)
	}
	for _, part := range braced.FindAllString(text, -1) {
		key, opened := strings.CutPrefix(part, "{")
		key, closed := strings.CutSuffix(key, "}")
		value, known := "", false
		if opened && closed {
			value, known = caddy.NewReplacer().GetString(key)
		}
		switch {
		case known && strings.TrimSpace(value) == "":
			return fmt.Errorf("%s is a placeholder with no value: set it", part)
		case !known && misspeltPart.MatchString(part):
			return misspelt(part)
		}
	}
	return nil
}

func misspelt(text string) error {
	return fmt.Errorf(`"%s…" looks like a misspelt placeholder: write {env.NAME} or {file.PATH}; if it is the value itself, put it in one of those`, quotable.FindString(text))
}
