package identity

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// TokenHeader carries a credential when Authorization is meant for the tool.
const TokenHeader = "Countersign-Token"

const commonName = "CN="

// AuthenticatesAgents reports whether any agent has a credential of its own.
func (d *Directory) AuthenticatesAgents() bool {
	return slices.ContainsFunc(d.config.Agents, AgentConfig.HasCredential)
}

// HasCredential reports whether the agent can sign in without a gate's agent_from.
func (a AgentConfig) HasCredential() bool { return len(a.Tokens)+len(a.JWTs)+len(a.Certificates) > 0 }

// Agent signs in an agent by Countersign-Token if that is present, else by a
// bearer token or JWT that is the gate's own, else by its client certificate.
func (d *Directory) Agent(r *http.Request) (Principal, error) {
	who, err := d.authenticate(r)
	if err == nil && who.Role != Agent {
		return Principal{}, fmt.Errorf("%w: that token has the role %s, and only agents call tools", ErrForbidden, who.Role)
	}
	return who, err
}

// Person signs in an approver, auditor, operator or delegate by token. An
// agent's credential gives ErrForbidden.
func (d *Directory) Person(r *http.Request) (Principal, error) {
	return notAgent(d.authenticate(r))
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

// OwnsAuthorization reports whether the Authorization header holds a credential
// of this directory, in any role. If so it must not reach a tool, unless it is a
// JWT and the gate passes OAuth.
func (d *Directory) OwnsAuthorization(r *http.Request) bool {
	return d.TokenInAuthorization(r) || slices.ContainsFunc(r.Header["Authorization"], func(value string) bool {
		return d.issuerOf(lastWord(value)) != nil
	})
}

// TokenInAuthorization is OwnsAuthorization for the tokens in the config, and not for JWTs.
func (d *Directory) TokenInAuthorization(r *http.Request) bool {
	return slices.ContainsFunc(r.Header["Authorization"], func(value string) bool {
		_, known := d.tokens.lookup(lastWord(value))
		return known
	})
}

func lastWord(s string) string { return strings.TrimSpace(s[strings.LastIndexAny(s, " \t")+1:]) }

func (d *Directory) authenticate(r *http.Request) (Principal, error) {
	own, authorization := r.Header[TokenHeader], r.Header["Authorization"]
	if len(own) > 1 || len(own) == 0 && len(authorization) > 1 {
		return Principal{}, fmt.Errorf("%w: the request has more than one", ErrBadCredential)
	}
	var token string
	if len(own) == 1 {
		token = own[0]
	} else if len(authorization) == 1 {
		if scheme, rest, _ := strings.Cut(authorization[0], " "); strings.EqualFold(scheme, "Bearer") {
			token = strings.TrimSpace(rest)
		}
	}

	if who, found := d.tokens.lookup(token); found {
		return who, nil
	}
	if issuer := d.issuerOf(token); issuer != nil {
		return issuer.authenticate(r.Context(), token)
	}
	if len(own) == 0 {
		if who, err := d.byCertificate(r); who.Name != "" || err != nil {
			return who, err
		}
	}
	switch missing := len(own) == 0 && token == ""; {
	case missing && len(d.certificates) > 0 && r.TLS != nil && len(r.TLS.PeerCertificates) > 0:
		return Principal{}, fmt.Errorf("%w: the client certificate was not verified, or has no name that an agent is listed with", ErrNoCredential)
	case missing:
		return Principal{}, ErrNoCredential
	case len(d.issuers) > 0 && strings.Count(token, ".") == 2:
		return Principal{}, fmt.Errorf("%w: if it is a JWT, no jwt_issuer has both its issuer and its audience", ErrBadCredential)
	}
	return Principal{}, ErrBadCredential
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
