package policy

import (
	"math"
	"slices"
	"strings"
)

// An index is a trie of routes, by segment. Finding the first that matches a
// request costs about the same however many there are.
type index struct {
	literals map[string]*index
	globs    []branch
	ends     []ending // the routes whose segments end here, in order
}

type branch struct {
	pattern string
	*index
}

type ending struct {
	route
	position int
}

const noMatch = math.MaxInt

// add takes routes in order of position.
func (n *index) add(r route, position int) {
	for _, segment := range r.segments {
		n = n.child(segment)
	}
	n.ends = append(n.ends, ending{r, position})
}

func (n *index) child(segment string) *index {
	if strings.Contains(segment, "*") {
		i := slices.IndexFunc(n.globs, func(b branch) bool { return b.pattern == segment })
		if i < 0 {
			i, n.globs = len(n.globs), append(n.globs, branch{segment, new(index)})
		}
		return n.globs[i].index
	}
	if n.literals == nil {
		n.literals = map[string]*index{}
	}
	if n.literals[segment] == nil {
		n.literals[segment] = new(index)
	}
	return n.literals[segment]
}

// first returns the lowest position of a route that matches, or noMatch.
func (n *index) first(method string, segments []string) int {
	found := noMatch
	for i := range n.ends {
		if e := &n.ends[i]; (e.rest || len(segments) == 0) && (e.methods == nil || slices.Contains(e.methods, method)) {
			found = e.position
			break
		}
	}
	if len(segments) == 0 {
		return found
	}
	if next := n.literals[segments[0]]; next != nil {
		found = min(found, next.first(method, segments[1:]))
	}
	for _, b := range n.globs {
		if glob(b.pattern, segments[0]) {
			found = min(found, b.first(method, segments[1:]))
		}
	}
	return found
}
