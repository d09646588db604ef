package upstream

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/countersign-proxy/countersign/internal/call"
)

// LinkHeaders are the headers of a reply that can lead an agent round the gate.
var LinkHeaders = []string{"Location", "Content-Location", "Link"}

// links turns the tool's addresses into the gate's.
type links struct {
	call.Entrance
	dialed, sent string // the tool's address, and the Host that it was sent
	sentPath     string
}

var (
	absolute = regexp.MustCompile(`^(?i:(https?):)?//(?:[^/?#]*@)?([^/?#]*)(.*)$`)

	// In a Link header: a quoted parameter, which may hold anything, or a target.
	linkPart = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|<[^<>]*>`)
)

func (l *links) rewrite(h http.Header, name string) {
	for i, value := range h[name] {
		if name != "Link" {
			h[name][i] = l.toGate(value)
			continue
		}
		h[name][i] = linkPart.ReplaceAllStringFunc(value, func(part string) string {
			if part[0] == '"' {
				return part
			}
			return "<" + l.toGate(part[1:len(part)-1]) + ">"
		})
	}
}

// toGate changes no byte of a link but its origin and its path's prefix.
func (l *links) toGate(link string) string {
	parts := absolute.FindStringSubmatch(link)
	if parts == nil {
		return l.outerPath(link, true)
	}
	scheme, host, rest := parts[1], parts[2], parts[3]
	own := sameHost(host, l.Host)
	switch {
	case !own && !sameHost(host, l.dialed) && !sameHost(host, l.sent):
		return link
	case l.HTTPS, own && strings.EqualFold(scheme, "https"): // TLS may end in front of the gate
		scheme = "https"
	default:
		scheme = "http"
	}
	if outer, _ := l.prefixes(); outer != "" && !strings.HasPrefix(rest, "/") {
		rest = "/" + rest // the tool's root is beneath the prefix too
	}
	return scheme + "://" + l.Host + l.outerPath(rest, own)
}

// outerPath undoes what a handler before the gate did to the start of the path.
// If mayKnow is set, the tool may have been told of that, and done so itself.
func (l *links) outerPath(path string, mayKnow bool) string {
	outer, inner := l.prefixes()
	if !strings.HasPrefix(path, "/") || !under(path, inner) || mayKnow && outer != "" && under(path, outer) && !under(inner, outer) {
		return path
	}
	path = outer + path[len(inner):]
	if !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") && outer != inner {
		return "/" + strings.TrimLeft(path, "/") // or it would be relative, or name a host
	}
	return path
}

// prefixes returns what is left of the agent's path and the tool's without the segments that both end in.
func (l *links) prefixes() (outer, inner string) {
	outer, inner = l.Path, l.sentPath
	if inner == "/" {
		return strings.TrimSuffix(outer, "/"), ""
	}
	for {
		last := strings.LastIndexByte(inner, '/')
		if last < 0 || !strings.HasSuffix(outer, inner[last:]) {
			break
		}
		outer, inner = strings.TrimSuffix(outer, inner[last:]), inner[:last]
	}
	if inner == l.sentPath {
		return "", "" // the whole path was replaced, which says nothing of other paths
	}
	return outer, inner
}

// under reports whether path, which may have a query, is prefix or lies beneath it.
func under(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], "/?#"))
}

func sameHost(a, b string) bool {
	bare := func(host string) string { return strings.TrimSuffix(strings.TrimSuffix(host, ":443"), ":80") }
	return a != "" && strings.EqualFold(bare(a), bare(b))
}
