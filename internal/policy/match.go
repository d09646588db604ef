package policy

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/internal/body"
)

// Match finds the tool for an HTTP request, or nil if it is unlisted. Pass the
// result to [Policy.Judge], which alone says whether to forward a request.
//
// Many servers take /Refunds, /refunds/ and /refunds;x for /refunds. So the
// path is also read as such a server would, and if that names another tool,
// the stricter of the two verdicts stands.
func (p *Policy) Match(method, escapedPath string) *Tool {
	if !strings.HasPrefix(escapedPath, "/") {
		return nil
	}
	var exactSpace, looseSpace [12]string
	exact, odd := exactSegments(exactSpace[:0], escapedPath)
	if p.config.Opaque {
		return p.matchOpaque(method, exact)
	}
	tool, lookalike := p.match(method, exact, looseSegments(looseSpace[:0], exact))
	if odd {
		return p.matchOdd(method, escapedPath, tool, lookalike)
	}
	return withLookalike(tool, lookalike)
}

// MatchName is [Policy.Match] for the name in an MCP tools/call.
func (p *Policy) MatchName(name string) *Tool {
	return withLookalike(p.match("", []string{name}, []string{body.FoldCase(strings.TrimSpace(name))}))
}

// match returns the first tool for the exact segments, and the first for the loose ones.
func (p *Policy) match(method string, exact, loose []string) (tool, lookalike *Tool) {
	return p.at(p.exact.first(method, exact)), p.at(p.loose.first(strings.ToUpper(method), loose))
}

func (p *Policy) at(position int) *Tool {
	if position == noMatch {
		return nil
	}
	return p.tools[position]
}

func withLookalike(tool, lookalike *Tool) *Tool {
	if lookalike == nil || lookalike == tool {
		return tool
	}
	return Either(tool, lookalike)
}

// Either returns the match for a request that may run as either of two, each of
// which is from [Policy.Match]. The stricter verdict will stand.
func Either(tool, other *Tool) *Tool {
	if tool == other {
		return tool
	}
	match, other := copyOf(tool), copyOf(other)
	match.lookalikes = slices.Concat(match.lookalikes, []*Tool{other}, other.lookalikes)
	return match
}

// copyOf returns a match that may be changed, also for a request that is unlisted.
func copyOf(t *Tool) *Tool {
	if t == nil {
		return &Tool{Name: Unlisted, unmatched: true}
	}
	return new(*t)
}

// exactSegments splits a path and unescapes each segment. It reports whether
// servers disagree about where those segments end.
func exactSegments(segments []string, escapedPath string) (_ []string, odd bool) {
	for segment := range strings.SplitSeq(escapedPath[1:], "/") {
		if plain, err := url.PathUnescape(segment); err == nil {
			segment = plain
		} else {
			odd = true
		}
		odd = odd || strings.ContainsAny(segment, ";/\\\x00") || vanishesIfTrimmed(segment)
		segments = append(segments, segment)
	}
	return segments, odd
}

// vanishesIfTrimmed is true of a segment such as ".. ", which leads out of its
// tool's path on a server that trims it.
func vanishesIfTrimmed(segment string) bool {
	trimmed := strings.TrimSpace(segment)
	return len(trimmed) != len(segment) && (trimmed == "" || trimmed == "." || trimmed == "..")
}

// looseSegments reads a path as the most lenient server would: every kind of
// slash divides, parameters and empty segments vanish, and case is ignored.
func looseSegments(segments, exact []string) []string {
	for _, segment := range exact {
		for part := range strings.SplitSeq(strings.ReplaceAll(segment, `\`, "/"), "/") {
			part, _, _ = strings.Cut(part, ";")
			part = strings.TrimSpace(part)
			switch part {
			case "", ".":
			case "..":
				segments = segments[:max(len(segments)-1, 0)]
			default:
				segments = append(segments, body.FoldCase(part))
			}
		}
	}
	return segments
}

// A route is a set of requests. An MCP name is a route of one segment.
type route struct {
	methods  []string // nil is all
	segments []string // globs
	rest     bool     // any further segments match too
}

func nameRoutes(name string) (exact, loose route) {
	return route{segments: []string{name}}, route{segments: []string{body.FoldCase(name)}}
}

func pathRoutes(methods []string, path string, opaque bool) (exact, loose route, err error) {
	for _, method := range methods {
		if method != "*" && (method == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "") {
			return exact, loose, fmt.Errorf("%q is not an HTTP method: write it in capitals, or * for all", method)
		}
		exact.methods = append(exact.methods, method)
		if method == http.MethodGet {
			exact.methods = append(exact.methods, http.MethodHead)
		}
	}
	if slices.Contains(methods, "*") {
		exact.methods = nil
	}

	switch {
	case path[0] != '/':
		return exact, loose, fmt.Errorf("the path %q must begin with /", path)
	case strings.ContainsAny(path, "?#"):
		return exact, loose, errors.New("a path has no query or fragment: test the query in a condition")
	case !opaque && strings.Contains(path, "//") || strings.Contains(path+"/", "/./") || strings.Contains(path+"/", "/../"):
		return exact, loose, errors.New("the gate refuses paths with doubled slashes or dot segments, so this one can never match")
	case strings.Contains(strings.ToLower(path), "%2a"):
		return exact, loose, errors.New("a path can't name a literal *")
	}
	exact.segments, _ = exactSegments(nil, path)
	if last := len(exact.segments) - 1; exact.segments[last] == "**" {
		exact.segments, exact.rest = exact.segments[:last], true
	}
	if slices.ContainsFunc(exact.segments, func(s string) bool { return strings.Contains(s, "**") }) {
		return exact, loose, errors.New("** stands for the rest of the path, so it must be the whole last segment")
	}
	if opaque {
		return exact, route{exact.methods, splitAt("/", exact.segments), exact.rest}, nil
	}
	return exact, route{exact.methods, looseSegments(nil, exact.segments), exact.rest}, nil
}

func (r route) matches(method string, segments []string) bool {
	if len(segments) < len(r.segments) || len(segments) > len(r.segments) && !r.rest {
		return false
	}
	if r.methods != nil && !slices.Contains(r.methods, method) {
		return false
	}
	for i, pattern := range r.segments {
		if !glob(pattern, segments[i]) {
			return false
		}
	}
	return true
}

// covers reports whether r matches every request that other does. Only a *
// of r can match a * of other, so other's globs can be treated as text.
func (r route) covers(other route) bool {
	if other.rest && !r.rest {
		return false
	}
	if other.methods == nil {
		return r.methods == nil && r.matches("", other.segments)
	}
	return !slices.ContainsFunc(other.methods, func(method string) bool { return !r.matches(method, other.segments) })
}

// glob matches s against a pattern in which * stands for any characters.
// No pattern with a * matches the empty string.
func glob(pattern, s string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	if !wild || s == "" {
		return !wild && s == prefix
	}
	s, ok := strings.CutPrefix(s, prefix)
	for ok {
		part, rest, wild := strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(s, part)
		}
		pattern = rest
		_, s, ok = strings.Cut(s, part)
	}
	return false
}
