package gate

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/identity"
)

const (
	maxCallID = 200
	maxTarget = 16 << 10 // bytes of host, path and query
)

func (x *exchange) authenticate() (identity.Principal, *api.Problem) {
	g, r := x.gate, x.r
	var who identity.Principal
	var err error
	if name := g.providedAgent(r); name != "" {
		who, err = g.People.ProviderAgent(name)
	} else {
		who, err = g.People.Agent(r)
	}
	if errors.Is(err, identity.ErrUnavailable) {
		// A 401 would tell the agent to give up on a credential that may be good.
		x.runtime.Log.Warn("an agent's JWT could not be checked", "gate", g.Name, "error", err)
		p := Problem(NotSent, "The gate can't reach the issuer of this JWT to check it, so nothing was sent. It is safe to send the same request again shortly.")
		p.Status = http.StatusServiceUnavailable
		return identity.Principal{}, p
	}
	if err != nil {
		return identity.Principal{}, Problem(Unauthenticated, "The gate does not know this agent: "+err.Error()+
			". Send an agent's token as \"Authorization: Bearer TOKEN\" or in Countersign-Token.")
	}
	return who, nil
}

func (g *Gate) providedAgent(r *http.Request) string {
	if g.Options.AgentFrom == "" {
		return ""
	}
	return g.Upstream.Placeholder(r, g.Options.AgentFrom)
}

// Admits reports whether an agent of that name could sign in at the gate.
func (g *Gate) Admits(agent string) bool {
	_, err := g.People.ProviderAgent(agent)
	return g.People.IsAgent(agent) || g.Options.AgentFrom != "" && err == nil
}

// checkShape refuses a request that could not be bound, whatever its body.
func checkShape(r *http.Request) *api.Problem {
	// A client that offers h2c is content without it.
	if upgrade := r.Header["Upgrade"]; r.Method == http.MethodConnect || len(upgrade) > 0 && strings.Join(upgrade, ",") != "h2c" {
		return Problem(BadRequest, "The gate can't approve what would be sent over an upgraded connection or a tunnel. Send each call as its own request.")
	}
	for _, encoding := range r.Header["Content-Encoding"] {
		if !strings.EqualFold(encoding, "identity") {
			return Problem(UnsupportedEncoding, "An approver must be able to read the body. Send it with no Content-Encoding.")
		}
	}
	if err := checkTarget(r.Host, r.URL); err != nil {
		return Problem(BadRequest, "The URL is refused: "+err.Error()+".")
	}
	return nil
}

// checkTarget refuses a URL that a tool might take for another.
func checkTarget(host string, u *url.URL) error {
	switch {
	case len(host)+len(u.Path)+len(u.RawQuery) > maxTarget:
		return fmt.Errorf("it is longer than %d bytes", maxTarget)
	case u.Opaque != "" || !strings.HasPrefix(u.Path, "/"):
		return errors.New("its path must start with a slash")
	case strings.ContainsAny(u.RawQuery, "# "):
		return errors.New("a space or # in its query must be escaped")
	case !utf8.ValidString(u.RawQuery):
		return errors.New("bytes in its query that are not UTF-8 must be escaped, or an approver could not be shown them")
	}
	path := strings.ReplaceAll(u.Path, `\`, "/")
	if strings.Contains(path, "//") {
		return errors.New("its path has a doubled slash; send it with single ones")
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
			return errors.New("its path has a dot segment; send the path that it stands for")
		}
	}
	return nil
}

func boundHost(host string, tls bool) string {
	if tls {
		return strings.TrimSuffix(strings.ToLower(host), ":443")
	}
	return strings.TrimSuffix(strings.ToLower(host), ":80")
}

// callID returns the request's call ID, or nothing if it has none.
func (g *Gate) callID(r *http.Request, m *Message, isJSON bool) (id string, _ *api.Problem) {
	var err error
	found := true
	switch own, standard := r.Header[callIDHeader], r.Header["Idempotency-Key"]; {
	case own != nil:
		id = strings.Join(own, "\n")
	case m.CallID != "":
		id = m.CallID
	case standard != nil:
		if id = strings.Join(standard, "\n"); len(id) >= 2 && id[0] == '"' && id[len(id)-1] == '"' {
			id = id[1 : len(id)-1]
		}
	case g.Options.CallIDFrom != "" && isJSON:
		id, found, err = callIDAt(m.Arguments, g.Options.CallIDFrom)
	default:
		found = false
	}
	if found && err == nil {
		err = checkCallID(id)
	}
	if err != nil {
		return "", Problem(BadRequest, "The call ID is refused: "+err.Error()+".")
	}
	return id, nil
}

func checkCallID(id string) error {
	if id == "" || len(id) > maxCallID || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("give one, of 1 to %d visible ASCII characters", maxCallID)
	}
	return nil
}

// callIDAt reads a call ID from JSON that has been checked.
func callIDAt(arguments []byte, path string) (id string, found bool, err error) {
	root := gjson.ParseBytes(arguments)
	object := root
	for key := range strings.SplitSeq(path, ".") {
		if err := body.CheckCase(object, key); err != nil {
			return "", false, err
		}
		object = object.Get(key)
	}
	switch value := root.Get(path); value.Type {
	case gjson.Null:
		return "", false, nil
	case gjson.String:
		return value.Str, true, nil
	case gjson.Number:
		return value.Raw, true, nil
	}
	return "", false, fmt.Errorf("%s must be a string or a number", path)
}

// traceID returns the trace that a W3C traceparent header names, or nothing.
func traceID(h http.Header) string {
	if parent := h["Traceparent"]; len(parent) == 1 && len(parent[0]) >= 55 && parent[0][2] == '-' && parent[0][35] == '-' {
		if id := parent[0][3:35]; strings.Trim(id, "0123456789abcdef") == "" && strings.Trim(id, "0") != "" {
			return id
		}
	}
	return ""
}
