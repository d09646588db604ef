package body

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// Limits on a GraphQL document. The parser has its own on depth, of 1,000.
const (
	maxGraphQLBytes  = 1 << 20
	maxGraphQLTokens = 50_000
)

// GraphQLRequest is the one operation that a request would run.
type GraphQLRequest struct {
	Operation string // query, mutation or subscription
	Name      string // empty if the operation has none
	Fields    []GraphQLField

	Document  string // all of it, as it was sent
	Variables Value  // a JSON object; has no Kind if there are none

	// Doubt is set if the operation may do more, or less, than its fields say.
	Doubt error
}

// GraphQLField is a top-level field. One that runs under several aliases is there once for each.
type GraphQLField struct {
	Name  string
	Alias string // its key in the response, which is Name if it has no alias
	Args  Value  // a JSON object, with variables and their defaults filled in; an enum is a string
}

// DecodeGraphQL reads a GET with its parameters in the query, or a POST of JSON or
// application/graphql. It has no schema, so it does not know the arguments' own defaults.
func DecodeGraphQL(r Request) (*GraphQLRequest, error) {
	g := new(GraphQLRequest)
	if err := g.readParameters(r); err != nil {
		return nil, err
	}
	switch {
	case strings.TrimSpace(g.Document) == "":
		return nil, badGraphQL("it has no query")
	case len(g.Document) > maxGraphQLBytes:
		return nil, badGraphQL("its document is over %d bytes: put large values in variables", maxGraphQLBytes)
	case !utf8.ValidString(g.Document) || oddLineEnd.MatchString(g.Document):
		return nil, badGraphQL("its document is not valid text, or has a character at which only some servers end a comment")
	}
	doc, err := parser.ParseQueryWithTokenLimit(&ast.Source{Name: "query", Input: g.Document}, maxGraphQLTokens)
	if err != nil {
		return nil, badGraphQL("it can't be parsed: %.200s", err)
	}
	op, err := chooseOperation(doc, g.Name)
	if err != nil {
		return nil, err
	}
	g.Operation, g.Name = string(op.Operation), op.Name
	if err := g.collect(doc, op); err != nil {
		return nil, err
	}
	return g, nil
}

var oddLineEnd = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x{85}\x{2028}\x{2029}]|\r[^\n]`)

func badGraphQL(format string, args ...any) error {
	return ambiguous("GraphQL request", format, args...)
}

func (g *GraphQLRequest) readParameters(r Request) error {
	inQuery := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case inQuery && len(r.Content) == 0:
		return g.readQuery(r.RawQuery)
	case r.Method != http.MethodPost, r.RawQuery != "":
		return badGraphQL("send it as a GET with no body, or as a POST with no query in its URL")
	case strings.EqualFold(r.ContentType, "application/graphql"):
		g.Document = view(r.Content)
		return nil
	case FormatOf(r.ContentType) != JSON:
		return badGraphQL("its Content-Type must be application/json or application/graphql, in UTF-8")
	}
	root, err := checkedJSON(r.Content)
	if err != nil {
		return err
	}
	if root.Kind != Object {
		return badGraphQL("it is not one JSON object: send each operation of a batch by itself")
	}
	for n := range root.Members() {
		if err := g.setParameter(n.Key.Text(), n.Value); err != nil {
			return err
		}
	}
	return nil
}

func (g *GraphQLRequest) readQuery(raw string) error {
	root, err := Query(raw).Root()
	if err != nil {
		return err
	}
	var seen []string
	for n := range root.Members() {
		name, value := n.Key.Text(), n.Value
		if slices.Contains(seen, name) {
			return badGraphQL("it has the parameter %s twice", name)
		}
		if seen = append(seen, name); name == "variables" || name == "extensions" {
			if value, err = checkedJSON([]byte(cmp.Or(value.Text(), "null"))); err != nil {
				return err
			}
		}
		if err := g.setParameter(name, value); err != nil {
			return err
		}
	}
	return nil
}

func checkedJSON(data []byte) (Value, error) {
	if err := CheckJSON(TrimBOM(data), DefaultDepth); err != nil {
		return Value{}, badGraphQL("%s", err)
	}
	return CheckedRoot(data), nil
}

// setParameter refuses all that it does not know, since servers have many names
// for the ID of a stored document, which they run in place of the one that is sent.
func (g *GraphQLRequest) setParameter(name string, value Value) error {
	isNull := value.Kind == Literal && string(value.Raw) == "null"
	switch {
	case isNull && slices.Contains([]string{"operationName", "variables", "extensions"}, name):
	case name == "query" && value.Kind == String:
		g.Document = value.Text()
	case name == "operationName" && value.Kind == String:
		g.Name = value.Text()
	case name == "variables" && value.Kind == Object:
		g.Variables = value
	case name == "extensions" && value.Kind == Object:
		for n := range value.Members() {
			if key := n.Key.Text(); key != "clientLibrary" { // Apollo Client names itself so
				return badGraphQL("the extension %.60q may change what runs, as a persisted query does: send only the document", key)
			}
		}
	default:
		return badGraphQL("its parameter %.60q is unknown or has the wrong type: send only query, operationName and variables", name)
	}
	return nil
}

func chooseOperation(doc *ast.QueryDocument, name string) (*ast.OperationDefinition, error) {
	byName, err := uniqueNames("operation", doc.Operations, func(op *ast.OperationDefinition) string { return op.Name })
	switch {
	case err != nil:
		return nil, err
	case len(doc.Operations) == 1 && name == "":
		return doc.Operations[0], nil
	case name == "" || byName[""] != nil || byName[name] == nil:
		return nil, badGraphQL("operationName must name one of its operations, each of which must then have a name")
	}
	return byName[name], nil
}

// uniqueNames returns items by name. A valid document repeats none, but not every server validates.
func uniqueNames[T any](what string, items []T, nameOf func(T) string) (map[string]T, error) {
	byName := make(map[string]T, len(items))
	for _, item := range items {
		name := nameOf(item)
		if _, repeated := byName[name]; repeated {
			return nil, badGraphQL("it has the %s %.60q twice", what, name)
		}
		byName[name] = item
	}
	return byName, nil
}

// noteDirectives sets Doubt unless the directives are those of the specification,
// and leave the top-level fields of a mutation as they are.
func (g *GraphQLRequest) noteDirectives(directives ast.DirectiveList, top bool) {
	for _, d := range directives {
		switch {
		case g.Doubt != nil:
		case !slices.Contains([]string{"skip", "include", "defer", "stream"}, d.Name):
			g.Doubt = fmt.Errorf("only the server knows what the directive @%.60s does", d.Name)
		case top && g.Operation == string(ast.Mutation):
			g.Doubt = fmt.Errorf("the directive @%s decides which fields of the mutation run", d.Name)
		}
	}
}
