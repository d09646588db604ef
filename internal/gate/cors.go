package gate

import (
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
)

const corsPrefix = "Access-Control-"

// exposed is the headers that a page may read. The star covers the rest, such as a tool's Link.
const exposed = "Countersign-Status, Countersign-Ref, Countersign-Dropped, Mcp-Session-Id, Mcp-Protocol-Version, Retry-After, WWW-Authenticate, *"

// origins returns the gate's allow_origin. If that is empty, the gate takes no part in CORS.
func (x *exchange) origins() []string {
	if g := x.runtime.Config().Gates[x.name]; g != nil {
		return g.Options.AllowOrigins
	}
	return nil
}

// allowedOrigin returns the value of Access-Control-Allow-Origin for the request, or "".
func (x *exchange) allowedOrigin(origins []string) string {
	switch origin := x.r.Header.Get("Origin"); {
	case slices.Contains(origins, origin):
		return origin
	case slices.Contains(origins, call.AnyOrigin):
		return call.AnyOrigin
	}
	return ""
}

// answerPreflight answers the request if it is a CORS preflight, and reports whether it
// was. A browser sends one with no credential, and it is no call: the tool gets nothing,
// and the evidence has nothing.
func (x *exchange) answerPreflight() bool {
	asked := x.r.Header
	if x.r.Method != http.MethodOptions || asked["Origin"] == nil || asked[corsPrefix+"Request-Method"] == nil {
		return false
	}
	origins := x.origins()
	if origins == nil {
		return false
	}
	api.DeclineBody(x.w, x.r)
	if x.allowedOrigin(origins) == "" {
		x.Label(call.Labels{Status: string(approval.Denied)})
		call.Problem(approval.Denied, "Pages on this origin may not call the gate. An operator can name it in allow_origin.").Write(x.w)
		return true
	}
	// Any method and header may come: what becomes of them is for the gate's rules to say.
	x.Label(call.Labels{Status: "preflight"})
	h := x.w.Header()
	h[corsPrefix+"Allow-Methods"] = asked[corsPrefix+"Request-Method"]
	h[corsPrefix+"Allow-Headers"] = asked[corsPrefix+"Request-Headers"]
	h.Set(corsPrefix+"Max-Age", "600")
	h.Add("Vary", corsPrefix+"Request-Method, "+corsPrefix+"Request-Headers")
	x.w.WriteHeader(http.StatusNoContent)
	return true
}

// setCORS replaces a response's CORS headers, which may be the tool's, with the gate's. It
// never allows credentials, so no page reads an answer that a cookie or certificate earned.
func (x *exchange) setCORS(h http.Header) {
	origins := x.origins()
	if origins == nil {
		return
	}
	for name := range h {
		if strings.HasPrefix(name, corsPrefix) {
			delete(h, name)
		}
	}
	h.Add("Vary", "Origin")
	if allowed := x.allowedOrigin(origins); allowed != "" {
		h.Set(corsPrefix+"Allow-Origin", allowed)
		h.Set(corsPrefix+"Expose-Headers", exposed)
	}
}
