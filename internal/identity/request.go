package identity

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const commonName = "CN="

// AuthenticatesAgents reports whether any agent has a credential of its own.
func (d *Directory) AuthenticatesAgents() bool {
	return slices.ContainsFunc(d.config.Agents, AgentConfig.HasCredential)
}

// HasCredential reports whether the agent can sign in without a gate's agent_from.
func (a AgentConfig) HasCredential() bool { return len(a.Tokens)+len(a.JWTs)+len(a.Certificates) > 0 }

// Agent signs in an agent at a gate: by Countersign-Token if that is present, else
// by the first token or JWT of this directory in those places, else by its client
// certificate. What the directory does not know may be meant for the tool.
func (d *Directory) Agent(r *http.Request, at Places) (Principal, error) {
	var room [2]offer
	offers := at.offers(room[:0], r)
	who, err := onlyAgent(d.authenticate(r, offers))
	if err == nil && len(offers) > 1 && slices.ContainsFunc(offers, func(o offer) bool { return d.namesAnother(o, who.Name) }) {
		return Principal{}, errTwoAgents
	}
	return who, err
}

var errTwoAgents = fmt.Errorf("%w: the request has the credentials of two agents", ErrBadCredential)

func onlyAgent(who Principal, err error) (Principal, error) {
	switch {
	case err != nil:
		return Principal{}, err
	case who.Role != Agent:
		return Principal{}, fmt.Errorf("%w: that token has the role %s, and only agents call tools", ErrForbidden, who.Role)
	}
	return who, nil
}

// namesAnother reports whether o is, or as a JWT claims to be, another agent's credential.
func (d *Directory) namesAnother(o offer, agent string) bool {
	if who, found := d.tokens.lookup(o.token); found {
		return who.Role == Agent && who.Name != agent
	}
	issuer, subject := d.issuerOf(o.token)
	if issuer == nil || o.forTool {
		return false
	}
	claimed, found := issuer.agents[subject]
	return found && claimed != agent
}

// Person signs in an approver, auditor, operator or delegate by Countersign-Token
// or a bearer token. An agent's credential gives ErrForbidden.
func (d *Directory) Person(r *http.Request) (Principal, error) {
	return notAgent(d.authenticate(r, consoleOffers(r)))
}

// Intruder returns the name of the agent whose credential Person refused, or "".
func (d *Directory) Intruder(r *http.Request) string {
	if who, _ := d.authenticate(r, consoleOffers(r)); who.Role == Agent {
		return who.Name
	}
	return ""
}

// PersonByToken is Person for a token that came in a form.
func (d *Directory) PersonByToken(token string) (Principal, error) {
	who, found := d.tokens.lookup(strings.TrimSpace(token))
	if !found {
		return Principal{}, ErrBadCredential
	}
	return notAgent(who, nil)
}

func notAgent(who Principal, err error) (Principal, error) {
	if who.Role == Agent {
		return Principal{}, fmt.Errorf("%w: an agent can't use the console", ErrForbidden)
	}
	return who, err
}

// authenticate signs in with the first offer that is this directory's. If there
// is a Countersign-Token it is the first offer, and gets no second chance.
func (d *Directory) authenticate(r *http.Request, offers []offer) (Principal, error) {
	own := r.Header[TokenHeader]
	if len(own) > 1 || len(own) == 0 && len(r.Header[authorization]) > 1 {
		return Principal{}, fmt.Errorf("%w: the request has more than one", ErrBadCredential)
	}
	if len(own) == 1 {
		offers = offers[:1]
	}
	for _, o := range offers {
		if o.ambient {
			continue
		}
		if who, found := d.tokens.lookup(o.token); found {
			return who, nil
		}
		if issuer, _ := d.issuerOf(o.token); issuer != nil {
			return issuer.authenticate(r.Context(), o.token)
		}
	}
	if len(own) == 0 {
		if who, err := d.byCertificate(r); who.Name != "" || err != nil {
			return who, err
		}
	}
	return Principal{}, d.whyNot(r, offers)
}

// whyNot says why neither the offers nor a certificate signed anyone in.
func (d *Directory) whyNot(r *http.Request, offers []offer) error {
	switch {
	case len(offers) == 0 && len(d.certificates) > 0 && r.TLS != nil && len(r.TLS.PeerCertificates) > 0:
		return fmt.Errorf("%w: the client certificate was not verified, or has no name that an agent is listed with", ErrNoCredential)
	case len(offers) == 0:
		return ErrNoCredential
	case slices.ContainsFunc(offers, func(o offer) bool { return o.ambient }):
		return ErrAmbient
	case len(d.issuers) > 0 && slices.ContainsFunc(offers, func(o offer) bool { return strings.Count(o.token, ".") == 2 }):
		return fmt.Errorf("%w: if it is a JWT, no jwt_issuer has both its issuer and its audience", ErrBadCredential)
	}
	return ErrBadCredential
}

// byCertificate trusts only a chain that the TLS server verified. If that names
// no agent, it returns the zero Principal and no error.
func (d *Directory) byCertificate(r *http.Request) (who Principal, err error) {
	if len(d.certificates) == 0 || r.TLS == nil || len(r.TLS.VerifiedChains) == 0 {
		return Principal{}, nil
	}
	leaf := r.TLS.VerifiedChains[0][0]
	names := []string{commonName + leaf.Subject.CommonName}
	for _, name := range leaf.DNSNames {
		if !strings.ContainsAny(name, ":=") { // it would pass for another kind of name
			names = append(names, name)
		}
	}
	for _, uri := range leaf.URIs {
		if uri.Scheme != "" {
			names = append(names, uri.String())
		}
	}
	for _, name := range names {
		agent, found := d.certificates[name]
		if !found {
			continue
		}
		if who.Name != "" && who.Name != agent {
			return Principal{}, fmt.Errorf("%w: the certificate names two agents", ErrBadCredential)
		}
		who = Principal{Name: agent, Role: Agent, Source: SourceCertificate}
	}
	return who, nil
}
