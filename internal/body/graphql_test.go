package body_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/body"
)

// bothWays returns a request as a POST and as a GET.
func bothWays(document, name, variables string) []body.Request {
	members, query := map[string]any{"query": document, "operationName": nil, "variables": nil}, url.Values{"query": {document}}
	if name != "" {
		members["operationName"], query["operationName"] = name, []string{name}
	}
	if variables != "" {
		members["variables"], query["variables"] = json.RawMessage(variables), []string{variables}
	}
	content, _ := json.Marshal(members)
	return []body.Request{posted("application/json", string(content)), {Method: "GET", RawQuery: query.Encode()}}
}

func outline(g *body.GraphQLRequest) string {
	out := g.Operation
	for _, f := range g.Fields {
		out += " " + f.Name + string(f.Args.Raw)
	}
	if g.Doubt != nil {
		out += " ?"
	}
	return out
}

var graphQLCases = []struct{ document, name, variables, want string }{
	{`{ search(text: "mutation testing") { id } } # mutation { x }`, "", "", `query search{"text":"mutation testing"}`},
	{"\uFEFF# query\r\n,mutation{viewer: drop}", "", "", `mutation drop{}`},
	{`subscription { events }`, "", "", `subscription events{}`},
	{`query A { a } mutation B { b }`, "B", "", `mutation b{}`},
	{`query A { a } mutation B { b }`, "A", "", `query a{}`},
	{`mutation { ...F ... on Mutation { b ... { c } } ...F } fragment F on Mutation { a { ...G } ...F } fragment G on T { deep }`, "", "", `mutation a{} b{} c{}`},
	{`mutation { x: pay(n: 1) y: pay(n: 1) x: pay(n: 1) }`, "", "", `mutation pay{"n":1} pay{"n":1}`},
	{`mutation($a: Int, $b: Int = 7, $c: Int, $d: Int = 7) { f(a: $a, b: $b, c: $c, d: $d, in: {l: [$a, $c], c: $c}) }`, "", `{"a":9007199254740993,"d":null,"unused":1}`,
		`mutation f{"a":9007199254740993,"b":7,"d":null,"in":{"l":[9007199254740993,null]}}`},
	{"{ f(e: RED, s: \"\\u00e9\\\"\", b: \"\"\"\n  x\n\"\"\", n: -1.5e3, t: true, z: null, l: [], o: {}) }", "", "",
		`query f{"e":"RED","s":"é\"","b":"x","n":-1.5e3,"t":true,"z":null,"l":[],"o":{}}`},
	{`query($v: Boolean!) { a @skip(if: $v) { b @include(if: $v) } }`, "", `{"v":true}`, `query a{}`},
	{`mutation { a { b @skip(if: true) } }`, "", "", `mutation a{}`},
	{`mutation { a @skip(if: true) b }`, "", "", `mutation a{} b{} ?`},
	{`query @live { a }`, "", "", `query a{} ?`},
	{`{ a { ...F } } fragment F on T { b @export(as: "x") }`, "", "", `query a{} ?`},

	{`query A { a } mutation B { b }`, "", "", ""},
	{`query A { a } mutation A { b }`, "A", "", ""},
	{`query A { a } mutation { b }`, "A", "", ""},
	{`query A { a }`, "B", "", ""},
	{`mutation { ...F } fragment F on M { a } fragment F on M { b }`, "", "", ""},
	{`mutation { ...F }`, "", "", ""},
	{`mutation { ...F } fragment F on M { ...F }`, "", "", ""},
	{`mutation { ...F } fragment F($n: Int = 9) on M { a(n: $n) }`, "", "", ""},
	{`mutation { x: a x: b }`, "", "", ""},
	{`mutation { a(n: 1) a(n: 9) }`, "", "", ""},
	{`mutation { a(n: 1, n: 9) }`, "", "", ""},
	{`mutation { a(in: {n: 1, n: 9}) }`, "", "", ""},
	{`mutation($n: Int = 1, $n: Int = 9) { a(n: $n) }`, "", "", ""},
	{`mutation { a(n: $n) }`, "", `{"n":9}`, ""},
	{`mutation($n: Int = 1) { a(n: $n) }`, "", `{"N":9}`, ""},
	{`mutation($n: Int) { a(n: $n) }`, "", `{"n":1,"n":9}`, ""},
	{`{ a }`, "", `"{}"`, ""},
	{`{ a(s: "\ud800") }`, "", "", ""},
	{"# \rmutation { b } #\n", "", "", ""},
	{"# \u2028mutation B { b }\nquery A { a }", "", "", ""},
	{`{ a } type T { b: Int }`, "", "", ""},
	{`{ a `, "", "", ""},
	{`fragment F on T { a }`, "", "", ""},
	{``, "", "", ""},
}

