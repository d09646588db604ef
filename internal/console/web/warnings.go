package web

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/console/web/payload"
	"github.com/countersign-proxy/countersign/internal/visible"
)

// warning is one kind of oddity in a request, and the first places that have it.
type warning struct {
	What   string
	Places []string
	More   int
}

// warnings gathers oddities from the whole of a request, whichever part of it is shown.
type warnings []*warning

const placesNamed = 5

var oddityNames = map[visible.Kind]string{
	visible.Control:     "Control characters in",
	visible.Direction:   "Characters that change the direction of text in",
	visible.Invisible:   "Invisible characters or unusual spaces in",
	visible.Invalid:     "Bytes that are not valid text in",
	visible.MixedScript: "A word that mixes alphabets, and may imitate another, in",
}

func (ws *warnings) add(what string, place func() string) {
	i := slices.IndexFunc(*ws, func(w *warning) bool { return w.What == what })
	if i < 0 {
		i, *ws = len(*ws), append(*ws, &warning{What: what})
	}
	if w := (*ws)[i]; len(w.Places) == placesNamed {
		w.More++
	} else {
		w.Places = append(w.Places, clip(80, place()))
	}
}

func (ws *warnings) scan(s string, place func() string) {
	for _, kind := range oddities(s) {
		ws.add(oddityNames[kind], place)
	}
}

func named(place string) func() string { return func() string { return place } }

// scanBody also returns where the keys that have a twin start.
func (ws *warnings) scanBody(b payload.Body, name string) map[int]bool {
	if b.Format == payload.Text {
		ws.scan(string(b.Bytes), named(name))
	}
	twins := map[int]bool{}
	for _, t := range b.Keys(func(k payload.Key) { ws.scan(k.Name, named(k.Name)) }) {
		twins[t.First.At], twins[t.Second.At] = true, true
		ws.add("Keys that differ only in case, so the tool may read either:", func() string {
			return clip(38, t.First.Name) + " / " + clip(38, t.Second.Name)
		})
	}
	for f := range b.Fields() {
		if f.Kind == payload.String {
			ws.scan(f.Text(), func() string { return cmp.Or(f.Path(), name) })
		}
	}
	return twins
}

// scan covers the whole request, and also returns where the keys that have a twin start.
func scan(c *api.Call) (found warnings, bodyTwins, queryTwins map[int]bool) {
	found.scanEnvelope(c)
	queryTwins = found.scanBody(queryOf(c), "query")
	bodyTwins = found.scanBody(bodyOf(c, c.Body), "body")
	return found, bodyTwins, queryTwins
}

// scanEnvelope covers what the agent chose, other than the body and the query.
func (ws *warnings) scanEnvelope(c *api.Call) {
	address, _, _ := strings.Cut(c.URL, "?")
	if decoded, err := url.PathUnescape(address); err == nil {
		address = decoded
	}
	ws.scan(address, named("path"))
	ws.scan(c.Tool, named("tool name"))
	for _, f := range c.Fields {
		ws.scan(f.Name+" "+string(f.Value), named(f.Name))
	}
	// The gate drops charset=utf-8 when it binds the type, so any that is left is another.
	if contentType := field(c, approval.Header, "content-type"); strings.Contains(strings.ToLower(contentType), "charset") {
		ws.add("This page reads the body as UTF-8, but the tool is told otherwise:", named(contentType))
	}
}
