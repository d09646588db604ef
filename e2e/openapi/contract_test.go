package openapi_test

import (
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// contract uses a console by the description that it serves, and fails the
// test on any exchange that the description does not allow.
type contract struct {
	t          *testing.T
	url        string
	client     *http.Client
	doc        gjson.Result
	operations map[string]gjson.Result // by "METHOD /path"
	mux        *http.ServeMux          // finds a request's operation
	succeeded  map[string]bool
}

func newContract(t *testing.T, g *testkit.Gate) *contract {
	c := &contract{
		t: t, url: g.ConsoleURL, client: testkit.NewClient(t),
		operations: map[string]gjson.Result{}, mux: http.NewServeMux(), succeeded: map[string]bool{},
	}
	text := testkit.Do(c.client, c.request("", "GET /openapi.json", "")).Body
	if !gjson.Valid(text) {
		t.Fatalf("the description is not JSON: %.200s", text)
	}
	c.doc = gjson.Parse(strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/"))
	for path, item := range c.doc.Get("paths").Map() {
		for method, operation := range item.Map() {
			pattern := strings.ToUpper(method) + " " + path
			c.operations[pattern] = operation
			c.mux.Handle(pattern, http.NotFoundHandler())
		}
	}
	return c
}

// request puts the API's prefix before the route's path, unless the description has it without.
func (c *contract) request(who, route, body string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	if !c.operations[route].Exists() {
		path = api.Prefix + path
	}
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	if who != "" {
		r.Header.Set("Authorization", "Bearer "+testkit.Token(who))
	}
	return r
}

// do makes a request that must get this status, and returns the answer's body.
func (c *contract) do(who, route, body string, status int) string {
	c.t.Helper()
	r := c.request(who, route, body)
	_, pattern := c.mux.Handler(r)
	operation, reply := c.operations[pattern], testkit.Do(c.client, r)
	if reply.Err != nil || reply.Code != status {
		c.t.Fatalf("%s as %q: status %d, want %d: %v %.500s", route, who, reply.Code, status, reply.Err, reply.Body)
	}
	if status == http.StatusOK {
		c.succeeded[pattern] = true
		c.checkRequest(route, operation, r, body)
	}

	// "default" is not consulted: a status that a test can bring about is listed.
	response := operation.Get("responses." + strconv.Itoa(status))
	if name, shared := strings.CutPrefix(response.Get("$ref").Str, "#/components/responses/"); shared {
		response = c.doc.Get("components.responses." + name)
	}
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	content, ok := response.Get("content").Map()[mediaType]
	if !ok {
		c.t.Fatalf("%s: an answer of status %d in %q is not described", route, status, mediaType)
	}
	if strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") {
		c.validate("the answer to "+route, content.Get("schema"), reply.Body)
	}
	return reply.Body
}

func (c *contract) checkRequest(route string, operation gjson.Result, r *http.Request, body string) {
	c.t.Helper()
	if body != "" {
		c.validate("the body of "+route, operation.Get("requestBody.content.application/json.schema"), body)
	} else if operation.Get("requestBody.required").Bool() {
		c.t.Errorf("%s worked without the body that it is said to need", route)
	}
	for name := range r.URL.Query() {
		if !operation.Get(`parameters.#(name=="` + name + `")`).Exists() {
			c.t.Errorf("%s: the parameter %s is not described", route, name)
		}
	}
}

// validate is stricter than the description, which leaves room for the members of later releases.
func (c *contract) validate(what string, schema gjson.Result, text string) {
	c.t.Helper()
	var root jsonschema.Schema
	if err := json.Unmarshal([]byte(`{"allOf":[`+schema.Raw+`],"$defs":`+c.doc.Get("components.schemas").Raw+`}`), &root); err != nil || !schema.Exists() {
		c.t.Fatalf("%s has no usable schema: %v", what, err)
	}
	for _, s := range root.Defs {
		if s.Properties != nil {
			s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
		}
	}
	resolved, err := root.Resolve(nil)
	if err == nil {
		err = resolved.Validate(gjson.Parse(text).Value())
	}
	if err != nil || !gjson.Valid(text) {
		c.t.Errorf("%s does not fit the description: %v\n%s", what, err, text)
	}
}
