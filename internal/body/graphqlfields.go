package body

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/ast"
)

// A collector finds the top-level fields of one operation, as CollectFields does in
// the specification. It takes every type condition and every directive to hold.
type collector struct {
	*GraphQLRequest
	fragments map[string]*ast.FragmentDefinition
	declared  map[string]*ast.VariableDefinition
	given     map[string][]byte // the variables, in JSON
	byAlias   map[string]int    // indexes Fields

	// room is how many more bytes of arguments may be written. Without a limit,
	// a large variable that is used many times would fill the memory.
	room int
}

func (g *GraphQLRequest) collect(doc *ast.QueryDocument, op *ast.OperationDefinition) (err error) {
	c := collector{GraphQLRequest: g, given: map[string][]byte{}, byAlias: map[string]int{}}
	c.room = 2*(len(g.Document)+len(g.Variables.Raw)) + 1<<20
	if c.fragments, err = uniqueNames("fragment", doc.Fragments, func(f *ast.FragmentDefinition) string { return f.Name }); err != nil {
		return err
	}
	if c.declared, err = uniqueNames("variable", op.VariableDefinitions, func(v *ast.VariableDefinition) string { return v.Variable }); err != nil {
		return err
	}
	if err := c.readVariables(); err != nil {
		return err
	}
	g.noteDirectives(op.Directives, true)
	for _, v := range op.VariableDefinitions {
		g.noteDirectives(v.Directives, false)
	}
	return c.walk(op.SelectionSet)
}

func (c *collector) readVariables() error {
	if c.Variables.Kind == "" {
		return nil
	}
	folded := map[string]bool{}
	for name := range c.declared {
		folded[FoldCase(name)] = true
	}
	for n := range c.Variables.Members() {
		switch name := n.Key.ValidText(); {
		case c.declared[name] != nil:
			c.given[name] = n.Raw
		case folded[FoldCase(name)]:
			return badGraphQL("the variable %.60q differs only in case from one that is declared", name)
		}
	}
	return nil
}

// A pending selection set is one that walk has yet to finish.
type pending struct {
	selections ast.SelectionSet
	top        bool
}

// walk visits each fragment at most once at the top level and once below it.
// It keeps its own stack, since a chain of fragments can be as long as the document.
func (c *collector) walk(root ast.SelectionSet) error {
	type visit struct {
		fragment string
		top      bool
	}
	visited := map[visit]bool{}
	for stack := []pending{{root, true}}; len(stack) > 0; {
		set := &stack[len(stack)-1]
		if len(set.selections) == 0 {
			stack = stack[:len(stack)-1]
			continue
		}
		selection, top := set.selections[0], set.top
		set.selections = set.selections[1:]
		switch s := selection.(type) {
		case *ast.Field:
			c.noteDirectives(s.Directives, top)
			stack = append(stack, pending{s.SelectionSet, false})
			if top {
				if err := c.addField(s); err != nil {
					return err
				}
			}
		case *ast.InlineFragment:
			c.noteDirectives(s.Directives, top)
			stack = append(stack, pending{s.SelectionSet, top})
		case *ast.FragmentSpread:
			fragment := c.fragments[s.Name]
			if fragment == nil || len(fragment.VariableDefinition) > 0 {
				return badGraphQL("the fragment %.60q is missing, or has variables of its own", s.Name)
			}
			c.noteDirectives(s.Directives, top)
			if !visited[visit{s.Name, top}] {
				visited[visit{s.Name, top}] = true
				c.noteDirectives(fragment.Directives, top)
				stack = append(stack, pending{fragment.SelectionSet, top})
			}
		}
	}
	if len(c.Fields) == 0 {
		return badGraphQL("its operation selects no field")
	}
	return nil
}

func (c *collector) addField(f *ast.Field) error {
	members := make(ast.ChildValueList, len(f.Arguments))
	for i, argument := range f.Arguments {
		members[i] = &ast.ChildValue{Name: argument.Name, Value: argument.Value}
	}
	args, err := c.appendObject(nil, members)
	if err != nil {
		return err
	}
	// Selections with one alias are one field, which runs once.
	if i, merged := c.byAlias[f.Alias]; merged {
		if first := c.Fields[i]; first.Name != f.Name || !bytes.Equal(first.Args.Raw, args) {
			return badGraphQL("%.60q stands for two different fields", f.Alias)
		}
		return nil
	}
	c.byAlias[f.Alias] = len(c.Fields)
	c.Fields = append(c.Fields, GraphQLField{Name: f.Name, Alias: f.Alias, Args: CheckedRoot(args)})
	return nil
}

func (c *collector) appendObject(out []byte, members ast.ChildValueList) (_ []byte, err error) {
	if _, err := uniqueNames("argument", members, func(m *ast.ChildValue) string { return m.Name }); err != nil {
		return nil, err
	}
	out = append(out, '{')
	for _, m := range members {
		if c.isAbsent(m.Value) {
			continue
		}
		// A name has nothing that JSON would escape.
		if out, err = c.appendValue(append(out, `"`+m.Name+`":`...), m.Value); err != nil {
			return nil, err
		}
		out = append(out, ',')
	}
	return append(bytes.TrimSuffix(out, []byte{','}), '}'), nil
}

// isAbsent is true of a variable that has neither a value nor a default.
func (c *collector) isAbsent(v *ast.Value) bool {
	return v.Kind == ast.Variable && c.declared[v.Raw] != nil && c.given[v.Raw] == nil && c.declared[v.Raw].DefaultValue == nil
}

// appendValue writes a value as JSON.
func (c *collector) appendValue(out []byte, v *ast.Value) (_ []byte, err error) {
	if c.room -= 1 + len(v.Raw); c.room < 0 {
		return nil, errRepeatedVariables
	}
	switch v.Kind {
	case ast.Variable:
		return c.appendVariable(out, v)
	case ast.ObjectValue:
		for _, member := range v.Children {
			c.room -= len(member.Name)
		}
		return c.appendObject(out, v.Children)
	case ast.ListValue:
		out = append(out, '[')
		for _, item := range v.Children {
			if out, err = c.appendValue(out, item.Value); err != nil {
				return nil, err
			}
			out = append(out, ',')
		}
		return append(bytes.TrimSuffix(out, []byte{','}), ']'), nil
	case ast.StringValue, ast.BlockValue, ast.EnumValue:
		if v.Kind == ast.StringValue && strings.Contains(v.Raw, "\uFFFD") { // as the parser reads a lone surrogate
			return nil, badGraphQL("a string in it is not valid text")
		}
		return jsontext.AppendQuote(out, v.Raw)
	}
	return append(out, v.Raw...), nil // numbers, true, false and null are spelled as in JSON
}

var errRepeatedVariables = badGraphQL("its arguments are too large once its variables are filled in")

func (c *collector) appendVariable(out []byte, v *ast.Value) ([]byte, error) {
	switch given := c.given[v.Raw]; {
	case c.declared[v.Raw] == nil:
		return nil, badGraphQL("the variable $%.60s is not declared", v.Raw)
	case c.isAbsent(v):
		return append(out, "null"...), nil // in a list
	case given == nil:
		return c.appendValue(out, c.declared[v.Raw].DefaultValue)
	case len(given) > c.room:
		return nil, errRepeatedVariables
	default:
		c.room -= len(given)
		return append(out, given...), nil
	}
}
