package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/text"
)

// OAuth2 is a client of an OAuth 2 provider. The gate fetches an access token
// when it needs one, and sends it as a bearer token.
type OAuth2 struct {
	// The provider's token endpoint. It must be https, or on a loopback address.
	TokenURL string `json:"token_url"`

	// The client. Placeholders in the secret are filled in for each fetch.
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret,omitempty"`

	// If set, the grant is refresh_token, and not client_credentials. If the
	// provider replaces the token, the gate keeps the new one in its store.
	RefreshToken string `json:"refresh_token,omitempty"`

	// The scopes to ask for, and more parameters such as "audience". Only for
	// client credentials.
	Scopes []string            `json:"scopes,omitempty"`
	Params map[string][]string `json:"params,omitempty"`

	// How the client's secret is sent: "basic" or "post". Default: whichever
	// the provider takes, tried in that order.
	AuthStyle string `json:"auth_style,omitempty"`

	// How long the provider has to give a token. Default: 10s.
	Timeout text.Duration `json:"timeout,omitempty"`
}

var authStyles = map[string]oauth2.AuthStyle{"": oauth2.AuthStyleAutoDetect, "basic": oauth2.AuthStyleInHeader, "post": oauth2.AuthStyleInParams}

// Headers returns the headers that the credential writes.
func (*OAuth2) Headers() []string { return []string{"Authorization"} }

// Check returns an error if a setting is missing, or does not go with another.
func (c *OAuth2) Check() error {
	_, knownStyle := authStyles[c.AuthStyle]
	switch {
	case c.TokenURL == "" || c.ClientID == "" || c.ClientSecret == "" && c.RefreshToken == "":
		return errors.New("credential oauth2 needs token_url, client_id, and client_secret or refresh_token")
	case c.RefreshToken != "" && len(c.Scopes)+len(c.Params) > 0:
		return errors.New("scopes and param can't be used with refresh_token, which has the scopes that it was given")
	case !knownStyle:
		return errors.New("auth_style is basic or post")
	case c.Timeout < 0:
		return errors.New("a timeout can't be negative")
	}
	for _, name := range []string{"grant_type", "scope", "client_id", "client_secret"} {
		if c.Params[name] != nil {
			return fmt.Errorf("param can't set %s, which the gate writes", name)
		}
	}
	if strings.Contains(c.TokenURL, "{") {
		return nil // Source checks it once its placeholders are filled in
	}
	return checkTokenURL(c.TokenURL)
}

func checkTokenURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.User != nil || identity.CheckURL(text) != nil {
		return errors.New("token_url must be https, or http on a loopback address, with no user or password in it")
	}
	return nil
}

// Source returns the keeper of the client's token. It fills in placeholders with
// expand, and fetches nothing yet.
func (c *OAuth2) Source(expand func(string) string) (Source, error) {
	read := func(setting string) string { return strings.TrimSpace(expand(setting)) }
	p := &provider{
		url: read(c.TokenURL), clientID: read(c.ClientID), clientSecret: func() string { return read(c.ClientSecret) },
		params: url.Values{}, style: authStyles[c.AuthStyle], timeout: c.Timeout.Or(10 * time.Second),
	}
	if c.ClientSecret == "" && c.AuthStyle == "" {
		p.style = oauth2.AuthStyleInParams // a public client has nothing to put in Basic
	}
	for _, scope := range c.Scopes {
		p.scopes = append(p.scopes, read(scope))
	}
	for name, values := range c.Params {
		for _, value := range values {
			p.params.Add(name, read(value))
		}
	}
	if c.ClientSecret != "" && p.clientSecret() == "" {
		return nil, errors.New("client_secret has no value")
	}
	return newKeeper(p, read(c.RefreshToken)), checkTokenURL(p.url)
}

// provider is a token endpoint, and the gate's client there.
type provider struct {
	url, clientID string
	clientSecret  func() string
	scopes        []string
	params        url.Values
	style         oauth2.AuthStyle
	timeout       time.Duration
}

// tokenClient follows no redirect, which could take the secret to another host.
var tokenClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// fetch gets a token, by the refresh token if there is one. No agent can cancel
// it: the provider may have replaced the refresh token already.
func (p *provider) fetch(refreshToken string) (token, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), oauth2.HTTPClient, tokenClient), p.timeout)
	defer cancel()
	var source oauth2.TokenSource
	if refreshToken == "" {
		c := clientcredentials.Config{ClientID: p.clientID, ClientSecret: p.clientSecret(), TokenURL: p.url, Scopes: p.scopes, EndpointParams: p.params, AuthStyle: p.style}
		source = c.TokenSource(ctx)
	} else {
		c := oauth2.Config{ClientID: p.clientID, ClientSecret: p.clientSecret(), Endpoint: oauth2.Endpoint{TokenURL: p.url, AuthStyle: p.style}}
		source = c.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken})
	}
	got, err := source.Token()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of a refusal may repeat the secret, and this goes to the log.
		return token{}, fmt.Errorf("the token endpoint answered %d, with %s", refusal.Response.StatusCode, cmp.Or(errorCode.FindString(refusal.ErrorCode), "no error code"))
	} else if err != nil {
		return token{}, err
	}
	t := token{Access: got.AccessToken, Expiry: got.Expiry}
	if refreshToken != "" {
		t.Refresh = got.RefreshToken
	}
	if !t.Expiry.IsZero() {
		t.RenewAt = t.Expiry.Add(-min(time.Minute, time.Until(t.Expiry)/4))
	}
	return t, nil
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)
