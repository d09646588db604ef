package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/countersign-proxy/countersign/internal/body"
)

// A pathName is a {NAME} in a tool's path. It matches as * does, or as ** if it is {NAME...}.
type pathName struct {
	name    string
	segment int
	rest    bool
}

var placeholder = regexp.MustCompile(`\{([A-Za-z_][\w-]*)(\.\.\.)?\}`)

// cutNames returns a tool's path with a wildcard in place of each name.
func cutNames(path string) (pattern string, names []pathName, err error) {
	for _, at := range placeholder.FindAllStringSubmatchIndex(path, -1) {
		n := pathName{name: path[at[2]:at[3]], segment: strings.Count(path[:at[0]], "/") - 1, rest: at[4] >= 0}
		if slices.ContainsFunc(names, func(other pathName) bool { return body.FoldCase(other.name) == body.FoldCase(n.name) }) {
			return "", nil, fmt.Errorf("the path has {%s} twice", n.name)
		}
		names = append(names, n)
	}
	pattern = placeholder.ReplaceAllStringFunc(path, func(name string) string {
		if strings.HasSuffix(name, "...}") {
			return "**"
		}
		return "*"
	})
	switch {
	case strings.ContainsAny(pattern, "{}"):
		return "", nil, errors.New("write {NAME} for a segment, with a name of letters, digits, _ and -; a path takes none of Caddy's placeholders")
	case slices.ContainsFunc(names, func(n pathName) bool { return !n.rest }) && strings.Contains(placeholder.ReplaceAllString(path, "}"), "}}"),
		strings.Contains(path, "}*"), strings.Contains(path, "*{"):
		return "", nil, errors.New("a {NAME} can't touch another, or a *")
	}
	return pattern, names, nil
}

// checkPathName returns an error unless a condition of this tool can read path.NAME.
func (t *Tool) checkPathName(name string) error {
	i := slices.IndexFunc(t.names, func(n pathName) bool { return n.name == name })
	switch {
	case i < 0:
		return fmt.Errorf("it reads path.%s, and the tool's path has no {%[1]s}", name)
	case !t.names[i].rest && strings.Count(t.exact.segments[t.names[i].segment], "*") > 1:
		return fmt.Errorf("{%s} shares its segment with another wildcard, so it could have several values: name the whole segment", name)
	}
	return nil
}

// pathValue returns what a name of this tool stands for in a path, unescaped.
// The tool may have matched only a lenient reading of the path.
func (t *Tool) pathValue(n pathName, escapedPath string, opaque bool) (value string, ok bool) {
	if !strings.HasPrefix(escapedPath, "/") {
		return "", false
	}
	segments, _ := exactSegments(nil, escapedPath)
	last := n.segment
	if n.rest {
		last = len(segments) - 1
	}
	switch {
	case last >= len(segments), n.segment > len(segments):
		return "", false
	case opaque:
		ok = route{segments: t.exact.segments, rest: t.exact.rest}.matches("", segments) &&
			!slices.ContainsFunc(splitAt(`/\`, segments), endsOrClimbs)
	default:
		// What comes after the name can't move it, unless it leads upward.
		ok = readable(escapedPath) && !slices.ContainsFunc(segments[:last+1], func(s string) bool {
			return strings.ContainsAny(s, `;/\`) || strings.TrimSpace(s) != s
		})
	}
	if n.rest {
		return strings.Join(segments[n.segment:], "/"), ok
	}
	prefix, suffix, _ := strings.Cut(t.exact.segments[n.segment], "*")
	value, begins := strings.CutPrefix(segments[n.segment], prefix)
	value, ends := strings.CutSuffix(value, suffix)
	return value, ok && begins && ends && !strings.Contains(suffix, "*")
}

func (v *variables) parsePath() ref.Val {
	path := v.record()
	for _, n := range v.tool.names {
		if value, ok := v.tool.pathValue(n, v.in.Path, v.policy.config.Opaque); ok {
			path.set(n.name, types.String(value))
		} else {
			path.refuse(n.name, fmt.Errorf("%w path: servers differ on what {%s} is in it", body.ErrAmbiguous, n.name))
		}
	}
	return path
}
