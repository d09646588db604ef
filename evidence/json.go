package evidence

import (
	"encoding/json"
	"strings"
)

// eachMember checks that text is one JSON object, and calls f with the name and
// the raw value of each member. Events are flat and mostly hold plain strings,
// so that is all that it reads itself; any other value goes to encoding/json.
func eachMember(text string, f func(name, value string)) error {
	rest, ok := strings.CutPrefix(skipSpace(text), "{")
	if !ok {
		return errNotObject
	}
	if rest = skipSpace(rest); strings.HasPrefix(rest, "}") && skipSpace(rest[1:]) == "" {
		return nil
	}
	for {
		var name, value string
		if name, rest = cutValue(rest); name == "" || name[0] != '"' || rest == "" || rest[0] != ':' {
			return errNotObject
		}
		if value, rest = cutValue(rest[1:]); value == "" || rest == "" {
			return errNotObject
		}
		f(unquote(name), value)
		if rest[0] == '}' && skipSpace(rest[1:]) == "" {
			return nil
		}
		if rest[0] != ',' {
			return errNotObject
		}
		rest = rest[1:]
	}
}

// cutValue splits a valid JSON value, and the space around it, off the front
// of text. The value is empty if there is none.
func cutValue(text string) (value, rest string) {
	text = skipSpace(text)
	if text == "" {
		return "", ""
	}
	end := 1
	switch c := text[0]; {
	case c == '"':
		for end < len(text) && plain[text[end]] {
			end++
		}
		if end < len(text) && text[end] == '"' {
			return text[:end+1], skipSpace(text[end+1:])
		}
	case '1' <= c && c <= '9':
		for end < len(text) && '0' <= text[end] && text[end] <= '9' {
			end++
		}
		if end < len(text) && (text[end] == ',' || text[end] == '}') {
			return text[:end], text[end:]
		}
	}
	var nest nesting
	for end = 0; end < len(text); end++ {
		if nest.outside() && strings.IndexByte(",:}] \t\r\n", text[end]) >= 0 {
			break
		}
		nest.step(text[end])
	}
	if value = text[:end]; value != "true" && !json.Valid([]byte(value)) {
		return "", ""
	}
	return value, skipSpace(text[end:])
}

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (table [256]bool) {
	for c := ' '; c < 256; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

func skipSpace(s string) string {
	for s != "" && s[0] <= ' ' && (s[0] == ' ' || s[0] == '\t' || s[0] == '\r' || s[0] == '\n') {
		s = s[1:]
	}
	return s
}

// unquote returns the text of a valid JSON string.
func unquote(value string) string {
	if strings.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var s string
	_ = json.Unmarshal([]byte(value), &s) // cutValue has validated it
	return s
}

// nesting follows JSON byte by byte, just far enough to know where a value ends.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) outside() bool { return n.depth == 0 && !n.inString }

func (n *nesting) step(c byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case n.inString:
		n.escaped, n.inString = c == '\\', c != '"'
	case c == '"':
		n.inString = true
	case c == '{' || c == '[':
		n.depth++
	case c == '}' || c == ']':
		n.depth--
	}
}
