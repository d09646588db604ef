package call

import "net/http"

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

// holdsToken reports whether a header is for the gate alone. Where the protocol
// has OAuth, one JWT can sign an agent in at both gate and tool.
func (g *Gate) holdsToken(r *http.Request, name string) bool {
	switch {
	case name != "Authorization":
		return false
	case g.Protocol.Treats(name) == Pass:
		return g.People.TokenInAuthorization(r)
	}
	return g.People.OwnsAuthorization(r)
}
