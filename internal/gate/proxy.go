package gate

import (
	"context"
	"errors"
	"net/http"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/forward"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// Forward is a config's forward proxy.
type Forward struct {
	forward.Config
	Authority *forward.Authority
}

// A visit is an agent's use of the forward proxy to reach one address: a tunnel, or a lone request.
type visit struct {
	runtime *Runtime
	signIn  identity.ProxySignIn // checked again for each request, under the config then in force
	agent   identity.Principal   // as of the visit's start
	to      forward.Address
}

type visitKey struct{}

func visitOf(r *http.Request) *visit {
	v, _ := r.Context().Value(visitKey{}).(*visit)
	return v
}

// Proxied reports whether a request came to its gate through the forward proxy.
func Proxied(r *http.Request) bool { return visitOf(r) != nil }

// ServeProxy is the forward proxy. For a tunnel to a gate it asks newServer for a server,
// whose handler must bring each request in the tunnel back here.
func (rt *Runtime) ServeProxy(w http.ResponseWriter, r *http.Request, newServer func() *http.Server) {
	if v := visitOf(r); v != nil {
		v.serve(w, r)
		return
	}
	reloaded := *rt.reloaded.Load() // before the config, so that no reload is missed
	config := rt.Config()
	v := &visit{runtime: rt, signIn: identity.ProxySignInOf(r)}
	if p := v.authenticate(r.Context(), config); p != nil {
		v.refuse(w, r, p)
		return
	}
	if r.Method == http.MethodGet && r.URL.Host == "" && r.URL.Path == forward.CAPath {
		api.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/x-pem-file"}}, Body: config.Forward.Authority.PEM()}.Write(w)
		return
	}
	route, p := v.route(r, config)
	switch {
	case p != nil:
	case route.Unread:
		p = v.passUnread(w, r, config.Forward, route)
	case r.Method == http.MethodConnect:
		p = v.intercept(reloaded, w, config.Forward, newServer())
	default:
		v.serve(w, v.asToSite(r))
	}
	if p != nil {
		v.refuse(w, r, p)
	}
}

func (v *visit) authenticate(ctx context.Context, config *Config) (p *api.Problem) {
	if config.Forward == nil {
		return call.Problem(approval.Denied, "This proxy has been removed, and nothing was sent. Tell the user.")
	}
	var err error
	v.agent, err = config.People.ProxyAgent(ctx, v.signIn)
	switch {
	case errors.Is(err, identity.ErrUnavailable):
		return v.runtime.issuerUnavailable("", err)
	case err != nil:
		p = call.Problem(call.Unauthenticated, "The proxy does not know this agent: "+err.Error()+
			". Put an agent's token in the proxy's URL, as http://agent:TOKEN@HOST:PORT, or start the agent with countersign exec.")
		p.Status = http.StatusProxyAuthRequired
	}
	return p
}

// route reads where the request is to go. It makes no look-up.
func (v *visit) route(r *http.Request, config *Config) (route forward.Route, _ *api.Problem) {
	connects := r.Method == http.MethodConnect
	switch {
	case connects && r.ProtoMajor != 1:
		return route, call.Problem(call.BadRequest, "Send CONNECT to this proxy in HTTP/1.1. HTTP/2 works inside the tunnel.")
	case r.URL.Host == "", !connects && r.URL.Scheme != "http" && r.URL.Scheme != "https":
		return route, call.Problem(call.BadRequest, "This is a forward proxy. Name it in HTTPS_PROXY and HTTP_PROXY, and call the tool's own URL.")
	}
	var err error
	v.to, err = forward.ParseAddress(r.URL.Host, forward.UsualPort(r.URL.Scheme != "http"))
	if err != nil {
		return route, call.Problem(call.BadRequest, "The host is refused: "+err.Error()+".")
	}
	if route = config.Routes.Find(v.to); route == (forward.Route{}) {
		return route, v.unknownHost()
	}
	return route, nil
}

func (v *visit) unknownHost() *api.Problem {
	return call.Problem(call.UnknownHost, "The proxy does not serve "+v.to.String()+", so nothing was sent. Do not try again. Tell the user that an operator can name it in for_host or tunnel.")
}

// asToSite returns a request that came with no CONNECT, as it would be in a tunnel.
func (v *visit) asToSite(r *http.Request) *http.Request {
	r = r.Clone(context.WithValue(r.Context(), visitKey{}, v))
	r.TLS = nil
	if r.URL.Scheme == "https" {
		r.TLS = call.AsTLS()
	}
	if r.URL.Path == "" {
		r.URL.Path = "/"
	}
	r.URL.Scheme, r.URL.Host, r.URL.User = "", "", nil
	r.RequestURI = r.URL.RequestURI()
	delete(r.Header, identity.ProxyHeader)
	return r
}

// serve hands a request to the gate that has the visit's host.
func (v *visit) serve(w http.ResponseWriter, r *http.Request) {
	name := v.runtime.Config().Routes.Find(v.to).Gate
	if name == "" { // since a reload
		v.refuse(w, r, v.unknownHost())
		return
	}
	delete(w.Header(), "Alt-Svc") // it would be of the proxy's own site
	v.runtime.Serve(name, w, r)
}

// admit is [exchange.authenticate] for a request that came through the proxy.
func (v *visit) admit(g *Gate, r *http.Request) (identity.Principal, *api.Problem) {
	who, err := g.People.ProxyAgent(r.Context(), v.signIn)
	if err == nil {
		err = g.People.CheckAlone(r, g.TokenPlaces(), who.Name)
	}
	switch {
	case errors.Is(err, identity.ErrUnavailable):
		return identity.Principal{}, v.runtime.issuerUnavailable(g.Name, err)
	case err != nil:
		return identity.Principal{}, call.Problem(call.Unauthenticated, "The proxy's sign-in does not hold for this request: "+err.Error()+". Tell the user.")
	case v.runtime.Config().Routes.Find(v.to).Gate != g.Name:
		return who, v.unknownHost()
	case !g.Options.Admits(who.Name):
		return who, call.NotAdmitted(g.Name, who.Name)
	case fromStrangePage(g, r):
		return who, call.Problem(approval.Denied, "A page on another origin made this request through the proxy, so it did not run. An operator can name the page's origin in allow_origin.")
	}
	return who, nil
}

// fromStrangePage matters because a browser signs in to its proxy for every page. Over TLS a browser
// always says more than Referer, which other clients send too when they follow a redirect.
func fromStrangePage(g *Gate, r *http.Request) bool {
	mayBeBrowser := r.TLS == nil || r.Header["Sec-Fetch-Site"] != nil || r.Header["Origin"] != nil
	return mayBeBrowser && g.TokenPlaces().FromStrangePage(r)
}

// refuse records and writes the proxy's own answer.
func (v *visit) refuse(w http.ResponseWriter, r *http.Request, p *api.Problem) {
	v.record(p.Code)
	call.Labels{Status: p.Code}.Set(w.Header())
	api.DeclineBody(w, r)
	switch {
	case p.Status == http.StatusProxyAuthRequired: // the client may answer on the same connection
		w.Header().Set("Proxy-Authenticate", `Basic realm="Countersign"`)
		p.Write(w)
	case r.Method == http.MethodConnect:
		forward.Refuse(w, p)
	default:
		p.Write(w)
	}
}

func (v *visit) record(code string) {
	e := evidence.Event{Agent: v.agent.Name, Code: code}
	if v.to.Host != "" {
		e.Host = v.to.String()
	}
	v.runtime.Store.Refuse(e)
	v.runtime.metrics.requests.WithLabelValues("", code).Inc()
}
