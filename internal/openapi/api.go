package openapi

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// maxOperations bounds the tools of one gate.
const maxOperations = 20_000

// API is what a gate needs of a description.
type API struct {
	Name   string // fit to name a gate
	Server string // the URL of the first, which may be relative or empty
	Tools  []Tool // the narrower first

	// KeyHeader takes the API's key, after KeyScheme if there is one. It is empty if the description names no such header.
	KeyHeader, KeyScheme string

	Skipped []string // what has no tool, and why
}

// Tool is one operation. Its strings hold nothing that a Caddyfile would act on.
type Tool struct {
	Name     string
	Method   string
	Path     string // beneath the server's
	Example  string // a path that it matches
	Summary  string
	ReadOnly bool

	shape shape
}

// HEAD is before GET, whose tool would take its requests too.
var methods = []string{
	http.MethodHead, http.MethodGet, http.MethodOptions, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodTrace,
}

// Read reads a description in JSON or YAML.
func Read(source []byte) (*API, error) {
	doc, err := parse(source)
	if err != nil {
		return nil, err
	}
	a := &API{Name: gateName(doc.get("info").get("title").text()), Server: serverOf(doc, "")}
	a.readSecurity(doc)
	paths := doc.get("paths")
	for _, path := range slices.Sorted(maps.Keys(paths.members())) {
		if !strings.HasPrefix(path, "x-") {
			a.readPath(path, paths.get(path))
		}
		if len(a.Tools) > maxOperations {
			return nil, fmt.Errorf("it has over %d operations: split it, and give each part a gate", maxOperations)
		}
	}
	a.order()
	switch {
	case len(a.Tools) == 0 && len(a.Skipped) > 0:
		return nil, errors.New("none of its operations can have a tool; the first is " + a.Skipped[0])
	case len(a.Tools) == 0:
		return nil, errors.New("it has no operations")
	}
	return a, nil
}

func (a *API) skip(what, why string) {
	a.Skipped = append(a.Skipped, fmt.Sprintf("%.200s: %s", what, why))
}

func (a *API) readPath(path string, written node) {
	item := written.resolve()
	if item.value == nil && written.value != nil {
		a.skip(path, "its $ref does not lead to a part of this file; bundle the description into one")
	}
	for i, method := range methods {
		op := item.get(strings.ToLower(method))
		if op.members() == nil {
			continue
		}
		r, err := routeOf(path, func(name string) bool { return spansSegments(name, item, op) })
		switch server := serverOf(op, serverOf(item, a.Server)); {
		case method == http.MethodTrace:
			a.skip(method+" "+path, "a gate never sends TRACE")
		case err != nil:
			a.skip(method+" "+path, err.Error())
		case server != a.Server && a.Server != "":
			a.skip(method+" "+path, "it is on another server, which needs a gate of its own")
		default:
			a.Server, r.shape.method = server, i
			a.Tools = append(a.Tools, Tool{
				Name: toolName(op.get("operationId").text(), method, path), Method: method, Path: r.pattern, Example: r.example,
				Summary:  summaryOf(op, method+" "+path, r.parameters),
				ReadOnly: method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions, shape: r.shape,
			})
		}
	}
}

// order puts each tool before any that would hide it, and gives each a name of its own.
func (a *API) order() {
	slices.SortStableFunc(a.Tools, func(x, y Tool) int { return x.shape.compare(y.shape) })
	var kept []Tool
	taken, next := map[string]bool{"unlisted": true}, map[string]int{}
	for i, t := range a.Tools {
		if i > 0 && t.shape.compare(a.Tools[i-1].shape) == 0 {
			a.skip(t.Method+" "+t.Path, "the tool "+kept[len(kept)-1].Name+" has the same requests")
			continue
		}
		for base := t.Name; taken[t.Name]; next[base]++ {
			t.Name = fmt.Sprint(base, "_", next[base]+2)
		}
		taken[t.Name] = true
		kept = append(kept, t)
	}
	a.Tools = kept
}

// serverOf returns the URL of the first of n's servers, with its variables' defaults.
func serverOf(n node, inherited string) string {
	servers := n.get("servers").items()
	if len(servers) == 0 {
		return inherited
	}
	address := template.ReplaceAllStringFunc(servers[0].get("url").text(), func(variable string) string {
		if value := servers[0].get("variables").get(strings.Trim(variable, "{}")).get("default").value; value != nil {
			return fmt.Sprint(value)
		}
		return variable
	})
	return strings.TrimSuffix(address, "/")
}

// Base returns the path of the server's URL.
func (a *API) Base() string {
	u, err := url.Parse(a.Server)
	if err != nil || !strings.HasPrefix(u.Path, "/") {
		return ""
	}
	return u.EscapedPath()
}

// readSecurity takes the first scheme that a header can satisfy, trying those that the whole API requires first.
func (a *API) readSecurity(doc node) {
	schemes := doc.get("components").get("securitySchemes")
	var names []string
	for _, requirement := range append(doc.get("security").items(), schemes) {
		names = append(names, slices.Sorted(maps.Keys(requirement.members()))...)
	}
	for _, name := range names {
		s := schemes.get(name).resolve()
		switch kind, scheme, header := s.get("type").text(), strings.ToLower(s.get("scheme").text()), s.get("name").text(); {
		case kind == "oauth2", kind == "openIdConnect", kind == "http" && scheme == "bearer":
			a.KeyHeader, a.KeyScheme = "Authorization", "Bearer"
			return
		case kind == "http" && scheme == "basic" && a.KeyHeader == "": // a later bearer token is easier to give
			a.KeyHeader, a.KeyScheme = "Authorization", "Basic"
		case kind == "apiKey" && s.get("in").text() == "header" && plainHeader.MatchString(header):
			a.KeyHeader, a.KeyScheme = http.CanonicalHeaderKey(header), ""
			return
		}
	}
}

var (
	plainHeader = regexp.MustCompile(`^[A-Za-z][\w-]*$`)
	notOfName   = regexp.MustCompile(`[^A-Za-z0-9._-]+`)
	notOfWord   = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

func gateName(title string) string {
	name := notOfWord.ReplaceAllString(strings.ToLower(title), "-")
	if name = strings.Trim(name[:min(len(name), 40)], "-"); name == "" {
		return "api"
	}
	return name
}

func toolName(id, method, path string) string {
	name := strings.Trim(notOfName.ReplaceAllString(id, "_"), "_")
	if name == "" {
		name = strings.Trim(notOfWord.ReplaceAllString(strings.ToLower(method)+path, "_"), "_")
	}
	return name[:min(len(name), 150)]
}
