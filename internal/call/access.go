package call

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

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