func TestGraphQLOverGETAndPOST(t *testing.T) {
	for _, c := range graphQLCases {
		for _, r := range bothWays(c.document, c.name, c.variables) {
			switch g, err := body.DecodeGraphQL(r); {
			case err != nil && (c.want != "" || !errors.Is(err, body.ErrAmbiguous)):
				t.Errorf("%s %s: %v", r.Method, c.document, err)
			case err == nil && outline(g) != c.want:
				t.Errorf("%s %s: got %s, want %q", r.Method, c.document, outline(g), c.want)
			}
		}
	}
}

func TestGraphQLEnvelopes(t *testing.T) {
	const asJSON, query = "application/json", `{"query":"{a}"}`
	for _, r := range []body.Request{
		posted("application/graphql", "{a}"),
		posted(asJSON, `{"query":"{a}","extensions":{"clientLibrary":{"name":"@apollo/client"}}}`),
		{Method: "GET", RawQuery: "query=%7Ba%7D&variables=&operationName="},
	} {
		if g, err := body.DecodeGraphQL(r); err != nil || outline(g) != "query a{}" {
			t.Errorf("%+v: %v", r, err)
		}
	}
	for name, r := range map[string]body.Request{
		"a batch":             posted(asJSON, "["+query+"]"),
		"a persisted query":   posted(asJSON, `{"query":"{a}","extensions":{"persistedQuery":{"sha256Hash":"00"}}}`),
		"a document's ID":     posted(asJSON, `{"query":"{a}","documentId":"7"}`),
		"a key in two cases":  posted(asJSON, `{"query":"{a}","Query":"mutation{b}"}`),
		"a key twice":         posted(asJSON, `{"query":"mutation{b}","query":"{a}"}`),
		"a lone surrogate":    posted(asJSON, `{"query":"{a} #\ud800"}`),
		"a form":              posted(urlencoded, "query={a}"),
		"another charset":     posted("application/graphql; charset=utf-16", "{a}"),
		"a POST with a query": {Method: "POST", ContentType: asJSON, Content: []byte(query), RawQuery: "query=mutation{b}"},
		"a GET with a body":   {Method: "GET", ContentType: asJSON, Content: []byte(`{"query":"mutation{b}"}`), RawQuery: "query={a}"},
		"a PUT":               {Method: "PUT", ContentType: asJSON, Content: []byte(query)},
		"a parameter twice":   {Method: "GET", RawQuery: "query=mutation{b}&query={a}"},
		"a semicolon":         {Method: "GET", RawQuery: "query={a}%23;query=mutation{b}"},
	} {
		if _, err := body.DecodeGraphQL(r); !errors.Is(err, body.ErrAmbiguous) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestGraphQLIsBounded(t *testing.T) {
	var doubling strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&doubling, "fragment F%d on T { ...F%d ...F%[2]d x { ...F%[2]d } } ", i, i+1)
	}
	if g, err := body.DecodeGraphQL(bothWays("{ ...F0 } fragment F2000 on T { a } "+doubling.String(), "", "")[0]); err != nil || len(g.Fields) != 2 {
		t.Errorf("fragments that double at each step: %v", err)
	}
	large := `"` + strings.Repeat("x", 200_000) + `"`
	for want, r := range map[string][]body.Request{
		"nesting depth":   bothWays(strings.Repeat("{a", 20_000), "", ""),
		"token limit":     bothWays("{"+strings.Repeat("a ", 60_000)+"}", "", ""),
		"is over":         bothWays("{a}"+strings.Repeat(" ", 1<<20), "", ""),
		"nested too":      bothWays("{a}", "", `{"v":`+strings.Repeat("[", 300)+strings.Repeat("]", 300)+"}"),
		"too large once":  bothWays("query($v: T) {a(l: ["+strings.Repeat("$v ", 20_000)+"])}", "", `{"v":`+large+`}`),
		"variables are f": bothWays("query($v: T = "+large+") {a(l: ["+strings.Repeat("$v ", 20_000)+"])}", "", ""),
	} {
		if _, err := body.DecodeGraphQL(r[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzGraphQL(f *testing.F) {
	for _, c := range graphQLCases {
		f.Add(c.document, c.name, c.variables)
	}
	f.Fuzz(func(t *testing.T, document, name, variables string) {
		var outlines []string
		for _, r := range bothWays(document, name, variables) {
			g, err := body.DecodeGraphQL(r)
			if err != nil {
				continue
			}
			for _, field := range g.Fields {
				if err := body.CheckJSON(field.Args.Raw, body.MaxDepth); err != nil {
					t.Fatalf("%s: %v", field.Args.Raw, err)
				}
			}
			outlines = append(outlines, fmt.Sprint(g.Operation, len(g.Fields), g.Doubt))
		}
		if len(outlines) == 2 && outlines[0] != outlines[1] {
			t.Fatalf("POST and GET differ: %q", outlines)
		}
	})
}
