package mcp

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// TokenParameter is the query parameter that carries an agent's token under [Config.TokenInURL].
const TokenParameter = "countersign_token"

// CutTokens returns a raw query without [TokenParameter], and that parameter's values.
func CutTokens(query string) (rest string, tokens []string) {
	rest, tokens = body.CutParameter(query, TokenParameter)
	for i, token := range tokens {
		// A plus sign stays one, as in base64. A malformed token signs nobody in.
		tokens[i], _ = url.PathUnescape(token)
	}
	return rest, tokens
}

// takeToken moves a token from the URL to the gate's own header. If the gate does
// not accept tokens there, it still removes it, so that no tool or approver sees it.
func (p *protocol) takeToken(r *http.Request) *http.Request {
	query, tokens := CutTokens(r.URL.RawQuery)
	if tokens == nil {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.RawQuery = query
	r.RequestURI = r.URL.RequestURI()
	if p.TokenInURL && r.Header[identity.TokenHeader] == nil {
		r.Header[identity.TokenHeader] = tokens
	}
	return r
}

// isDiscovery reports whether a request asks where to get an OAuth token,
// which clients do with no credential of any kind.
func (p *protocol) isDiscovery(r *http.Request) bool {
	if !p.PassOAuth || r.Method != http.MethodGet || r.ContentLength != 0 {
		return false
	}
	if query, _ := CutTokens(r.URL.RawQuery); query != "" {
		return false
	}
	path := r.URL.EscapedPath()
	for _, document := range []string{
		"/.well-known/oauth-protected-resource",
		"/.well-known/oauth-authorization-server",
		"/.well-known/openid-configuration",
	} {
		if rest, found := strings.CutPrefix(path, document); found {
			return rest == "" || rest == p.Path
		}
	}
	return false
}
