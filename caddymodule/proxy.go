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
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/countersign-proxy/countersign/internal/gate"
)

// proxy is a gate's reverse_proxy. Both handlers are copies of the provisioned
// one, which keeps the bare transport for its health checks.
type proxy struct {
	free reverseproxy.Handler
	once reverseproxy.Handler // never discards a response for lb_retry_match
}

// loadProxy also returns a description of where the proxy sends.
func loadProxy(ctx caddy.Context, raw json.RawMessage, opts *gate.Options) (gate.Upstream, string, error) {
	if len(raw) == 0 {
		return nil, "", errNoProxy
	}
	var config reverseproxy.Handler
	if err := caddy.StrictUnmarshalJSON(raw, &config); err != nil {
		return nil, "", fmt.Errorf("reverse_proxy: %w", err)
	}
	if err := checkProxy(&config, opts); err != nil {
		return nil, "", err
	}
	warnOfEmptySecrets(ctx, &config)
	module, err := ctx.LoadModuleByID("http.handlers.reverse_proxy", raw)
	if err != nil {
		return nil, "", err
	}
	provisioned := module.(*reverseproxy.Handler)
	wire, ok := provisioned.Transport.(*reverseproxy.HTTPTransport)
	if !ok {
		return nil, "", errTransport
	}

	p := &proxy{free: *provisioned}
	if wrapLoggers(&p.free, sparing) == 0 {
		ctx.Logger().Warn("this build of Caddy may log a request's URL and headers when a tool fails: delete them with a log filter")
	}
	p.free.Transport = transport{gate.Transport{Wire: wire}, wire}
	balancing := *p.free.LoadBalancing
	balancing.RetryMatch = nil
	p.once = p.free
	p.once.LoadBalancing = &balancing
	return p, target(&config), nil
}

var (
	errNoProxy   = errors.New("a gate needs a reverse_proxy inside it, which says where the tool is")
	errTransport = errors.New("a gate's transport must be http, in version 1.1, 2 or h2c: with another it can't tell whether a request was sent")
)

// checkProxy refuses what would let the tool get, or the agent see, something
// other than what was approved and recorded.
func checkProxy(h *reverseproxy.Handler, opts *gate.Options) error {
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
	case h.Headers == nil || h.Headers.Request == nil:
		return nil
	}
	ops := h.Headers.Request
	names := slices.Concat(ops.Delete, slices.Collect(maps.Keys(ops.Add)), slices.Collect(maps.Keys(ops.Set)), slices.Collect(maps.Keys(ops.Replace)))
	for _, name := range names {
		if err := opts.CheckHeaderUp(name); err != nil {
			return blame(err, "header_up "+name, "header_up +"+name, "header_up -"+name)
		}
	}
	return nil
}

var secretPlaceholder = regexp.MustCompile(`\{(\w+)\.[^{}]+\}`)

// warnOfEmptySecrets is needed because Caddy would send the header without its
// secret, and the tool's 401 would spend the approval.
func warnOfEmptySecrets(ctx caddy.Context, h *reverseproxy.Handler) {
	if h.Headers == nil || h.Headers.Request == nil {
		return
	}
	for _, headers := range []http.Header{h.Headers.Request.Set, h.Headers.Request.Add} {
		for name, values := range headers {
			for _, match := range secretPlaceholder.FindAllStringSubmatch(strings.Join(values, "\n"), -1) {
				// Those under http have values only during a request.
				if secret := match[0]; match[1] != "http" && checkPlaceholders(secret) != nil {
					ctx.Slogger().Warn("header_up reads a placeholder that has no value, so the tool may refuse approved calls: set it", "header", name, "placeholder", secret)
				}
			}
		}
	}
}

// blamedError is the fault of a Caddyfile line that starts in one of these ways.
type blamedError struct {
	error
	starts []string
}

func blame(err error, starts ...string) error { return blamedError{err, starts} }

func target(h *reverseproxy.Handler) string {
	var dials []string
	for _, upstream := range h.Upstreams {
		dials = append(dials, expand(upstream.Dial))
	}
	slices.Sort(dials)
	if h.DynamicUpstreamsRaw != nil {
		// Decoded and encoded again, its members are in one order.
		var source any
		_ = json.Unmarshal(h.DynamicUpstreamsRaw, &source) // it has been decoded once
		text, _ := json.Marshal(source)
		dials = append(dials, expand(string(text)))
	}
	return strings.Join(slices.Compact(dials), "\n")
}

// Forward has no next handler, which only handle_response would call.
func (p *proxy) Forward(w http.ResponseWriter, r *http.Request, once bool) error {
	if once {
		return p.once.ServeHTTP(w, r, nil)
	}
	return p.free.ServeHTTP(w, r, nil)
}

func (*proxy) Placeholder(r *http.Request, text string) string { return placeholder(r, text) }

func placeholder(r *http.Request, text string) string {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).ReplaceAll(text, "")
}

// transport keeps the one optional interface that a proxy asks for on each request.
type transport struct {
	gate.Transport
	reverseproxy.ProxyProtocolTransport
}
