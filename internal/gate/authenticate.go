package gate

import (
	"errors"
	"net/http"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// authenticate returns the request's agent if that is known, even together with a problem.
func (x *exchange) authenticate(g *Gate, r *http.Request) (identity.Principal, *api.Problem) {
	if v := visitOf(r); v != nil {
		return v.admit(g, r)
	}
	who, err := g.agent(r)
	switch {
	case errors.Is(err, identity.ErrUnavailable):
		return identity.Principal{}, x.runtime.issuerUnavailable(g.Name, err)
	case errors.Is(err, identity.ErrAmbient):
		// A 401 would make the browser ask its user for the token, on another page's behalf.
		return identity.Principal{}, strangePage()
	case err != nil:
		return identity.Principal{}, call.Problem(call.Unauthenticated, "The gate does not know this agent: "+err.Error()+
			". Send one agent's token as the client's API key or password, as \"Authorization: Bearer TOKEN\", or in Countersign-Token.")
	case !g.Options.Admits(who.Name):
		return who, call.NotAdmitted(g.Name, who.Name)
	case g.Options.AllowOrigins != nil && who.Ambient() && g.TokenPlaces().FromStrangePage(r):
		return who, strangePage()
	}
	return who, nil
}

// issuerUnavailable is no 401, which would tell the agent to give up on a credential that may be good.
func (rt *Runtime) issuerUnavailable(gate string, err error) *api.Problem {
	rt.Log.Warn("an agent's JWT could not be checked", "gate", gate, "error", err)
	p := call.Problem(call.NotSent, "The gate can't reach the issuer of this JWT to check it, so nothing was sent. It is safe to send the same request again shortly.")
	p.Status = http.StatusServiceUnavailable
	return p
}

func strangePage() *api.Problem {
	return call.Problem(approval.Denied, "A page on another origin made this request, with a credential that a browser may add by itself, so it did not run. "+
		"Send a token in Countersign-Token, or have an operator name the page's origin in allow_origin.")
}

func (g *Gate) agent(r *http.Request) (identity.Principal, error) {
	if g.Options.AgentFrom != "" {
		if name := g.Expand(r, g.Options.AgentFrom); name != "" {
			return g.People.ProviderAgent(name)
		}
	}
	return g.People.Agent(r, g.TokenPlaces())
}
