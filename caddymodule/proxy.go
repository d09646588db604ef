package caddymodule

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/upstream"
)

// proxy is a gate's reverse_proxy. Its handlers are copies of the provisioned
// one, so that health checks still use the unwrapped transport.
type proxy struct {
	retrying reverseproxy.Handler // for requests that may be sent again
	once     reverseproxy.Handler // never discards a response for lb_retry_match
}

func loadProxy(ctx caddy.Context, g *Gate) (*tool, error) {
	raw := g.ReverseProxy
	if len(raw) == 0 {
		return nil, errNoProxy
	}
	var config reverseproxy.Handler
	if err := caddy.StrictUnmarshalJSON(raw, &config); err != nil {
		return nil, fmt.Errorf("reverse_proxy: %w", err)
	}
	if err := checkProxy(&config, g.proxyOptions()); err != nil {
		return nil, err
	}
	guard, err := g.guard(&config)
	if err != nil {
		return nil, err
	}
	warnOfEmptySecrets(ctx, &config)
	module, err := ctx.LoadModuleByID("http.handlers.reverse_proxy", raw)
	if err != nil {
		return nil, err
	}
	provisioned := module.(*reverseproxy.Handler)
	wire, ok := provisioned.Transport.(*reverseproxy.HTTPTransport)
	if !ok {
		return nil, errTransport
	}

	p := &proxy{retrying: *provisioned}
	p.retrying.Transport = transport{
		Transport:              upstream.Transport{Upstream: upstream.HTTP{Wire: wire, RetryProves: retryProves(wire)}, Guard: guard},
		ProxyProtocolTransport: wire,
		retryMatch:             strings.ToLower(gjson.GetBytes(raw, "load_balancing.retry_match").Raw),
	}
	balancing := *p.retrying.LoadBalancing
	balancing.RetryMatch = nil
	p.once = p.retrying
	p.once.LoadBalancing = &balancing
	return &tool{Proxy: p, target: target(&config), headers: headersUp(&config)}, nil
}

var (
	errNoProxy   = errors.New("a gate needs a reverse_proxy inside it, which says where the tool is, or stdio to start an MCP server")
	errTransport = errors.New("a gate's transport must be http, in version 1.1, 2 or h2c: with another it can't tell whether a request was sent")
)

// checkProxy refuses what would let the tool get, or the agent see, something
// other than what was approved and recorded.
func checkProxy(h *reverseproxy.Handler, opts *call.Options) error {
	var wire struct {
		Protocol string
		Versions []string
	}
	switch {
	case h.Rewrite != nil:
		return blame(errors.New("rewrite and method can't be used in a gate's reverse_proxy: the tool would get a request that nobody approved. Rewrite before the gate"), "rewrite", "method")
	case len(h.HandleResponse) > 0:
		return blame(errors.New("handle_response and replace_status can't be used in a gate's reverse_proxy: the agent would not get the answer that the evidence records"), "handle_response", "replace_status")
	case len(h.Upstreams) == 0 && h.DynamicUpstreamsRaw == nil:
		return errors.New("reverse_proxy has no upstream")
	case strings.Contains(target(h), "{http."):
		return errors.New("a gate's upstream can't come from the request: an approval would not cover where the call goes")
	case h.TransportRaw != nil && (json.Unmarshal(h.TransportRaw, &wire) != nil || wire.Protocol != "http" || slices.Contains(wire.Versions, "3")):
		return blame(errTransport, "transport")
	}
	for _, name := range headersUp(h) {
		if err := opts.CheckHeaderUp(name); err != nil {
			return blame(err, "header_up "+name, "header_up +"+name, "header_up -"+name)
		}
	}
	return nil
}

// headersUp returns the patterns of the headers that header_up changes.
func headersUp(h *reverseproxy.Handler) []string {
	if h.Headers == nil {
		return nil
	}
	return changedBy(h.Headers.Request)
}

