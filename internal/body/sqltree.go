package body

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pg "github.com/sqlc-dev/oliphant/ast"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A sqlWalk goes through every node of a tree. A query is read-only only if each
// node is of a kind known to be harmless, so grammar that is new to us is not.
type sqlWalk struct {
	verbs, tables, functions map[string]bool
	why                      string // the first reason that it is not read-only

	with    map[string]int             // how many of the queries that WITH names here have each name
	scalars map[string]map[string]bool // see [sqlWalk.rangeFunction]
	columns [][]string                 // the column references that have a qualifier

	depth, budget int
}

func summarize(text string, tokens []*pg.ScanToken, tree *pg.ParseResult) (*SQL, error) {
	s := new(SQL)
	w := sqlWalk{
		verbs: map[string]bool{}, tables: map[string]bool{}, functions: map[string]bool{},
		with: map[string]int{}, scalars: map[string]map[string]bool{},
		budget: 100 + 50*len(tokens), // a tree may share nodes, and so be far larger than its text
	}
	if len(tree.Stmts) != 1 {
		w.refuse("it has %d statements", len(tree.Stmts))
	}
	for _, raw := range tree.Stmts {
		end := int32(len(text))
		if raw.StmtLen > 0 {
			end = raw.StmtLocation + raw.StmtLen
		}
		s.Statements = append(s.Statements, strings.TrimSpace(text[raw.StmtLocation:end]))
		for tokens[0].Start < raw.StmtLocation || tokens[0].Token == ';' {
			tokens = tokens[1:]
		}
		// The first word of a query or a write may be WITH or a parenthesis.
		switch raw.Stmt.Node.(type) {
		case *pg.Node_SelectStmt:
			w.verbs["select"] = true
		case *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt:
		default:
			verb := strings.ToLower(text[tokens[0].Start:tokens[0].End])
			w.verbs[verb] = true
			w.refuse("it is %s, and not a query", strings.ToUpper(verb))
		}
		w.visit(raw.Stmt)
	}
	if w.budget < 0 {
		return nil, ambiguous("SQL", "it is nested too deeply")
	}
	w.findCallsAsColumns()
	sorted := func(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }
	s.Verbs, s.Tables, s.Functions, s.NotReadOnly = sorted(w.verbs), sorted(w.tables), sorted(w.functions), w.why
	return s, nil
}

func (w *sqlWalk) refuse(format string, args ...any) {
	if w.why == "" {
		w.why = fmt.Sprintf(format, args...)
	}
}

func (w *sqlWalk) visit(node proto.Message) {
	if w.budget--; w.budget < 0 || w.depth > maxSQLDepth {
		w.budget = -1
		return
	}
	if _, wrapper := node.(*pg.Node); !wrapper {
		w.depth++
		defer func() { w.depth-- }()
		w.inspect(node)
	}
	if statement, ok := node.(interface{ GetWithClause() *pg.WithClause }); ok && statement.GetWithClause() != nil {
		defer w.enterWith(statement.GetWithClause())()
	}
	m := node.ProtoReflect()
	if choices := m.Descriptor().Oneofs(); m.Descriptor().Name() == "Node" {
		// Range would try each of its several hundred fields.
		if field := m.WhichOneof(choices.Get(0)); field != nil {
			w.visit(m.Get(field).Message().Interface())
		}
		return
	}
	// In the order of the fields, which Range does not keep.
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case field.Kind() != protoreflect.MessageKind, !m.Has(field), field.Name() == "with_clause":
		case field.IsList():
			for j, list := 0, m.Get(field).List(); j < list.Len(); j++ {
				w.visit(list.Get(j).Message().Interface())
			}
		default:
			w.visit(m.Get(field).Message().Interface())
		}
	}
}

// enterWith visits the queries of a WITH, and has their names hide tables until leave
// is called. Unless it is recursive, a query sees only the names before its own.
func (w *sqlWalk) enterWith(with *pg.WithClause) (leave func()) {
	name := func(n *pg.Node) string { return n.GetCommonTableExpr().GetCtename() }
	for _, query := range with.Ctes {
		if !with.Recursive {
			w.visit(query)
		}
		w.with[name(query)]++
	}
	if with.Recursive {
		for _, query := range with.Ctes {
			w.visit(query)
		}
	}
	return func() {
		for _, query := range with.Ctes {
			w.with[name(query)]--
		}
	}
}

