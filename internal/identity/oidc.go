package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// Flow is one sign-in under way. Keep it where only the browser that began it
// can name it, for a few minutes, and give it to FinishOIDC at most once.
type Flow struct {
	State       string `json:"state"`
	Nonce       string `json:"nonce"`
	Verifier    string `json:"verifier"` // PKCE
	RedirectURL string `json:"redirect_url"`
}

type relyingParty struct {
	*OIDCConfig
	remote *remote
}

func (d *Directory) addOIDC(c *OIDCConfig) error {
	if c.Issuer == "" || c.ClientID == "" {
		return errors.New("it needs an issuer and a client_id")
	}
	if err := checkFilled(c.Issuer, c.ClientID, c.ClientSecret); err != nil {
		return err
	}
	remote, err := newRemote(c.Issuer, "", c.CAFile)
	if err != nil {
		return fmt.Errorf("issuer: %w", err)
	}
	d.oidc = &relyingParty{c, remote}
	return d.addAdmission(d.oidc.source(), &c.Admission)
}

// HasOIDC reports whether approvers can sign in with OpenID Connect.
func (d *Directory) HasOIDC() bool { return d.oidc != nil }

// BeginOIDC starts a code flow, and returns the URL to send the browser to.
// The provider will send it back to redirectURL.
func (d *Directory) BeginOIDC(ctx context.Context, redirectURL string) (string, Flow, error) {
	client, err := d.oidc.client(ctx, redirectURL)
	if err != nil {
		return "", Flow{}, err
	}
	flow := Flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), RedirectURL: redirectURL}
	return client.AuthCodeURL(flow.State, oidc.Nonce(flow.Nonce), oauth2.S256ChallengeOption(flow.Verifier)), flow, nil
}

// FinishOIDC ends a flow, given the query with which the browser came back.
func (d *Directory) FinishOIDC(ctx context.Context, flow Flow, query url.Values) (Principal, error) {
	rp := d.oidc
	client, err := rp.client(ctx, flow.RedirectURL)
	switch {
	case err != nil:
		return Principal{}, err
	case !same(query.Get("state"), flow.State):
		return Principal{}, fmt.Errorf("%w: this browser did not begin that sign-in", ErrBadCredential)
	case query.Has("iss") && query.Get("iss") != rp.Issuer:
		return Principal{}, fmt.Errorf("%w: the answer is from another provider", ErrBadCredential)
	case query.Has("error"):
		return Principal{}, fmt.Errorf("%w: the provider answered %.60q", ErrBadCredential, query.Get("error"))
	}

	reply, err := client.Exchange(oidc.ClientContext(ctx, rp.remote.client), query.Get("code"), oauth2.VerifierOption(flow.Verifier))
	// The provider's own words are left out, since they may quote the code or the secret.
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response.StatusCode < 500 {
		return Principal{}, fmt.Errorf("%w: the provider refused the code with %.60q", ErrBadCredential, refusal.ErrorCode)
	} else if err != nil {
		return Principal{}, fmt.Errorf("%w: its token endpoint gave no usable answer", ErrUnavailable)
	}
	raw, _ := reply.Extra("id_token").(string)
	token, err := rp.remote.verify(ctx, raw, rp.ClientID)
	if err != nil {
		return Principal{}, err
	}
	if !same(token.Nonce, flow.Nonce) {
		return Principal{}, fmt.Errorf("%w: the ID token belongs to another sign-in", ErrBadCredential)
	}
	name, groups, err := rp.person(token)
	if err != nil {
		return Principal{}, fmt.Errorf("%w: %w", ErrBadCredential, err)
	}
	return d.admit(rp.source(), name, groups)
}

func (rp *relyingParty) source() string { return SourceOIDC + ":" + rp.Issuer }

func (rp *relyingParty) client(ctx context.Context, redirectURL string) (*oauth2.Config, error) {
	if rp == nil {
		return nil, fmt.Errorf("%w: OIDC is not configured", ErrForbidden)
	}
	known, err := rp.remote.current(ctx, func(published) bool { return true })
	if err != nil {
		return nil, err
	}
	if err := CheckURL(known.endpoint.AuthURL); err != nil {
		return nil, fmt.Errorf("%w: its authorization endpoint %w", ErrUnavailable, err)
	}
	scopes := slices.DeleteFunc(slices.Clone(rp.Scopes), func(scope string) bool { return scope == oidc.ScopeOpenID })
	if len(rp.Scopes) == 0 {
		scopes = []string{"profile", "email"}
	}
	return &oauth2.Config{
		ClientID: rp.ClientID, ClientSecret: rp.ClientSecret, Endpoint: known.endpoint,
		RedirectURL: redirectURL, Scopes: append([]string{oidc.ScopeOpenID}, scopes...),
	}, nil
}

// person reads the name and groups of a verified ID token.
func (rp *relyingParty) person(token *oidc.IDToken) (name string, groups []string, err error) {
	var claims map[string]any
	if err := token.Claims(&claims); err != nil {
		return "", nil, err
	}
	if party, ok := claims["azp"]; ok && party != any(rp.ClientID) {
		return "", nil, errors.New("the ID token was issued to another client")
	}
	nameClaim := cmp.Or(rp.NameClaim, "email")
	name, _ = claim(claims, nameClaim).(string)
	if name == "" {
		return "", nil, fmt.Errorf("the ID token has no %s claim: check scopes and name_claim", nameClaim)
	}
	if verified := claims["email_verified"]; nameClaim == "email" && verified != any(true) && verified != any("true") {
		return "", nil, errors.New("the provider has not verified the email address")
	}
	switch listed := claim(claims, cmp.Or(rp.GroupsClaim, "groups")).(type) {
	case string:
		groups = []string{listed}
	case []any:
		for _, group := range listed {
			if group, ok := group.(string); ok {
				groups = append(groups, group)
			}
		}
	}
	return name, groups, nil
}

// claim finds a claim by its whole name, which may be a URL, or else by a path
// such as realm_access.roles.
func claim(claims map[string]any, name string) any {
	if value, ok := claims[name]; ok {
		return value
	}
	first, rest, _ := strings.Cut(name, ".")
	if inner, ok := claims[first].(map[string]any); ok {
		return claim(inner, rest)
	}
	return nil
}

func same(got, want string) bool {
	return want != "" && subtle.ConstantTimeCompare([]byte(got), []byte(want)) == 1
}