// changedBy returns the patterns that ops sets, adds, replaces or deletes, in order.
func changedBy(ops *headers.HeaderOps) []string {
	if ops == nil {
		return nil
	}
	names := slices.Concat(ops.Delete, slices.Collect(maps.Keys(ops.Add)), slices.Collect(maps.Keys(ops.Set)), slices.Collect(maps.Keys(ops.Replace)))
	slices.Sort(names)
	return slices.Compact(names)
}

var secretPlaceholder = regexp.MustCompile(`\{(\w+)\.[^{}]+\}`)

// warnOfEmptySecrets warns if header_up reads a placeholder that has no value. Caddy
// would send the header without its secret, and the tool's 401 would spend the approval.
func warnOfEmptySecrets(ctx caddy.Context, h *reverseproxy.Handler) {
	if h.Headers == nil || h.Headers.Request == nil {
		return
	}
	for _, fields := range []http.Header{h.Headers.Request.Set, h.Headers.Request.Add} {
		for name, values := range fields {
			for _, match := range secretPlaceholder.FindAllStringSubmatch(strings.Join(values, "\n"), -1) {
				// An {http.*} placeholder has a value only during a request.
				if secret := match[0]; match[1] != "http" && checkPlaceholders(secret) != nil {
					ctx.Slogger().Warn("header_up reads a placeholder that has no value, so the tool may refuse approved calls: set it", "header", name, "placeholder", secret)
				}
			}
		}
	}
}

// blamedError is reported at the first Caddyfile line that begins with one of starts.
type blamedError struct {
	error
	starts []string
}

func blame(err error, starts ...string) error { return blamedError{err, starts} }

func target(h *reverseproxy.Handler) string {
	var dials []string
	for _, u := range h.Upstreams {
		dials = append(dials, expand(u.Dial))
	}
	slices.Sort(dials)
	if h.DynamicUpstreamsRaw != nil {
		// Encoding it again sorts its keys, so their order can't change the target.
		var source any
		_ = json.Unmarshal(h.DynamicUpstreamsRaw, &source) // it has been decoded once
		text, _ := json.Marshal(source)
		dials = append(dials, expand(string(text)))
	}
	return strings.Join(slices.Compact(dials), "\n")
}

func (p *proxy) Forward(w http.ResponseWriter, r *http.Request, once bool) error {
	if r.Context().Value(caddy.ReplacerCtxKey) == nil {
		// A stored call came through no server, so it lacks what Caddy's handlers expect.
		r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, new(caddyhttp.Server))
	}
	handler := &p.retrying
	if once {
		handler = &p.once
	}
	return handler.ServeHTTP(w, r, nil) // only handle_response would call a next handler
}

func placeholder(r *http.Request, text string) string {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).ReplaceAll(text, "")
}

// transport is [upstream.Transport] as Caddy's proxy needs it.
type transport struct {
	upstream.Transport
	reverseproxy.ProxyProtocolTransport // the one optional interface that a proxy asks for on each request

	retryMatch string // the JSON of lb_retry_match, in lowercase
}

// RoundTrip removes the URL and headers from r once it has been sent. The proxy
// attaches r to the lines that it logs from here on, and they hold arguments and
// the tool's credentials. A header that lb_retry_match reads must stay.
func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	res, err := t.Transport.RoundTrip(r)
	kept := http.Header{}
	for name, values := range r.Header {
		if t.retryMatch != "" && strings.Contains(t.retryMatch, strings.ToLower(name)) {
			kept[name] = values
		}
	}
	r.RequestURI, r.Header = "", kept
	return res, err
}

// retryProves reports whether a transport speaks HTTP/2 through x/net, if at all.
// Caddy sets that up for TLS, and leaves h2c to net/http.
func retryProves(wire *reverseproxy.HTTPTransport) bool {
	return !slices.Contains(wire.Versions, "h2c") && (!slices.Contains(wire.Versions, "2") || wire.Transport.TLSNextProto["h2"] != nil)
}
