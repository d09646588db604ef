package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"golang.org/x/net/http/httpguts"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/credential"
	"github.com/countersign-proxy/countersign/internal/gate"
	"github.com/countersign-proxy/countersign/internal/upstream"
)

// checkCredential refuses a credential whose headers something else would write too.
func (g *Gate) checkCredential(h *reverseproxy.Handler) error {
	kind := g.Credential.Kind()
	switch {
	case g.Credential == nil:
		return nil
	case kind == nil:
		return errors.New("a credential is either aws or oauth2")
	case g.MCP != nil && g.MCP.PassOAuth:
		return errors.New("credential can't be used with pass_oauth: the tool gets either the gate's credential or the agent's")
	}
	for _, name := range kind.Headers() {
		for _, pattern := range slices.Concat(g.BindHeaders, g.PassHeaders) {
			// A family such as X-Amz-* still means its other members.
			if strings.EqualFold(pattern, name) || name == "Authorization" && fitsHeader(pattern, name) {
				return fmt.Errorf("credential writes %s, so the agent's can't be passed or bound: remove %s from pass_header and bind_header", name, pattern)
			}
		}
		if slices.ContainsFunc(headersUp(h), func(pattern string) bool { return strings.EqualFold(pattern, name) }) {
			return fmt.Errorf("credential writes %s, so header_up can't: remove one of them", name)
		}
	}
	return kind.Check()
}

// fitsHeader reports whether a header's name fits a pattern, which may have * at either end.
func fitsHeader(pattern, name string) bool {
	pattern, name = strings.ToLower(pattern), strings.ToLower(name)
	core := strings.Trim(pattern, "*")
	switch before, after := strings.HasPrefix(pattern, "*"), strings.HasSuffix(pattern, "*"); {
	case before && after:
		return strings.Contains(name, core)
	case before:
		return strings.HasSuffix(name, core)
	case after:
		return strings.HasPrefix(name, core)
	}
	return name == core
}

// guard returns what adds the gate's credentials and cleans its replies.
func (g *Gate) guard(h *reverseproxy.Handler) (*upstream.Guard, error) {
	if err := g.checkCredential(h); err != nil {
		return nil, err
	}
	guard := &upstream.Guard{Credentials: g.headerSecrets(h)}
	if kind := g.Credential.Kind(); kind != nil {
		// A source checks what it reads later for itself, so it need not keep the filler.
		var fill filler
		_, _ = kind.Source(fill.of("credential"))
		source, err := kind.Source(expand)
		if err := cmp.Or(fill.err, err); err != nil {
			return nil, err
		}
		guard.Credentials = append(guard.Credentials, source)
	}

	// An operator's header_down expects the tool's own words, and would add a prefix twice.
	var down []string
	if h.Headers != nil && h.Headers.Response != nil && h.Headers.Response.HeaderOps != nil {
		down = slices.Collect(maps.Keys(h.Headers.Response.Replace))
	}
	guard.Links = slices.DeleteFunc(slices.Clone(upstream.LinkHeaders), func(name string) bool {
		return slices.ContainsFunc(down, func(replaced string) bool { return strings.EqualFold(replaced, name) })
	})
	return guard, nil
}

// headerSecrets returns a source for each value of header_up that may be a secret.
func (g *Gate) headerSecrets(h *reverseproxy.Handler) (sources []credential.Source) {
	if h.Headers == nil || h.Headers.Request == nil {
		return nil
	}
	add := func(name, template string) {
		public := slices.ContainsFunc(g.NotSecret, func(pattern string) bool { return fitsHeader(pattern, name) })
		if source := credential.NewHeaderUp(name, template); source != nil && !public {
			sources = append(sources, source)
		}
	}
	ops := h.Headers.Request
	for _, fields := range []http.Header{ops.Set, ops.Add} {
		for name, templates := range fields {
			for _, template := range templates {
				add(name, template)
			}
		}
	}
	for name, replacements := range ops.Replace {
		for _, r := range replacements {
			// The rest of such a header is the agent's, so the secret can't be read from the wire.
			add(name, expand(groupReference.ReplaceAllString(r.Replace, "{http.regexp.group}")))
		}
	}
	return sources
}

var groupReference = regexp.MustCompile(`\$(\d+|\{\w+\})`)

// entrance reads how an agent reached the gate. It believes X-Forwarded-Proto
// and X-Forwarded-Host only from one of the server's trusted_proxies.
func entrance(r *http.Request) call.Entrance {
	e := call.Entrance{HTTPS: r.TLS != nil, Host: r.Host, Path: r.URL.EscapedPath()}
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		e.Path = original.URL.EscapedPath()
	}
	if trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool); trusted && !gate.Proxied(r) {
		first := func(name string) string {
			value, _, _ := strings.Cut(r.Header.Get(name), ",")
			return strings.TrimSpace(value)
		}
		e.HTTPS = e.HTTPS || first("X-Forwarded-Proto") == "https"
		if host := first("X-Forwarded-Host"); host != "" && httpguts.ValidHostHeader(host) {
			e.Host = host
		}
	}
	return e
}
