package caddymodule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// checkReachable refuses the JSON of an HTTP app in which no request can reach
// some gate, because a gate or the console before it answers them all. If it
// can't prove that, it returns nil.
func checkReachable(httpApp []byte) error {
	for _, server := range gjson.GetBytes(httpApp, "servers").ForEach {
		w := routeWalk{named: server.Get("named_routes").Map(), openGroups: map[string]bool{}}
		w.routes(server.Get("routes"), "")
		w.routes(server.Get("errors.routes"), "")
		if w.err != nil {
			return w.err
		}
	}
	return nil
}

// routeWalk follows one server's routes in the order that a request would.
type routeWalk struct {
	named      map[string]gjson.Result
	openGroups map[string]bool // a request may leave such a group unanswered, and skip its later routes
	err        error
}

// An answer says that a handler answers every request that match accepts.
type answer struct {
	by    string
	match gjson.Result
	group string // if set, this holds only for requests that reach a later route of the group
}

// routes returns the handler that answers whatever would otherwise pass the
// whole list, or "". If by is not empty, that handler has answered already.
func (w *routeWalk) routes(list gjson.Result, by string) string {
	var answers []answer
	answerer := func(route gjson.Result) string {
		for _, a := range answers {
			if (a.group == "" || a.group == route.Get("group").Str) && covers(a.match, route.Get("match")) {
				return a.by
			}
		}
		return by
	}
	for _, route := range list.Array() {
		a, group := answer{match: route.Get("match")}, route.Get("group").Str
		if w.openGroups[group] {
			a.group = group
		}
		w.openGroups[group] = true
		a.by = w.handlers(route.Get("handle"), answerer(route))
		if a.by == "" {
			// The route may rewrite a request, which later matchers then see anew.
			answers = slices.DeleteFunc(answers, func(a answer) bool { return !covers(a.match, gjson.Result{}) })
			continue
		}
		w.openGroups[group] = a.group != ""
		answers = append(answers, a)
	}
	return answerer(gjson.Result{})
}

// handlers is like routes, for the handlers of one route.
func (w *routeWalk) handlers(list gjson.Result, by string) string {
	for _, h := range list.Array() {
		switch name := h.Get("name").Str; h.Get("handler").Str {
		case "countersign":
			if by != "" && by != "gate "+name {
				w.err = cmp.Or(w.err, fmt.Errorf("no request can reach gate %s, because %s comes first and answers them all: "+
					"give each its own matcher, handle block or site, as in `countersign /%[1]s/* %[1]s`", name, by))
			}
			by = cmp.Or(by, "gate "+name)
		case "countersign_console":
			by = cmp.Or(by, "countersign_console")
		case "subroute":
			if inner := w.routes(h.Get("routes"), by); !h.Get("errors").Exists() { // error routes may pass a request on
				by = inner
			}
		case "invoke":
			route := w.named[name]
			delete(w.named, name) // in case it invokes itself
			by = w.routes(route, by)
			w.named[name] = route
		}
	}
	return by
}

// covers reports whether the matcher sets in wide accept every request that
// those in narrow do. A route with no sets accepts all requests.
func covers(wide, narrow gjson.Result) bool {
	sets := func(match gjson.Result) []gjson.Result {
		if len(match.Array()) == 0 {
			return []gjson.Result{{}}
		}
		return match.Array()
	}
	return eachCovered(sets(wide), sets(narrow), func(wide, narrow gjson.Result) bool {
		for name, matcher := range wide.Map() {
			if !matcherCovers(name, matcher, narrow.Map()[name]) {
				return false
			}
		}
		return true
	})
}

func matcherCovers(name string, wide, narrow gjson.Result) bool {
	same := func(a, b gjson.Result) bool { return a.Get("@ugly").Raw == b.Get("@ugly").Raw }
	switch name {
	case "path":
		if !narrow.Exists() {
			narrow = gjson.Parse(`["/*"]`)
		}
		return eachCovered(wide.Array(), narrow.Array(), func(a, b gjson.Result) bool { return same(a, b) || pathCovers(a.Str, b.Str) })
	case "host", "method":
		return narrow.Exists() && eachCovered(wide.Array(), narrow.Array(), same)
	}
	return same(wide, narrow)
}

// pathCovers reports whether wide is a plain prefix and a *, and narrow begins with that prefix.
func pathCovers(wide, narrow string) bool {
	prefix, wild := strings.CutSuffix(strings.ToLower(wide), "*")
	plain := !strings.ContainsAny(prefix, `*?[\`) && !strings.ContainsAny(narrow, "%{") && !strings.Contains(narrow, "//")
	return wild && plain && strings.HasPrefix(strings.ToLower(narrow), prefix)
}

// eachCovered reports whether each item of narrow is covered by some item of wide.
func eachCovered(wide, narrow []gjson.Result, covers func(wide, narrow gjson.Result) bool) bool {
	for _, n := range narrow {
		if !slices.ContainsFunc(wide, func(w gjson.Result) bool { return covers(w, n) }) {
			return false
		}
	}
	return true
}
