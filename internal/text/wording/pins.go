package wording

import (
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

// ToolChange says what has become of a pinned tool, and what follows.
func ToolChange(c *api.ToolChange) string {
	switch {
	case c.SHA256 == "":
		return "The server no longer lists this tool, or lists it in a form that can’t be shown. There is nothing to accept, and each call needs a person."
	case c.PinnedSHA256 == "":
		return "This tool is new. Until it is accepted, the model is not told of it, and each call needs a person."
	}
	return "The server has changed this tool. Until that is accepted, the model is given the old definition, and each call needs a person."
}

// A Redefinition is one member of a tool's definition that differs. Was and Now are JSON, or a string's text.
type Redefinition struct {
	Path           string
	Was, Now       string
	Added, Removed bool
}

// Redefinitions returns all that differs between a tool's pinned definition and its latest.
func Redefinitions(c *api.ToolChange) (differences []Redefinition) {
	type member struct{ path, raw, shown string }
	flatten := func(definition []byte) (members []member, byPath map[string]member) {
		byPath = map[string]member{}
		for f := range body.New(definition, "application/json").Fields() {
			m := member{f.Path(), string(f.Kind) + f.Text(), f.Text()}
			members, byPath[m.path] = append(members, m), m
		}
		return members, byPath
	}
	if c.Definition == nil {
		return nil
	}
	was, wasAt := flatten(c.Pinned)
	now, nowAt := flatten(c.Definition)
	for _, m := range now {
		if old, had := wasAt[m.path]; old.raw != m.raw {
			if had && old.shown == m.shown { // 1 has become "1"
				old.shown, m.shown = old.shown+" ("+strings.TrimSuffix(old.raw, old.shown)+")", m.shown+" ("+strings.TrimSuffix(m.raw, m.shown)+")"
			}
			differences = append(differences, Redefinition{Path: m.path, Was: old.shown, Now: m.shown, Added: !had})
		}
	}
	for _, m := range was {
		if _, has := nowAt[m.path]; !has {
			differences = append(differences, Redefinition{Path: m.path, Was: m.shown, Removed: true})
		}
	}
	return differences
}
