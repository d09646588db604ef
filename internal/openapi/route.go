package openapi

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var template = regexp.MustCompile(`\{[^{}]*\}`)

// A route is a path of the description, as a tool's.
type route struct {
	pattern, example string
	parameters       []string // as rules name them
	shape            shape
}

// A shape is a route without its parameters' names.
type shape struct {
	segments []string // globs
	method   int      // its place in methods
}

// sample stands for any parameter in a test case. No API is likely to have it as a literal.
const sample = "x17"

func routeOf(path string, spans func(parameter string) bool) (r route, _ error) {
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(template.ReplaceAllString(path, ""), "?#*{}") {
		return r, errors.New("a tool's path begins with /, and has no query, fragment, * or stray brace")
	}
	segments := strings.Split(template.ReplaceAllStringFunc(path[1:], url.PathEscape), "/") // a name may hold a slash
	for i, segment := range segments {
		segment, err := url.PathUnescape(segment)
		name, last := strings.Trim(template.FindString(segment), "{}"), i == len(segments)-1
		if err != nil || segment == "." || segment == ".." || segment == "" && !last || strings.ContainsAny(template.ReplaceAllString(segment, ""), "/\\;*{}\x00") {
			return r, errors.New("servers read such a path in different ways")
		}
		literals := template.Split(segment, -1)
		for i := range literals {
			literals[i] = strings.ReplaceAll(url.PathEscape(literals[i]), "$", "%24")
		}
		glob := stars.ReplaceAllString(strings.Join(literals, "*"), "*")
		pattern := glob
		switch {
		case len(literals) != 2: // with two parameters, a rule could not tell which is which
		case glob == "*" && last && spans(name):
			glob, pattern, literals = "**", "{"+r.parameter(name)+"...}", []string{"", "/", "/", ""}
		default:
			pattern = literals[0] + "{" + r.parameter(name) + "}" + literals[1]
		}
		r.pattern += "/" + pattern
		r.example += "/" + strings.Join(literals, sample)
		r.shape.segments = append(r.shape.segments, glob)
	}
	return r, nil
}

var stars = regexp.MustCompile(`\*+`)

// parameter gives the route one more, and returns its name.
func (r *route) parameter(name string) string {
	name = strings.Trim(notOfWord.ReplaceAllString(name, "_"), "_")
	if !isIdentifier(name) {
		name = "p_" + name
	}
	for slices.ContainsFunc(r.parameters, func(other string) bool { return strings.EqualFold(other, name) }) {
		name += "_"
	}
	r.parameters = append(r.parameters, name)
	return name
}

// spansSegments reports whether a parameter may hold slashes. OpenAPI has no way to say
// so, and these are the marks of Google's, Amazon's and GitHub's descriptions.
func spansSegments(name string, item, op node) bool {
	return strings.HasPrefix(name, "+") || strings.HasSuffix(name, "+") ||
		slices.ContainsFunc(slices.Concat(op.get("parameters").items(), item.get("parameters").items()), func(p node) bool {
			p = p.resolve()
			return p.get("name").text() == name && p.get("x-multi-segment").value == true
		})
}

// compare puts a shape before any other that matches all its requests.
func (s shape) compare(other shape) int {
	return cmp.Or(slices.CompareFunc(s.segments, other.segments, compareGlobs), cmp.Compare(s.method, other.method))
}

func compareGlobs(a, b string) int {
	starsA, starsB := strings.Count(a, "*"), strings.Count(b, "*")
	if starsA == 0 || starsB == 0 {
		return cmp.Or(cmp.Compare(starsA, starsB), strings.Compare(a, b))
	}
	return cmp.Or(cmp.Compare(len(b)-starsB, len(a)-starsA), cmp.Compare(starsA, starsB), strings.Compare(a, b))
}
