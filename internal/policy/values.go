package policy

import (
	"errors"
	"fmt"
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/countersign-proxy/countersign/internal/body"
)

var errNotNative = errors.New("arguments can't be converted")

func (v *variables) value(source body.Value) ref.Val {
	switch source.Kind {
	case body.Object:
		return &object{vars: v, source: source}
	case body.Array:
		return &array{vars: v, source: source}
	case body.String:
		return types.String(source.ValidText())
	case body.Number:
		return parseNumber(source.ValidText())
	}
	if string(source.Raw) == "null" {
		return null{}
	}
	return types.Bool(string(source.Raw) == "true")
}

// unpack visits the members of an array or object, within the read limit.
func (v *variables) unpack(source body.Value, visit func(body.Node)) {
	if !v.spend(len(source.Raw) / 512) {
		return
	}
	for member := range source.Members() {
		visit(member)
		if !v.spend(1) {
			return
		}
	}
}

// null is a null in the arguments. It differs from CEL's own so that
// `args.force == true` can fail on it, while `args.force == null` works.
type null struct{ types.Null }

// object is a JSON object, the query or a record, as a CEL map.
type object struct {
	vars    *variables
	source  body.Value
	isQuery bool

	// If set, resolve returns the key that a condition means by a name, or why it can't be read.
	resolve func(name string) (string, error)

	keys    []string           // in order
	members map[string]*member // by case-folded key; nil until unpacked
}

type member struct {
	key       string
	source    body.Value
	value     ref.Val // nil until it is read
	duplicate bool    // another member has the same case-folded key
}

// record returns an empty object, for values that are not spans of the request.
func (v *variables) record() *object { return &object{vars: v, members: map[string]*member{}} }

func (o *object) set(key string, value ref.Val) *object {
	o.add(&member{key: key, value: value})
	return o
}

// refuse adds a member that ends the judgement if a condition reads it.
func (o *object) refuse(key string, why error) { o.set(key, refusal{why: why}) }

type refusal struct {
	ref.Val
	why error
}

func (o *object) add(m *member) {
	o.keys = append(o.keys, m.key)
	if folded := body.FoldCase(m.key); o.members[folded] == nil {
		o.members[folded] = m
	} else {
		o.members[folded].duplicate = true
	}
}

func (o *object) unpack() {
	if o.members != nil {
		return
	}
	o.members = map[string]*member{}
	o.vars.unpack(o.source, func(n body.Node) { o.add(&member{key: n.Key.ValidText(), source: n.Value}) })
}

// Find fails if a parser that ignores case would find something else. So
// has(args.force) is an error for {"Force":true}, and not false.
func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return types.NewErr("a key must be a string, not %s", kindOf(key)), false
	}
	o.unpack()
	if !o.vars.spend(len(name) / 512) {
		return types.WrapErr(errReadLimit), false
	}
	if o.resolve != nil {
		resolved, err := o.resolve(string(name))
		if err != nil {
			return o.vars.fail(err), false
		}
		name = types.String(resolved)
	}
	m := o.members[body.FoldCase(string(name))]
	switch {
	case m == nil:
		return nil, false
	case m.duplicate:
		return o.failDuplicate(m), false
	case m.key != string(name):
		return o.vars.fail(fmt.Errorf("it reads %.60q, and the request has %.60q, which differs only in case", string(name), m.key)), false
	}
	if m.value == nil {
		m.value = o.vars.value(m.source)
	}
	if r, refused := m.value.(refusal); refused {
		return o.vars.fail(r.why), false
	}
	return m.value, true
}

func (o *object) failDuplicate(m *member) ref.Val {
	if o.source.Kind == "" {
		return o.vars.fail(fmt.Errorf("%w request: the field %.60q appears more than once", body.ErrAmbiguous, m.key))
	}
	if o.isQuery {
		return o.vars.fail(fmt.Errorf("%w query: the parameter %.60q appears more than once", body.ErrAmbiguous, m.key))
	}
	return o.vars.fail(fmt.Errorf("%w JSON: the key %.60q differs only in case from another in the same object", body.ErrAmbiguous, m.key))
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, _ := o.Find(key); value != nil {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Contains(key ref.Val) ref.Val {
	value, found := o.Find(key)
	if !found && value != nil {
		return value
	}
	return types.Bool(found)
}

func (o *object) Iterator() traits.Iterator {
	o.unpack()
	if !o.vars.spend(len(o.keys)) {
		return types.NewStringList(types.DefaultTypeAdapter, nil).Iterator()
	}
	for _, key := range o.keys {
		if m := o.members[body.FoldCase(key)]; m.duplicate {
			o.failDuplicate(m)
		}
	}
	return types.NewStringList(types.DefaultTypeAdapter, o.keys).Iterator()
}

func (o *object) Size() ref.Val {
	o.unpack()
	return types.Int(len(o.keys))
}

func (o *object) ConvertToNative(reflect.Type) (any, error) { return nil, errNotNative }
func (o *object) ConvertToType(t ref.Type) ref.Val          { return convert(o, t) }
func (o *object) Equal(other ref.Val) ref.Val               { return equal(o, other) }
func (o *object) Type() ref.Type                            { return types.MapType }
func (o *object) Value() any                                { return o }

func convert(v ref.Val, t ref.Type) ref.Val {
	switch t {
	case v.Type():
		return v
	case types.TypeType:
		return v.Type().(ref.Val)
	}
	return types.NewErr("can't convert %s to %s", kindOf(v), t.TypeName())
}

// array is a JSON array as a CEL list.
type array struct {
	vars     *variables
	source   body.Value
	unpacked traits.Lister
}

func (a *array) list() traits.Lister {
	if a.unpacked == nil {
		var items []ref.Val
		a.vars.unpack(a.source, func(n body.Node) { items = append(items, a.vars.value(n.Value)) })
		a.unpacked = types.NewRefValList(types.DefaultTypeAdapter, items)
	}
	return a.unpacked
}

func (a *array) Add(other ref.Val) ref.Val                   { return a.list().Add(other) }
func (a *array) Contains(v ref.Val) ref.Val                  { return anyEqual(a, v) }
func (a *array) ConvertToNative(t reflect.Type) (any, error) { return a.list().ConvertToNative(t) }
func (a *array) ConvertToType(t ref.Type) ref.Val            { return convert(a, t) }
func (a *array) Equal(other ref.Val) ref.Val                 { return equal(a, other) }
func (a *array) Get(index ref.Val) ref.Val                   { return a.list().Get(index) }
func (a *array) Iterator() traits.Iterator                   { return a.list().Iterator() }
func (a *array) Size() ref.Val                               { return a.list().Size() }
func (a *array) Type() ref.Type                              { return types.ListType }
func (a *array) Value() any                                  { return a }

var (
	_ traits.Mapper = (*object)(nil)
	_ traits.Lister = (*array)(nil)
)
