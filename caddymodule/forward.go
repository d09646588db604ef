package caddymodule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddypki"
	"github.com/caddyserver/caddy/v2/modules/filestorage"
	"go.uber.org/zap"

	"github.com/countersign-proxy/countersign/internal/forward"
	"github.com/countersign-proxy/countersign/internal/gate"
)

func init() { caddy.RegisterModule(ForwardProxy{}) }

const proxyName = "countersign_proxy"

// ForwardProxy is a proxy for HTTPS_PROXY and HTTP_PROXY. It hands each request
// to the gate that has its host in for_hosts, and answers every request itself.
type ForwardProxy struct {
	forward.Config

	app    *App
	logger *zap.Logger
}

// CaddyModule returns the Caddy module information.
func (ForwardProxy) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers." + proxyName, New: func() caddy.Module { return new(ForwardProxy) }}
}

// Provision checks the proxy's options. Its CA is loaded when the app starts.
func (p *ForwardProxy) Provision(ctx caddy.Context) (err error) {
	p.logger = ctx.Logger()
	p.app, err = appOf(ctx)
	if err != nil {
		return err
	}
	config := p.app.config
	if config.Forward != nil { // a site with several addresses repeats its handlers
		if !reflect.DeepEqual(config.Forward.Config, p.Config) {
			return errors.New("another countersign_proxy has other options: a config has one proxy, whose site may have several addresses")
		}
		return nil
	}
	if !config.People.AuthenticatesAgents() {
		return errors.New("no agent could sign in to countersign_proxy: add `agent NAME TOKEN` to the global countersign block")
	}
	if err := p.Check(); err != nil {
		return err
	}
	config.Forward = &gate.Forward{Config: p.Config}
	return cmp.Or(config.Routes.AddTunnels(p.Tunnels...), p.app.checkTunnels())
}

// checkTunnels refuses a tunnel to the upstream of any gate that has been provisioned so far.
func (a *App) checkTunnels() error {
	for name, g := range a.config.Gates {
		for dial := range strings.SplitSeq(g.Target, "\n") {
			if address, err := forward.ParseAddress(dial, forward.PortHTTP); err == nil && a.config.Routes.Find(address).Unread {
				return fmt.Errorf("tunnel takes in %s, the upstream of gate %s, which would be a way round that gate", dial, name)
			}
		}
	}
	return nil
}

func (p *ForwardProxy) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	if p.app.ready(w) {
		p.app.shared.ServeProxy(w, r, func() *http.Server { return p.tunnelServer(r) })
	}
	return nil
}

// tunnelServer gives a tunnel's requests to the Caddy server that took its CONNECT,
// so that they are checked, timed and logged as requests to any site are.
func (p *ForwardProxy) tunnelServer(connect *http.Request) *http.Server {
	site := connect.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	return &http.Server{
		Handler: site, MaxHeaderBytes: site.MaxHeaderBytes, ErrorLog: zap.NewStdLog(p.logger),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, caddyhttp.ConnCtxKey, conn)
		},
	}
}

// loadAuthority makes or reads the proxy's CA in the data directory. The CA is kept
// from Caddy's pki app, which would install it in trust stores and let sites use it.
func (a *App) loadAuthority() error {
	if a.config.Forward == nil {
		return nil
	}
	ca := &caddypki.CA{
		Name:       "Countersign Proxy",
		StorageRaw: caddyconfig.JSONModuleObject(filestorage.FileStorage{Root: a.place.dir}, "module", "file_system", nil),
	}
	if err := ca.Provision(a.ctx, "proxy", a.ctx.Logger()); err != nil {
		return fmt.Errorf("the proxy's CA in %s: %w", a.place.dir, err)
	}
	key, err := ca.RootKey()
	if err != nil {
		return fmt.Errorf("the proxy's CA in %s: %w", a.place.dir, err)
	}
	a.config.Forward.Authority = forward.NewAuthority(ca.RootCertificate(), key, &a.config.Routes)
	return nil
}

// checkProxySite refuses the JSON of an HTTP app in which for_host has no proxy, or the
// proxy would not see a CONNECT. Caddy would answer that with 200, and nothing more.
func checkProxySite(httpApp json.RawMessage) error {
	var found, open, wanted bool
	var walk func(routes caddyhttp.RouteList, narrowed bool)
	walk = func(routes caddyhttp.RouteList, narrowed bool) {
		for _, route := range routes {
			narrowed := narrowed
			for _, set := range route.MatcherSetsRaw {
				narrowed = narrowed || set["host"] != nil || set["path"] != nil
			}
			for _, raw := range route.HandlersRaw {
				h := decode[struct {
					Handler  string
					ForHosts []string `json:"for_hosts"`
					Routes   caddyhttp.RouteList
				}](raw)
				found, open = found || h.Handler == proxyName, open || h.Handler == proxyName && !narrowed
				wanted = wanted || h.Handler == "countersign" && h.ForHosts != nil
				walk(h.Routes, narrowed)
			}
		}
	}
	for _, server := range decode[caddyhttp.App](httpApp).Servers {
		if server == nil {
			continue
		}
		walk(server.Routes, false)
		for _, route := range server.NamedRoutes {
			if route != nil {
				walk(caddyhttp.RouteList{*route}, false)
			}
		}
	}
	switch {
	case found && !open:
		return errors.New("countersign_proxy must take every host and path, since its requests name the tool's: write its site as http://:8080, and choose the interface with bind")
	case wanted && !found:
		return errors.New("a gate has for_host, but no site has countersign_proxy")
	}
	return nil
}

// parseForwardProxy reads the directive "countersign_proxy [MATCHER] { … }".
func parseForwardProxy(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	p := new(ForwardProxy)
	h.Next()
	if h.NextArg() {
		return nil, h.Err("countersign_proxy takes no argument, only a block")
	}
	return p, parseBlock(h.Dispenser, proxyName, options{
		"tunnel":       list(&p.Tunnels, "hosts").checked(p.Check),
		"max_tunnels":  count(&p.MaxTunnels).checked(p.Check),
		"idle_timeout": duration(&p.IdleTimeout),
	})
}

// hostOptions are a gate's options for the forward proxy.
func hostOptions(g *Gate) options {
	return options{
		"for_host": list(&g.ForHosts, "hosts").checked(func() error { return new(forward.Routes).AddGate(g.Name, g.ForHosts...) }),
	}
}

var (
	_ caddy.Provisioner           = (*ForwardProxy)(nil)
	_ caddyhttp.MiddlewareHandler = (*ForwardProxy)(nil)
)
