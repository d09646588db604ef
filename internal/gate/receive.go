package gate

import (
	"errors"
	"net/http"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// receive authenticates the agent and reads the body. If it returns a problem,
// the Inbound is not complete, and is good only for the name of its agent.
func (x *exchange) receive(g *Gate) (in *call.Inbound, p *api.Problem) {
	in = &call.Inbound{Store: x.runtime.Store}
	if g == nil {
		return in, gateRemoved()
	}
	in.Gate = g.Gate
	in.Request, in.Public = g.Protocol.BeforeAuth(x.r)
	if !in.Public {
		in.Agent, p = x.authenticate(g, in.Request)
	}
	if p == nil {
		p = call.CheckShape(in.Request)
	}
	if p == nil && x.body == nil {
		x.body, p = x.readBody(g, in.Agent.Name)
	}
	in.Body = x.body
	return in, p
}

func (x *exchange) authenticate(g *Gate, r *http.Request) (identity.Principal, *api.Problem) {
	who, err := g.agent(r)
	switch {
	case errors.Is(err, identity.ErrUnavailable):
		// A 401 would tell the agent to give up on a credential that may be good.
		x.runtime.Log.Warn("an agent's JWT could not be checked", "gate", g.Name, "error", err)
		p := call.Problem(call.NotSent, "The gate can't reach the issuer of this JWT to check it, so nothing was sent. It is safe to send the same request again shortly.")
		p.Status = http.StatusServiceUnavailable
		return identity.Principal{}, p
	case err != nil:
		return identity.Principal{}, call.Problem(call.Unauthenticated, "The gate does not know this agent: "+err.Error()+
			". Send an agent's token as \"Authorization: Bearer TOKEN\" or in Countersign-Token.")
	}
	return who, nil
}

func (g *Gate) agent(r *http.Request) (identity.Principal, error) {
	if g.Options.AgentFrom != "" {
		if name := g.Expand(r, g.Options.AgentFrom); name != "" {
			return g.People.ProviderAgent(name)
		}
	}
	return g.People.Agent(r)
}
