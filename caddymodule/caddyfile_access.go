package caddymodule

import (
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// accessOptions are a gate's options for who may use it.
func accessOptions(a *call.Access) options {
	return options{
		"agents":       list(&a.Agents, "agents' names"),
		"approvers":    list(&a.Approvers, "groups"),
		"allow_origin": list(&a.AllowOrigins, "origins").checked(func() error { return call.CheckOrigins(a.AllowOrigins...) }),
		"token_header": list(&a.TokenHeaders, "header names").checked(func() error { return call.CheckTokenHeaders(a.TokenHeaders...) }),
	}
}

// checkGate makes the checks of a gate's options that need no secrets.
func (g *Gate) checkGate(config identity.Config) error {
	if err := g.CheckGate(g.Name, len(config.Agents) > 0); err != nil {
		return err
	}
	people, err := identity.New(config.Offline())
	if err != nil {
		return nil // it is the global block's to report
	}
	return g.CheckAccess(people)
}
