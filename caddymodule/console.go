package caddymodule

import (
	"net/http"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/console"
	"github.com/countersign-proxy/countersign/internal/console/web"
)

func init() { caddy.RegisterModule(Console{}) }

// Console serves the approvers' pages and the JSON API. It answers every
// request itself.
type Console struct {
	handler func() http.Handler // nil if the app never started
}

// CaddyModule returns the Caddy module information.
func (Console) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.countersign_console", New: func() caddy.Module { return new(Console) }}
}

// Provision prepares the console, which serves once the app has started.
func (c *Console) Provision(ctx caddy.Context) error {
	app, err := appOf(ctx)
	if err != nil {
		return err
	}
	c.handler = sync.OnceValue(func() http.Handler {
		rt, ok := app.runtime()
		if !ok {
			return nil
		}
		service := &console.Service{Runtime: rt}
		mux := http.NewServeMux()
		mux.Handle(api.Prefix+"/", console.NewAPI(service, placeholder))
		mux.HandleFunc("GET /healthz", service.Health)
		mux.HandleFunc("GET /readyz", service.Readiness)
		mux.Handle("/", web.New(service, placeholder))
		return mux
	})
	return nil
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	h := c.handler()
	if h == nil {
		return notStarted(w)
	}
	h.ServeHTTP(w, r)
	return nil
}

var (
	_ caddy.Provisioner           = (*Console)(nil)
	_ caddyhttp.MiddlewareHandler = (*Console)(nil)
)