// inspect looks at one node, and not at those below it.
func (w *sqlWalk) inspect(node proto.Message) {
	switch n := node.(type) {
	case *pg.InsertStmt:
		w.write("insert", n.Relation)
		if n.GetOnConflictClause().GetAction() == pg.OnConflictAction_ONCONFLICT_UPDATE {
			w.write("update", n.Relation)
		}
	case *pg.UpdateStmt:
		w.write("update", n.Relation)
	case *pg.DeleteStmt:
		w.write("delete", n.Relation)
	case *pg.MergeStmt:
		w.write("merge", n.Relation)
	case *pg.MergeWhenClause:
		if n.CommandType != pg.CmdType_CMD_NOTHING {
			w.verbs[strings.ToLower(strings.TrimPrefix(n.CommandType.String(), "CMD_"))] = true
		}
	case *pg.IntoClause:
		w.write("create", n.Rel)
	case *pg.LockingClause:
		w.refuse("it locks rows")
	case *pg.DropStmt:
		w.dropped(n)
	case *pg.RangeVar:
		if n.Schemaname != "" || w.with[n.Relname] == 0 {
			w.tables[tableName(n)] = true
		}
	case *pg.FuncCall:
		w.call(nameOf(n.Funcname))
	case *pg.A_Expr:
		if !strings.Contains(n.Kind.String(), "BETWEEN") {
			w.operator(n.Name)
		}
	case *pg.SubLink:
		w.operator(n.OperName)
	case *pg.SortBy:
		w.operator(n.UseOp)
	case *pg.TypeName:
		if name := nameOf(n.Names); !safeTypes[name] {
			w.refuse("a cast to %.70s may run a function", name)
		}
	case *pg.RangeTableSample:
		if name := nameOf(n.Method); name != "system" && name != "bernoulli" {
			w.call(name)
		}
	case *pg.RangeFunction:
		w.rangeFunction(n)
	case *pg.ColumnRef:
		if len(n.Fields) > 1 {
			w.columns = append(w.columns, wordsOf(n.Fields[len(n.Fields)-2:]))
		}
	case *pg.A_Indirection:
		for _, name := range wordsOf(n.Indirection) {
			if name != "" { // (x).f is f(x) if x has no such field
				w.call(name)
			}
		}
	default:
		if kind := string(node.ProtoReflect().Descriptor().Name()); !harmlessNodes[kind] {
			w.refuse("it has syntax that is not known to be harmless (%s)", kind)
		}
	}
}

// write takes the statement's target, which WITH can't hide.
func (w *sqlWalk) write(verb string, target *pg.RangeVar) {
	w.verbs[verb], w.tables[tableName(target)] = true, true
	w.refuse("it writes to %.130s", tableName(target))
}

// dropped finds the tables of a DROP, which the tree has as plain names.
func (w *sqlWalk) dropped(n *pg.DropStmt) {
	for _, object := range n.Objects {
		words := wordsOf(object.GetList().GetItems())
		switch n.RemoveType {
		case pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_VIEW, pg.ObjectType_OBJECT_MATVIEW,
			pg.ObjectType_OBJECT_FOREIGN_TABLE, pg.ObjectType_OBJECT_SEQUENCE, pg.ObjectType_OBJECT_INDEX:
			w.tables[joinName(words...)] = true
		case pg.ObjectType_OBJECT_TRIGGER, pg.ObjectType_OBJECT_RULE, pg.ObjectType_OBJECT_POLICY:
			w.tables[joinName(words[:len(words)-1]...)] = true
		}
	}
}

func (w *sqlWalk) call(name string) {
	w.functions[name] = true
	if !safeFunctions[name] {
		w.refuse("it may call %.130s, which is not on the list of safe functions", name)
	}
}

func (w *sqlWalk) operator(words []*pg.Node) {
	if name := nameOf(words); name != "" && !safeOperators[name] {
		w.refuse("the operator %.130s is not one of PostgreSQL's own", name)
	}
}

// rangeFunction notes the columns that a function in FROM is known to have. If it
// returns a scalar, any other g.f is the call f(g), as in g.pg_terminate_backend.
func (w *sqlWalk) rangeFunction(n *pg.RangeFunction) {
	called := wordsOf(n.Functions[0].GetList().GetItems()[0].GetFuncCall().GetFuncname())
	alias := n.GetAlias().GetAliasname()
	if alias == "" && len(called) == 0 {
		w.refuse("an expression in FROM has no alias")
		return
	} else if alias == "" {
		alias = called[len(called)-1]
	}
	// No function of PostgreSQL's has one of these names, which its own set-returning functions give their columns.
	known := map[string]bool{"key": true, "value": true, "ordinality": true}
	for _, column := range wordsOf(n.GetAlias().GetColnames()) {
		known[column] = true
	}
	for _, column := range n.Coldeflist {
		known[column.GetColumnDef().GetColname()] = true
	}
	if other := w.scalars[alias]; other != nil {
		maps.DeleteFunc(known, func(column string, _ bool) bool { return !other[column] })
	}
	w.scalars[alias] = known
}

func (w *sqlWalk) findCallsAsColumns() {
	for _, words := range w.columns {
		if known, name := w.scalars[words[0]], words[1]; known != nil && name != "" && !known[name] {
			w.call(name)
		}
	}
}

// wordsOf returns the parts of a name. One that is not a word, such as *, is empty.
func wordsOf(nodes []*pg.Node) []string {
	words := make([]string, len(nodes))
	for i, n := range nodes {
		words[i] = n.GetString_().GetSval()
	}
	return words
}

// nameOf drops pg_catalog, in which the server looks first for a name that has no schema.
func nameOf(nodes []*pg.Node) string {
	words := wordsOf(nodes)
	if len(words) == 2 && words[0] == "pg_catalog" {
		words = words[1:]
	}
	return joinName(words...)
}

func tableName(n *pg.RangeVar) string { return joinName(n.Schemaname, n.Relname) }

// joinName returns the last two words, since a third can only name the current
// database. It quotes a word that would otherwise pass for two.
func joinName(words ...string) (name string) {
	for _, word := range words[max(len(words)-2, 0):] {
		if strings.ContainsAny(word, `."`) {
			word = `"` + strings.ReplaceAll(word, `"`, `""`) + `"`
		}
		if name != "" {
			word = name + "." + word
		}
		name = word
	}
	return name
}
