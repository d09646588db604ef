package replyaudit

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// parse reads exactly one JSON value.
func parse(s string) (value, error) {
	if !utf8.ValidString(s) {
		return value{}, errors.New("text is not UTF-8: save the file as UTF-8")
	}
	// gjson recurses without a limit, so the depth comes first.
	if _, depth := balanced(s); depth > maxDepth {
		return value{}, fmt.Errorf("JSON is nested more than %d deep", maxDepth)
	}
	if !gjson.Valid(s) {
		return value{}, fmt.Errorf("not JSON: %w", json.Unmarshal([]byte(s), new(ignored)))
	}
	b := builder{json: s}
	v := b.value()
	if b.values > maxValues {
		return value{}, fmt.Errorf("JSON holds more than %d values", maxValues)
	}
	return v, nil
}

// ignored has encoding/json check a text and keep none of it.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

// builder cuts valid JSON into values. It reads each byte once, where gjson's
// ForEach would read it again at each level.
type builder struct {
	json   string
	next   int
	values int
}

// peek skips to the next value, key or closing bracket.
func (b *builder) peek() byte {
	for {
		if c := b.json[b.next]; c > ' ' && c != ',' && c != ':' {
			return c
		}
		b.next++
	}
}

func (b *builder) value() (v value) {
	b.values++
	first := b.peek()
	start := b.next
	switch first {
	case '"':
		v.kind, v.str = str, b.string()
	case '{', '[':
		if v.kind = array; first == '{' {
			v.kind = object
		}
		b.next++
		for c := b.peek(); c != '}' && c != ']'; c = b.peek() {
			var key string
			if v.kind == object {
				key = b.string()
			}
			item := b.value()
			if b.values > maxValues {
				return v
			}
			if item.key = key; v.items == nil {
				v.items = make([]value, 0, 4)
			}
			v.items = append(v.items, item)
		}
		b.next++
	default:
		for b.next < len(b.json) && b.json[b.next] > ' ' && strings.IndexByte(",]}", b.json[b.next]) < 0 {
			b.next++
		}
		switch first {
		case 't', 'f':
			v.kind = boolean
		case 'n':
			v.kind = null
		default:
			v.kind = number
		}
	}
	v.raw = b.json[start:b.next]
	return v
}

func (b *builder) string() string {
	start := b.next
	b.next = stringEnd(b.json, start)
	raw := b.json[start:b.next]
	if strings.IndexByte(raw, '\\') >= 0 {
		return gjson.Parse(raw).Str
	}
	return raw[1 : len(raw)-1]
}

// stringEnd returns the offset just past the string that opens at start.
func stringEnd(s string, start int) int {
	for i := start + 1; ; i++ {
		n := strings.IndexByte(s[i:], '"')
		if n < 0 {
			return len(s)
		}
		i += n
		backslashes := 0
		for s[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// balanced returns the offset just past the bracket that closes the first one
// in s, or -1, and the greatest depth on the way there.
func balanced(s string) (end, deepest int) {
	depth := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i = stringEnd(s, i) - 1
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth <= 0 {
				return i + 1, deepest
			}
		}
	}
	return -1, deepest
}
