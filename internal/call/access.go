package call

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// Access says who may use a gate, and how.
type Access struct {
	// The agents that may call the gate. Default: all.
	Agents []string `json:"agents,omitempty"`

	// The groups whose approvers may see and decide its calls. Default: all approvers.
	Approvers []string `json:"approvers,omitempty"`

	// More headers in which an agent may send its token.
	TokenHeaders []string `json:"token_headers,omitempty"`

	// The origins whose pages may call the gate from a browser.
	AllowOrigins []string `json:"allow_origins,omitempty"`
}

// AnyOrigin in [Access.AllowOrigins] lets any page call the gate with a token that it holds.
const AnyOrigin = "*"

// Admits reports whether the agent of that name may call the gate.
func (a *Access) Admits(agent string) bool {
	return a.Agents == nil || slices.Contains(a.Agents, agent)
}

// NotAdmitted is the problem of an agent that a gate does not list.
func NotAdmitted(gate, agent string) *api.Problem {
	return Problem(approval.Denied, fmt.Sprintf("The agent %s may not call the gate %s, so the request did not run. "+
		"Do not send it again. Tell the user that an operator can add it to the gate's agents.", agent, gate))
}

// CheckAccess returns an error if the options name what the directory does not have, or are malformed.
func (o *Options) CheckAccess(people *identity.Directory) error {
	if o.Agents != nil && len(o.Agents) == 0 || o.Approvers != nil && len(o.Approvers) == 0 {
		return errors.New("agents and approvers can't be empty: leave one out to admit all")
	}
	for _, name := range o.Agents {
		if !o.couldSignIn(people, name) {
			return fmt.Errorf("agents: there is no agent named %.80q", name)
		}
	}
	if o.Approvers != nil {
		if err := people.Within(o.Approvers).CheckQuorum(1, nil, false); err != nil {
			return fmt.Errorf("approvers: %w", err)
		}
	}
	return cmp.Or(CheckTokenHeaders(o.TokenHeaders...), CheckOrigins(o.AllowOrigins...))
}

// CouldSignIn reports whether some request could sign in under exactly that name.
func (g *Gate) CouldSignIn(name string) bool { return g.Options.couldSignIn(g.People, name) }

func (o *Options) couldSignIn(people *identity.Directory, name string) bool {
	provided, err := people.ProviderAgent(name)
	return people.IsAgent(name) || o.AgentFrom != "" && err == nil && provided.Name == name
}

// normalize gives each list one spelling, so that its order is no part of the policy digest.
func (a *Access) normalize() {
	set := func(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) } // nil if empty
	a.Agents, a.Approvers, a.AllowOrigins = set(a.Agents), set(a.Approvers), set(a.AllowOrigins)
	a.TokenHeaders = canonical(a.TokenHeaders)
}

// standing is [approval.Terms.Standing]. It is asked again at each vote and at the spend.
func (g *Gate) standing(p approval.Person) ([]string, bool) {
	groups, ok := g.People.Standing(p.Name, p.Source, p.Delegate, p.Claims)
	return groups, ok && (g.Options.Approvers == nil || identity.InAny(groups, g.Options.Approvers))
}

// CheckOrigins returns an error unless each is [AnyOrigin], or an origin as a browser writes it.
func CheckOrigins(origins ...string) error {
	for _, origin := range origins {
		if origin == AnyOrigin {
			continue
		}
		u, err := url.Parse(origin)
		if err != nil || u.Scheme == "" || u.Hostname() == "" || strings.ContainsFunc(u.Host, func(r rune) bool { return r == '*' || r == ',' || r > '~' }) {
			return fmt.Errorf("allow_origin takes * or whole origins in ASCII, such as https://app.example.com, not %.80q", origin)
		}
		host := strings.TrimSuffix(strings.ToLower(u.Host), ":")
		if u.Scheme == "http" || u.Scheme == "https" {
			host = boundHost(host, u.Scheme == "https")
		}
		if sent := u.Scheme + "://" + host; origin != sent {
			return fmt.Errorf("allow_origin: a browser sends that origin as %s, so write it so", sent)
		}
	}
	return nil
}

// CheckTokenHeaders returns an error if token_header can't take one of the names.
func CheckTokenHeaders(names ...string) error {
	builtIn := new(Options).headerRules(plainHTTP{})
	for _, name := range canonical(names) {
		switch {
		case !httpguts.ValidHeaderFieldName(name) || strings.Contains(name, "*"):
			return errors.New("token_header takes whole names of headers")
		case builtIn.treatment(name) != unlisted, ofProxy(name), name == "Cookie", name == "Prefer",
			strings.HasPrefix(name, ownPrefix), strings.HasPrefix(name, "Mcp-"):
			return fmt.Errorf("token_header can't take %s, which has a meaning of its own", name)
		}
	}
	return nil
}

// TokenPlaces says where the gate looks for an agent's token.
func (g *Gate) TokenPlaces() identity.Places {
	return identity.Places{
		Headers: g.Options.TokenHeaders, Origins: g.Options.AllowOrigins,
		OAuth: g.Protocol.Treats("Authorization") == Pass,
	}
}

// holdsToken reports whether a header is for the gate alone.
func (g *Gate) holdsToken(r *http.Request, name string) bool {
	return g.People.Owns(g.TokenPlaces(), name, r.Header[name])
}
