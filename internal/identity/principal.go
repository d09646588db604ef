package identity

import (
	"errors"
	"fmt"
	"slices"
)

// Role is what a principal may do.
type Role string

// A credential holds exactly one role.
const (
	Agent    Role = "agent"
	Approver Role = "approver"
	Auditor  Role = "auditor"
	Operator Role = "operator"
	Delegate Role = "delegate"
)

// HasGroups reports whether accounts in the role can be in groups.
func (r Role) HasGroups() bool { return r == Approver || r == Delegate }

// How a principal was established. In evidence, SourceOIDC and SourceJWT are
// followed by a colon and the issuer.
const (
	SourceToken       = "token"
	SourceOIDC        = "oidc"
	SourceJWT         = "jwt"
	SourceCertificate = "certificate"
	SourceProvider    = "provider" // a Caddy authentication provider
	SourceDelegate    = "delegate" // asserted by a delegate
)

// Principal is someone who has signed in. It holds no secret, and its JSON form
// can be stored and later given to [Directory.Refresh]. Its slices are shared:
// don't change them.
type Principal struct {
	Name   string   `json:"name"`
	Role   Role     `json:"role"`
	Source string   `json:"source"`
	Groups []string `json:"groups,omitempty"`

	// Claims are the provider's groups that the config named at sign-in.
	// Store them with a vote, for [Directory.Standing].
	Claims []string `json:"claims,omitempty"`

	// Delegate is the app that asserted Name, if one did.
	Delegate string `json:"delegate,omitempty"`

	// Credential tells apart the tokens of one name.
	Credential string `json:"credential,omitempty"`
}

// Ambient reports whether a browser may have signed in by itself, with a certificate or a provider's cookie.
func (p Principal) Ambient() bool { return p.Source == SourceCertificate || p.Source == SourceProvider }

// Every failure to sign in wraps one of these. No error quotes a credential.
var (
	ErrNoCredential  = errors.New("no credential")
	ErrBadCredential = errors.New("the credential is not valid")
	ErrExpired       = fmt.Errorf("%w: the JWT has expired", ErrBadCredential)
	ErrForbidden     = errors.New("not allowed") // known, but not in this role
	ErrUnavailable   = errors.New("the identity provider can't be reached")
	ErrAmbient       = errors.New("a browser may have added this Basic credential by itself, for a page on another origin")
)

// InAny reports whether someone with those groups is in one of the wanted ones.
func InAny(groups, wanted []string) bool {
	return slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(wanted, group) })
}
