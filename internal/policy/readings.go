package policy

import (
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/body"
)

// matchOdd completes the match for a path that servers split in different ways.
// The request is judged as each tool that any of them would run, and needs a
// person unless all of them would run a read-only one.
func (p *Policy) matchOdd(method, escapedPath string, tool, lookalike *Tool) *Tool {
	tools, allListed := []*Tool{tool}, true
	add := func(t *Tool) {
		if t != nil && !slices.Contains(tools, t) {
			tools = append(tools, t)
		}
	}
	add(lookalike)
	for _, segments := range readings(escapedPath) {
		exact, loose := p.match(method, segments, foldSegments(segments))
		allListed = allListed && exact != nil
		add(exact)
		add(loose)
	}
	match := copyOf(tool)
	match.lookalikes = tools[1:]
	match.oddPath = !allListed || !readable(escapedPath) ||
		slices.ContainsFunc(tools, func(t *Tool) bool { return !t.forwardsOdd(escapedPath) })
	return match
}

// forwardsOdd reports whether a path of several readings may be read-only under this tool.
func (t *Tool) forwardsOdd(escapedPath string) bool {
	// A condition on read_only, or a body format, may fit one reading and not another.
	return t != nil && t.ReadOnly && t.Body == "" && !slices.ContainsFunc(t.Rules, func(r Rule) bool {
		// Some servers take what follows a semicolon for parameters, which query does not hold.
		readsQuery := strings.Contains(r.If, "query") || r.condition.reads("form") || r.condition.reads("method")
		return r.Effect == evidence.Allow || strings.Contains(escapedPath, ";") && readsQuery
	})
}

// readings returns the ways in which servers split a path. A server may or may
// not divide it at an escaped slash, and at a backslash. It may keep what follows
// a semicolon, drop that before or after it unescapes, or end the path there.
func readings(escapedPath string) (all [][]string) {
	add := func(segments []string) {
		if !slices.ContainsFunc(all, func(other []string) bool { return slices.Equal(other, segments) }) {
			all = append(all, segments)
		}
	}
	beforeSemicolon, _, _ := strings.Cut(escapedPath, ";")
	withoutParameters := strings.Join(cutParameters(strings.Split(escapedPath, "/")), "/")
	for _, path := range slices.Compact([]string{escapedPath, withoutParameters, beforeSemicolon}) {
		whole, _ := exactSegments(nil, path)
		for _, segments := range [][]string{whole, cutParameters(whole)} {
			for _, slashes := range []string{"", "/", `\`, `/\`} {
				split := splitAt(slashes, segments)
				add(split)
				add(cutParameters(split))
			}
		}
	}
	return all
}

// readable reports whether [readings] has all the readings of a path. It lacks
// those in which a segment vanishes, leads upward, or ends the path early.
func readable(escapedPath string) bool {
	path, err := url.PathUnescape(escapedPath)
	if err != nil || strings.Contains(path, "\x00") {
		return false
	}
	parts := splitAt(`/\`, []string{path[1:]})
	for i, part := range parts {
		name, _, _ := strings.Cut(part, ";")
		finalSlash := part == "" && i == len(parts)-1
		if name = strings.TrimSpace(name); name == "." || name == ".." || name == "" && !finalSlash {
			return false
		}
	}
	return true
}

// matchOpaque matches a path that is a key: only a slash divides it, and each
// other character stands for itself.
//
// An object store takes a%2Fb for a/b, so an escaped slash does not get a request
// past an earlier tool that names the key. Nor does a method in lowercase.
func (p *Policy) matchOpaque(method string, segments []string) *Tool {
	tool, lookalike := p.match(method, segments, splitAt("/", segments))
	if tool != nil && lookalike != tool && method == strings.ToUpper(method) && slices.Index(p.tools, lookalike) > slices.Index(p.tools, tool) {
		lookalike = nil
	}
	match := withLookalike(tool, lookalike)
	if slices.ContainsFunc(splitAt(`/\`, segments), endsOrClimbs) {
		match = copyOf(match)
		match.oddPath = true
	}
	return match
}

// endsOrClimbs is true of a segment that no server can be trusted to take as part of a key.
func endsOrClimbs(segment string) bool {
	trimmed := strings.TrimSpace(segment)
	return trimmed == "." || trimmed == ".." || strings.Contains(segment, "\x00")
}

// splitAt divides segments further, at each of the given characters.
func splitAt(slashes string, segments []string) (split []string) {
	for _, segment := range segments {
		for {
			i := strings.IndexAny(segment, slashes)
			if i < 0 {
				break
			}
			split, segment = append(split, segment[:i]), segment[i+1:]
		}
		split = append(split, segment)
	}
	return split
}

func cutParameters(segments []string) []string {
	cut := make([]string, len(segments))
	for i, segment := range segments {
		cut[i], _, _ = strings.Cut(segment, ";")
	}
	return cut
}

// foldSegments reads segments as a server would that ignores case, space and a final slash.
func foldSegments(segments []string) (folded []string) {
	for _, segment := range segments {
		if trimmed := strings.TrimSpace(segment); trimmed != "" {
			folded = append(folded, body.FoldCase(trimmed))
		}
	}
	return folded
}
