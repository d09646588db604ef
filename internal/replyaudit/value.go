package replyaudit

import (
	"fmt"
	"math"
	"strconv"

	"github.com/countersign-proxy/countersign/internal/text"
)

// kind is the type of a JSON value.
type kind uint8

const (
	number kind = iota
	null
	boolean
	str
	array
	object
)

func (k kind) String() string {
	return [...]string{"a number", "null", "a boolean", "a string", "an array", "an object"}[k]
}

// value is a JSON value that keeps what a map would lose: the order of keys,
// repeated keys, and how numbers were spelled.
type value struct {
	kind  kind
	key   string  // set in the members of an object
	raw   string  // as written
	str   string  // a string, decoded
	items []value // members or elements
}

// get returns the first member with that key, or nil.
func (v *value) get(key string) *value {
	if v.kind == object {
		for i := range v.items {
			if v.items[i].key == key {
				return &v.items[i]
			}
		}
	}
	return nil
}

func (v *value) getString(key string) string {
	if member := v.get(key); member != nil {
		return member.str
	}
	return ""
}

// float is the nearest binary64 value: an infinity when out of range.
func (v *value) float() float64 {
	f, _ := strconv.ParseFloat(v.raw, 64)
	return f
}

// repeatedKey returns a key that v itself holds twice.
func (v *value) repeatedKey() (string, bool) {
	if v.kind != object {
		return "", false
	}
	seen := make(map[string]struct{}, 8)
	for i := range v.items {
		key := v.items[i].key
		if _, ok := seen[key]; ok {
			return key, true
		}
		seen[key] = struct{}{}
	}
	return "", false
}

// maxSafeInteger is the last integer that binary64 tells from its neighbours.
const maxSafeInteger = 1<<53 - 1

// firstProblem returns the first reason that v can't be compared, if there is
// one. Repeated is set if it is a repeated key, on whose meaning parsers disagree.
func (v *value) firstProblem(at path) (problem string, repeated bool) {
	if v.kind == number {
		switch f := v.float(); {
		case math.IsInf(f, 0):
			return fmt.Sprintf("%s: %s is not a finite number", at, clip(v.raw)), false
		case math.Abs(f) > maxSafeInteger:
			return fmt.Sprintf("%s: %s is an unsafe integer, beyond 2^53-1: write it as a string", at, clip(v.raw)), false
		}
	}
	if key, ok := v.repeatedKey(); ok {
		return fmt.Sprintf("%s: the key is repeated", at.member(key)), true
	}
	for i := range v.items {
		if problem, repeated := v.items[i].firstProblem(at.child(v, i)); problem != "" {
			return problem, repeated
		}
	}
	return "", false
}

// path is a place in a row. Paths share their backing array, so one is good
// only until its next sibling is made: keep its String instead.
type path []step

type step struct {
	key   string
	index int // -1 for a member
}

func pathTo(key string) path { return make(path, 0, 8).member(key) }

func (p path) member(key string) path { return append(p, step{key, -1}) }

func (p path) child(parent *value, i int) path {
	if parent.kind == array {
		return append(p, step{index: i})
	}
	return p.member(parent.items[i].key)
}

// String writes p as JSONPath, from the row.
func (p path) String() string {
	b := append(make([]byte, 0, 64), '$')
	for _, s := range p {
		switch {
		case s.index >= 0:
			b = append(strconv.AppendInt(append(b, '['), int64(s.index), 10), ']')
		case isIdentifier(s.key):
			b = append(append(b, '.'), s.key...)
		default:
			b = append(strconv.AppendQuote(append(b, '['), clip(s.key)), ']')
		}
	}
	return string(b)
}

func isIdentifier(s string) bool {
	return s != "" && len(s) <= maxQuoted && !isDigit(s[0]) && wordBytes(s) == len(s)
}

// wordBytes counts the ASCII letters, digits and underscores at the start of s.
func wordBytes(s string) (n int) {
	for n < len(s) && isWordByte(s[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isLetter(c byte) bool   { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' }

// maxQuoted is how many bytes of a row's text a finding quotes.
const maxQuoted = 160

func clip(s string) string { return text.Clip(maxQuoted, s) }
