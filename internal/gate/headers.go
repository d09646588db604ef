package gate

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// The gate's own headers. Neither an agent nor a tool can set one for the other.
const (
	ownPrefix     = "Countersign-"
	statusHeader  = ownPrefix + "Status"
	refHeader     = ownPrefix + "Ref"
	agentHeader   = ownPrefix + "Agent"
	droppedHeader = ownPrefix + "Dropped"
	callIDHeader  = ownPrefix + "Call-Id"
)

// A request with countless headers is told of only so many, cut to this length.
const maxDropped, maxDroppedName = 50, 80

type treatment uint8

const (
	drop    treatment = iota
	consume           // meant for the gate or the connection, so not worth a mention
	pass
	bind
)

type headerRules struct {
	bind, pass []string // canonical names, each perhaps ending in *
	protocol   Protocol
}

func (h *headerRules) treatment(name string) treatment {
	switch {
	case name == "Content-Type", name == "Content-Range", strings.HasPrefix(name, "If-"):
		return bind
	case ofConnection(name), name == identity.TokenHeader, name == callIDHeader:
		return consume
	case strings.HasPrefix(name, ownPrefix):
		return drop
	case matchesAny(h.bind, name):
		return bind
	case matchesAny(h.pass, name), h.protocol.Passes(name):
		if name == "Authorization" {
			return bind // or one user's approval could be spent under another's token
		}
		return pass
	case strings.HasPrefix(name, "Accept"):
		return pass
	}
	switch name {
	case "Range", "User-Agent", "Origin", "Idempotency-Key", "Last-Event-Id", "Traceparent", "Tracestate":
		return pass
	}
	return drop
}

// ofConnection reports whether a header only frames a message or steers one hop.
func ofConnection(name string) bool {
	switch name {
	case "Host", "Connection", "Proxy-Connection", "Keep-Alive", "Content-Length", "Content-Encoding",
		"Transfer-Encoding", "Te", "Trailer", "Expect", "Upgrade", "Http2-Settings":
		return true
	}
	return false
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return name == pattern || wild && strings.HasPrefix(name, prefix)
	})
}

func canonical(names []string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = http.CanonicalHeaderKey(name)
	}
	return out
}

// CheckHeaderNames refuses what bind_header and pass_header can't name.
func CheckHeaderNames(patterns ...string) error {
	for _, pattern := range canonical(patterns) {
		name := strings.TrimSuffix(pattern, "*")
		switch {
		case !httpguts.ValidHeaderFieldName(name) || strings.Contains(name, "*"):
			return fmt.Errorf("%q is not a header's name, or the start of one followed by *", pattern)
		case strings.HasPrefix(name, ownPrefix):
			return fmt.Errorf("%s is the gate's own header, and never reaches a tool from an agent", pattern)
		case ofConnection(name), name == "Via", name == "Proxy-Authorization",
			matchesAny([]string{pattern}, "X-Forwarded-For"), strings.HasPrefix(name, "X-Forwarded-"):
			return fmt.Errorf("%s belongs to the connection, and the proxy writes its own", pattern)
		}
	}
	return nil
}

// CheckHeaderUp refuses a change by the proxy to a request header, given by its
// name or by a pattern with * at either end, if that header could be bound.
func (o *Options) CheckHeaderUp(pattern string) error {
	rules := headerRules{bind: canonical(o.BindHeaders), pass: canonical(o.PassHeaders), protocol: plainHTTP{}}
	core := strings.ToLower(strings.Trim(pattern, "*"))
	hit := rules.treatment(http.CanonicalHeaderKey(core)) == bind
	if len(core) != len(pattern) {
		for _, name := range append([]string{"Content-Type", "Content-Range", "If-Match", "If-None-Match", "Authorization"}, rules.bind...) {
			hit = hit || rules.treatment(name) == bind && strings.Contains(strings.ToLower(name), core)
		}
	}
	if hit {
		return fmt.Errorf("header_up can't change %s: it is bound, so the tool must get it as it was approved", pattern)
	}
	return nil
}

