package caddymodule

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// checkReachable refuses the JSON of an HTTP app in which no request can reach
// some gate, because a gate or the console before it answers them all. If it
// can't prove that, it returns nil.
func checkReachable(httpApp json.RawMessage) (err error) {
	for _, server := range decode[caddyhttp.App](httpApp).Servers {
		if server == nil {
			continue
		}
		w := routeWalk{named: server.NamedRoutes, openGroups: map[string]bool{}}
		w.routes(server.Routes, "")
		if server.Errors != nil {
			w.routes(server.Errors.Routes, "")
		}
		err = cmp.Or(err, w.err)
	}
	return err
}

// decode returns as much of raw as fits a T. Caddy reports what is malformed.
func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

// routeWalk follows one server's routes in the order that a request would.
type routeWalk struct {
	named      map[string]*caddyhttp.Route
	openGroups map[string]bool // a request may leave such a group unanswered, and skip its later routes
	err        error
}

// An answer says that a handler answers every request that match accepts.
type answer struct {
	by    string
	match caddyhttp.RawMatcherSets
	group string // if set, the answer holds only for later routes of this group
}

// routes returns a handler that leaves no request to pass the whole list, or ""
// if there is none. If by is not empty, that handler has answered already.
func (w *routeWalk) routes(list caddyhttp.RouteList, by string) string {
	var answers []answer
	answeredBy := func(route caddyhttp.Route) string {
		for _, a := range answers {
			if (a.group == "" || a.group == route.Group) && covers(a.match, route.MatcherSetsRaw) {
				return a.by
			}
		}
		return by
	}
	for _, route := range list {
		a := answer{by: answeredBy(route), match: route.MatcherSetsRaw}
		if w.openGroups[route.Group] {
			a.group = route.Group
		}
		w.openGroups[route.Group] = true
		for _, raw := range route.HandlersRaw {
			a.by = w.handler(raw, a.by)
		}
		if a.by == "" {
			// The route may rewrite a request, so only unconditional answers still hold.
			answers = slices.DeleteFunc(answers, func(a answer) bool { return !covers(a.match, nil) })
			continue
		}
		w.openGroups[route.Group] = a.group != ""
		answers = append(answers, a)
	}
	return answeredBy(caddyhttp.Route{})
}

// handler is like routes, for one handler.
func (w *routeWalk) handler(raw json.RawMessage, by string) string {
	h := decode[struct {
		Handler, Name string
		ForHosts      []string `json:"for_hosts"`
		caddyhttp.Subroute
	}](raw)
	switch h.Handler {
	case "countersign":
		switch {
		case by == "", by == "gate "+h.Name, h.ForHosts != nil: // the proxy reaches such a gate wherever it is
		case by == proxyName:
			w.err = cmp.Or(w.err, fmt.Errorf("no request can reach gate %s, which is in the site of countersign_proxy: give it for_host, or a site of its own", h.Name))
		default:
			w.err = cmp.Or(w.err, fmt.Errorf("no request can reach gate %s, because %s comes first and answers them all: "+
				"give each its own matcher, handle block or site, as in `countersign /%[1]s/* %[1]s`", h.Name, by))
		}
		return cmp.Or(by, "gate "+h.Name)
	case "countersign_console", proxyName:
		return cmp.Or(by, h.Handler)
	case "subroute":
		if inner := w.routes(h.Routes, by); h.Errors == nil { // error routes may pass a request on
			return inner
		}
	case "invoke":
		if route := w.named[h.Name]; route != nil {
			w.named[h.Name] = nil // in case it invokes itself
			by = w.routes(caddyhttp.RouteList{*route}, by)
			w.named[h.Name] = route
		}
	}
	return by
}

// covers reports whether the matcher sets in wide accept every request that those in narrow do.
func covers(wide, narrow caddyhttp.RawMatcherSets) bool {
	if len(narrow) == 0 {
		narrow = caddyhttp.RawMatcherSets{nil} // no sets and one empty set both accept all requests
	}
	return len(wide) == 0 || eachCovered(wide, narrow, func(wide, narrow caddy.ModuleMap) bool {
		for name := range wide {
			if !matcherCovers(name, wide[name], narrow[name]) {
				return false
			}
		}
		return true
	})
}

// matcherCovers is like covers, for one kind of matcher. If a set lacks that kind, narrow is nil.
func matcherCovers(name string, wide, narrow json.RawMessage) bool {
	wides, narrows := decode[[]string](wide), decode[[]string](narrow)
	switch {
	case narrow == nil:
		return name == "path" && eachCovered(wides, []string{"/*"}, pathCovers)
	case name == "path":
		return eachCovered(wides, narrows, pathCovers)
	case name == "host", name == "method":
		return eachCovered(wides, narrows, func(a, b string) bool { return a == b })
	}
	return reflect.DeepEqual(decode[any](wide), decode[any](narrow))
}

// pathCovers reports whether wide is narrow, or is a plain prefix of it followed by *.
func pathCovers(wide, narrow string) bool {
	prefix, wild := strings.CutSuffix(strings.ToLower(wide), "*")
	plain := !strings.ContainsAny(prefix, `*?[\`) && !strings.ContainsAny(narrow, "%{") && !strings.Contains(narrow, "//")
	return wide == narrow || wild && plain && strings.HasPrefix(strings.ToLower(narrow), prefix)
}

// eachCovered reports whether each item of narrow is covered by some item of wide.
func eachCovered[T any](wide, narrow []T, covers func(wide, narrow T) bool) bool {
	for _, n := range narrow {
		if !slices.ContainsFunc(wide, func(w T) bool { return covers(w, n) }) {
			return false
		}
	}
	return true
}
