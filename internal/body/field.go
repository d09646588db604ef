package body

import (
	"bytes"
	"encoding/json"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind is the type of a field's value.
type Kind string

// The values of a form are all of kind String.
const (
	String  Kind = "string"
	Number  Kind = "number"
	Literal Kind = "literal" // true, false, null, or an empty object or array
)

// Field is one value that holds no other.
type Field struct {
	Index      int // among the body's fields, from 0
	Kind       Kind
	Start, End int    // the value's span in the body
	Raw        []byte // those bytes

	form bool
	last *step // nil when the whole body is one value
}

// step is one key or index on the way to a field. Fields share their parents'
// steps, so a long key is held once however many values lie under it.
type step struct {
	parent  *step
	key     string
	index   int // -1 for a key
	at      int // where the key starts in the body
	pathLen int // about how long the path is, up to and including this step
}

func (s *step) child(key string, index, at int) *step {
	c := &step{parent: s, key: key, index: index, at: at, pathLen: len(key) + 3}
	if s != nil {
		c.pathLen += s.pathLen
	}
	return c
}

func (s *step) fromRoot() []*step {
	var steps []*step
	for ; s != nil; s = s.parent {
		steps = append(steps, s)
	}
	slices.Reverse(steps)
	return steps
}

// Path names the field, as in items[0].sku. A key that could be mistaken for
// more than one step is quoted.
func (f Field) Path() string {
	if f.form {
		return f.last.key
	}
	var b strings.Builder
	for _, s := range f.last.fromRoot() {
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

// Text is the value as the tool will read it: a string with its escapes
// resolved, and anything else as it is spelled.
func (f Field) Text() string {
	switch {
	case f.form:
		return unescapeForm(f.Raw)
	case f.Kind == String:
		return unquote(f.Raw)
	}
	return string(f.Raw)
}

// unquote resolves a valid JSON string. Half a surrogate pair becomes its three
// bytes, which are not UTF-8, and so is shown as an oddity; encoding/json would
// swap it for an ordinary character.
func unquote(raw []byte) string {
	rest := raw[1 : len(raw)-1]
	var out []byte
	for {
		plain, escaped, found := bytes.Cut(rest, []byte{'\\'})
		out = append(out, plain...)
		if !found {
			return string(out)
		}
		if escaped[0] != 'u' {
			out = append(out, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, escaped[0])])
			rest = escaped[1:]
			continue
		}
		r := hex4(escaped[1:])
		rest = escaped[5:]
		if r&0xFC00 == 0xD800 && bytes.HasPrefix(rest, []byte(`\u`)) && hex4(rest[2:])&0xFC00 == 0xDC00 {
			r, rest = 0x10000+(r&0x3FF)<<10+hex4(rest[2:])&0x3FF, rest[6:]
		}
		if utf8.ValidRune(r) {
			out = utf8.AppendRune(out, r)
		} else {
			out = append(out, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
		}
	}
}

func hex4(b []byte) rune {
	n, _ := strconv.ParseUint(string(b[:4]), 16, 16) // json.Valid has seen the digits
	return rune(n)
}

// quote spells s as a JSON string, with no more escapes than it needs.
func quote(s string) []byte {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes
	return bytes.TrimSuffix(b.Bytes(), []byte{'\n'})
}

func unescapeForm(raw []byte) string {
	if s, err := url.QueryUnescape(string(raw)); err == nil {
		return s
	}
	return string(raw)
}

// Fields yields the body's fields in order, in one pass over its bytes.
func (b Body) Fields() iter.Seq[Field] {
	switch b.Format {
	case JSON:
		return b.jsonFields
	case Form:
		return b.formFields
	}
	return func(func(Field) bool) {}
}

func (b Body) formFields(yield func(Field) bool) {
	at, index := 0, 0
	for pair := range bytes.SplitSeq(b.Bytes, []byte{'&'}) {
		end := at + len(pair)
		if len(pair) > 0 {
			key, value, _ := bytes.Cut(pair, []byte{'='})
			last := (*step)(nil).child(unescapeForm(key), -1, at)
			if !yield(Field{index, String, end - len(value), end, value, true, last}) {
				return
			}
			index++
		}
		at = end + 1
	}
}

// jsonFields relies on the body being valid JSON, which New has checked.
func (b Body) jsonFields(yield func(Field) bool) {
	var (
		data    = b.Bytes
		here    *step // the step that leads to the next value
		wantKey bool
		index   int
	)
	for i := skipSpace(data, 0); i < len(data); i = skipSpace(data, i) {
		start, kind := i, Literal
		switch c := data[i]; c {
		case '{', '[':
			if i = skipSpace(data, i+1); data[i] == '}' || data[i] == ']' {
				i++
				break
			}
			here, wantKey = here.child("", 0, start), c == '{'
			continue
		case '}', ']':
			here, i = here.parent, i+1
			continue
		case ',':
			if wantKey = here.index < 0; !wantKey {
				here = here.parent.child("", here.index+1, start)
			}
			i++
			continue
		case ':':
			i++
			continue
		case '"':
			i, kind = stringEnd(data, i), String
			if wantKey {
				here, wantKey = here.parent.child(unquote(data[start:i]), -1, start), false
				continue
			}
		default:
			for i < len(data) && !isSpace(data[i]) && data[i] != ',' && data[i] != ']' && data[i] != '}' {
				i++
			}
			if c != 't' && c != 'f' && c != 'n' {
				kind = Number
			}
		}
		if !yield(Field{index, kind, start, i, data[start:i], false, here}) {
			return
		}
		index++
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func skipSpace(data []byte, i int) int {
	for i < len(data) && isSpace(data[i]) {
		i++
	}
	return i
}

func stringEnd(data []byte, i int) int {
	for i++; data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// Key is a member's name, and where it starts in the body.
type Key struct {
	Name string
	At   int
}

// Twins are two keys of one object that a reader may take for one: the same
// but for case, or (in JSON) the very same.
type Twins struct{ First, Second Key }

// Keys calls visit once for each key of the body, and returns the twins among them.
func (b Body) Keys(visit func(Key)) []Twins {
	type name struct {
		parent *step
		folded string
	}
	var twins []Twins
	seen, reached := map[name]Key{}, -1
	for f := range b.Fields() {
		var fresh []*step
		for s := f.last; s != nil && s.at > reached; s = s.parent {
			fresh = append(fresh, s)
		}
		for _, s := range slices.Backward(fresh) {
			reached = s.at
			if s.index >= 0 {
				continue
			}
			key, n := Key{s.key, s.at}, name{s.parent, FoldCase(s.key)}
			visit(key)
			// A form repeats a key to make a list, which is no oddity.
			if first, ok := seen[n]; !ok {
				seen[n] = key
			} else if !f.form || first.Name != key.Name {
				twins = append(twins, Twins{first, key})
			}
		}
	}
	return twins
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