// filter returns the headers that the tool may get, and the names of those that it won't.
func (g *Gate) filter(r *http.Request) (kept http.Header, dropped []string) {
	kept = make(http.Header, len(r.Header)+2)
	for name, values := range r.Header {
		switch t := g.headers.treatment(name); {
		case t == consume, name == "Authorization" && g.keepsAuthorization(r):
		case t != drop:
			kept[name] = values
		case name != "Prefer" || !onlyWait(values):
			dropped = append(dropped, name)
		}
	}
	for name := range r.Trailer {
		dropped = append(dropped, name)
	}
	slices.Sort(dropped)
	if len(dropped) > maxDropped {
		dropped = append(dropped[:maxDropped], "...")
	}
	for i, name := range dropped {
		dropped[i] = name[:min(len(name), maxDroppedName)]
	}
	return kept, dropped
}

// keepsAuthorization reports whether that header is for the gate alone. Where
// the protocol has OAuth, one JWT can sign an agent in at both gate and tool.
func (g *Gate) keepsAuthorization(r *http.Request) bool {
	if g.Protocol.Passes("Authorization") {
		return g.People.TokenInAuthorization(r)
	}
	return g.People.OwnsAuthorization(r)
}

// boundFields returns the bound headers among those given, in order of name.
func (g *Gate) boundFields(header http.Header) (fields []approval.Field, _ *api.Problem) {
	for name, values := range header {
		if g.headers.treatment(name) != bind {
			continue
		}
		// No value can hold a line end.
		f := approval.Field{Namespace: approval.Header, Value: strings.Join(values, "\n")}
		switch name {
		case "Content-Type":
			var err error
			if f.Value, err = boundContentType(f.Value); errors.Is(err, errCharset) {
				return nil, Problem(UnsupportedEncoding, "JSON must be in UTF-8. Send it so, with no other charset.")
			} else if err != nil {
				return nil, Problem(BadRequest, "Content-Type is refused: "+err.Error()+".")
			}
			f.Name = "content-type"
		case "Authorization", "Cookie":
			f.Namespace, f.Value = approval.Credential, approval.Sum([]byte(f.Value)).String()
			fallthrough
		default:
			f.Name = strings.ToLower(name)
		}
		fields = append(fields, f)
	}
	slices.SortFunc(fields, func(a, b approval.Field) int { return strings.Compare(a.Name, b.Name) })
	return fields, nil
}

func contentTypeOf(b *approval.Binding) string { return b.Field(approval.Header, "content-type") }

var errCharset = errors.New("JSON in another charset")

// boundContentType drops charset=utf-8, space, and the case of the type and of
// parameter names. Values and their order stay as they are, which package mime
// would not ensure.
func boundContentType(value string) (string, error) {
	if strings.Contains(value, "\n") {
		return "", errors.New("the request has more than one")
	}
	mediaType, rest, _ := strings.Cut(value, ";")
	bound := strings.ToLower(strings.Trim(mediaType, " \t"))
	if strings.ContainsAny(bound, ", \t\"") {
		return "", errors.New("it must name one media type")
	}
	isJSON := body.IsJSON(bound)
	var seen []string
	for rest != "" {
		var parameter string
		if parameter, rest = cutParameter(rest); parameter == "" {
			continue
		}
		name, text, _ := strings.Cut(parameter, "=")
		name = strings.ToLower(name)
		if !httpguts.ValidHeaderFieldName(name) || slices.Contains(seen, name) || len(seen) == 16 {
			return "", errors.New("a parameter is malformed or repeated, or there are more than 16")
		}
		seen = append(seen, name)
		if name == "charset" && (strings.EqualFold(text, "utf-8") || strings.EqualFold(text, `"utf-8"`)) {
			continue
		}
		if isJSON && strings.HasPrefix(name, "charset") && !strings.EqualFold(text, "utf8") {
			return "", errCharset
		}
		bound += "; " + name + "=" + text
	}
	return bound, nil
}

// cutParameter cuts at the first semicolon that is not in quotes.
func cutParameter(s string) (parameter, rest string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '\\' && quoted:
			i++
		case s[i] == '"':
			quoted = !quoted
		case s[i] == ';' && !quoted:
			return strings.Trim(s[:i], " \t"), s[i+1:]
		}
	}
	return strings.Trim(s, " \t"), ""
}

// disown removes what a tool may have put in the gate's name.
func disown(h http.Header) {
	for name := range h {
		if strings.HasPrefix(name, ownPrefix) {
			delete(h, name)
		}
	}
}
