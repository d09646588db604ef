package body

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Field is a value that holds no other, with the path that leads to it.
type Field struct {
	Value
	Index int // among the body's fields, from 0

	last *step // nil when the whole body is one value
}

// step is one key or index on the way to a field. Fields share their parents'
// steps, so a long key is held once however many values lie under it.
type step struct {
	parent  *step
	key     string
	index   int  // -1 for a key
	at      int  // where the key or the element starts in the body
	pathLen int  // about how long the path is, up to and including this step
	inArray bool // this step, or one before it, is an index
}

// stepTo returns the step to n. Latest holds the step to the latest value at each depth.
func stepTo(n Node, latest []*step) *step {
	s := &step{parent: latest[n.Depth-1], at: n.Start, inArray: n.Key.Kind == ""}
	switch {
	case !s.inArray:
		s.key, s.index, s.at = n.Key.Text(), -1, n.Key.Start
	case len(latest) > n.Depth:
		s.index = latest[n.Depth].index + 1
	}
	s.pathLen = len(s.key) + 3
	if s.parent != nil {
		s.pathLen += s.parent.pathLen
		s.inArray = s.inArray || s.parent.inArray
	}
	return s
}

// Fields yields the body's fields in order, in one pass over its bytes.
func (b Body) Fields() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		latest, index := []*step{nil}, -1
		b.walk(func(n Node) bool {
			if n.Depth > 0 && !n.Closes {
				latest = append(latest[:n.Depth], stepTo(n, latest))
			}
			if n.Opens || len(latest) > n.Depth+1 {
				return true // its members are the fields
			}
			if n.Closes {
				n.Kind = Literal
			}
			index++
			return yield(Field{n.Value, index, latest[n.Depth]})
		})
	}
}

// HasFields reports whether the body can be read field by field. JSON that is
// a single value, such as {} or 5, has no field to name.
func (b Body) HasFields() bool {
	for f := range b.Fields() {
		return f.last != nil
	}
	return false
}

// InArray reports whether an array holds the field, at any depth.
func (f Field) InArray() bool { return f.last != nil && f.last.inArray }

// Path names the field, as in items[0].sku. A key that could be mistaken for
// more than one step is quoted.
func (f Field) Path() string {
	if f.last != nil && f.decoder.flat() {
		return f.last.key
	}
	var steps []*step
	for s := f.last; s != nil; s = s.parent {
		steps = append(steps, s)
	}
	var b strings.Builder
	for _, s := range slices.Backward(steps) {
		switch {
		case s.index >= 0:
			b.WriteString("[" + strconv.Itoa(s.index) + "]")
		case s.key == "" || strings.ContainsAny(s.key, `.[]"\ `):
			b.WriteString(`["` + keyQuoter.Replace(s.key) + `"]`)
		case b.Len() > 0:
			b.WriteString("." + s.key)
		default:
			b.WriteString(s.key)
		}
	}
	return b.String()
}

var keyQuoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Size is about how many bytes it takes to show the field with its path.
func (f Field) Size() int {
	if f.last == nil {
		return len(f.Raw)
	}
	return len(f.Raw) + f.last.pathLen
}

// Under reports whether the field's path has a key that starts at one of the offsets.
func (f Field) Under(offsets map[int]bool) bool {
	for s := f.last; s != nil; s = s.parent {
		if s.index < 0 && offsets[s.at] {
			return true
		}
	}
	return false
}

// Key is the field's own name, without the path to it. An element of an array has none.
func (f Field) Key() string {
	if f.last == nil {
		return ""
	}
	return f.last.key
}

// Holder is the same for two fields only if one object or array holds both.
func (f Field) Holder() int {
	if f.last == nil || f.last.parent == nil {
		return -1
	}
	return f.last.parent.at
}
