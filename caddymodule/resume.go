package caddymodule

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/gate"
)

// rootOf returns what gives the start of a gate's resume URLs. That is its
// origin or, if a matcher keeps [call.CallsPath] there from the gate, the
// request's own URL, beneath which the same matcher is likely to lead to it.
func rootOf(httpApp json.RawMessage, name string) func(*http.Request) string {
	atRoot := false
	for _, server := range decode[caddyhttp.App](httpApp).Servers {
		atRoot = atRoot || server != nil && leadsTo(server.Routes, name)
	}
	return func(r *http.Request) string {
		e := entrance(r)
		origin := "http://" + e.Host
		if e.HTTPS {
			origin = "https://" + e.Host
		}
		if atRoot || gate.Proxied(r) {
			return origin
		}
		path, _, _ := strings.Cut(e.Path, call.CallsPath)
		return origin + strings.TrimSuffix(path, "/")
	}
}

// leadsTo reports whether the routes take all of a host's requests under [call.CallsPath] to that gate.
func leadsTo(routes caddyhttp.RouteList, gate string) bool {
	calls := caddyhttp.RawMatcherSets{caddy.ModuleMap{"path": json.RawMessage(`["` + call.CallsPath + `*"]`)}}
	for _, route := range routes {
		var matchers caddyhttp.RawMatcherSets
		for _, set := range route.MatcherSetsRaw {
			set = maps.Clone(set)
			delete(set, "host")
			matchers = append(matchers, set)
		}
		if !covers(matchers, calls) {
			continue
		}
		for _, raw := range route.HandlersRaw {
			h := decode[struct {
				Handler, Name string
				Routes        caddyhttp.RouteList
			}](raw)
			if h.Handler == "countersign" && h.Name == gate || leadsTo(h.Routes, gate) {
				return true
			}
		}
	}
	return false
}

// fromAgent matches a placeholder that has a value only while an agent's request is open.
var fromAgent = regexp.MustCompile(`\{http\.(auth\.|vars\.|request\.(header|cookie|tls\.client)\.)[^{}]*\}`)

// agentPlaceholder returns one that header_up reads, or nothing.
func agentPlaceholder(reverseProxy json.RawMessage) string {
	return fromAgent.FindString(gjson.GetBytes(reverseProxy, "headers.request").Raw)
}
