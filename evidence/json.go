package evidence

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
)

// jsonReader steps through the members of one JSON object, checking its syntax.
// Events are flat and nearly always plain, so that is all that it reads itself.
// Any other value goes to encoding/json.
type jsonReader struct {
	plain bool // the text is printable ASCII with no escape
	odd   bool // something in it is not spelled as the gate spells it
	rest  string
	begun bool

	name, value string // of the current member; the value is raw
	err         error
}

func newJSONReader(text string) jsonReader {
	return jsonReader{plain: isPlain(text), rest: skipSpace(text)}
}

// next moves to the next member. When it returns false, see err.
func (in *jsonReader) next() bool {
	if !in.begun {
		if in.begun = true; !in.skip('{') {
			return in.fail()
		}
		if in.skip('}') {
			return in.rest != "" && in.fail()
		}
	} else if !in.skip(',') {
		return (!in.skip('}') || in.rest != "") && in.fail()
	}
	name := in.cutValue()
	if name == "" || name[0] != '"' || !in.skip(':') {
		return in.fail()
	}
	in.name, in.value = in.unquote(name), in.cutValue()
	return in.value != "" || in.fail()
}

func (in *jsonReader) fail() bool {
	in.err = errNotObject
	return false
}

// skip takes c, and any space after it, if it comes next.
func (in *jsonReader) skip(c byte) bool {
	if in.rest == "" || in.rest[0] != c {
		return false
	}
	in.rest = skipSpace(in.rest[1:])
	return true
}

// cutValue takes a valid value, and any space after it. If there is none it returns "".
func (in *jsonReader) cutValue() string {
	text, end := in.rest, 0
	switch {
	case text == "":
	case text[0] == '"' && in.plain:
		if i := strings.IndexByte(text[1:], '"'); i >= 0 {
			end = i + 2
		}
	default:
		var nest nesting
		digits := true
		for ; end < len(text); end++ {
			c := text[end]
			if nest.outside() && (c == ',' || c == '}' || c == ':' || c <= ' ') {
				break
			}
			nest.step(c)
			digits = digits && '0' <= c && c <= '9'
		}
		simple := digits && text[0] != '0' || text[:end] == "true"
		if !simple && !json.Valid([]byte(text[:end])) {
			end = 0
		}
	}
	in.rest = skipSpace(text[end:])
	return text[:end]
}

// unquote returns the text of a string that cutValue took.
func (in *jsonReader) unquote(value string) string {
	if in.plain {
		return value[1 : len(value)-1]
	}
	return unquote(value)
}

func unquote(value string) string {
	if !strings.Contains(value, `\`) {
		return value[1 : len(value)-1]
	}
	var s string
	_ = json.Unmarshal([]byte(value), &s) // it is known to be valid
	return s
}

// isPlain looks at eight bytes at a time. Taking a space from a control
// character sets its top bit, which any other byte outside ASCII has already.
func isPlain(s string) bool {
	const each = 0x0101010101010101
	var odd uint64
	rest := s
	for ; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64([]byte(rest[:8]))
		odd |= word | (word - ' '*each)
	}
	for _, c := range []byte(rest) {
		odd |= uint64(c | (c - ' '))
	}
	return odd&(0x80*each) == 0 && !strings.Contains(s, `\`)
}

func skipSpace(s string) string {
	for s != "" && s[0] <= ' ' && (s[0] == ' ' || s[0] == '\t' || s[0] == '\r' || s[0] == '\n') {
		s = s[1:]
	}
	return s
}

// soleMember returns the raw value of a line's only member. Such a line is not
// signed as a whole, so anything else in it would pass for signed when it is not.
func soleMember(line []byte, name string) (string, error) {
	in := newJSONReader(string(line))
	found := in.next() && in.name == name
	value := in.value
	if !found || in.next() || in.err != nil {
		return "", fmt.Errorf("it must hold %q and nothing else", name)
	}
	return value, nil
}

func soleString(line []byte, name string) (string, error) {
	value, err := soleMember(line, name)
	if err != nil {
		return "", err
	}
	if value[0] != '"' {
		return "", fmt.Errorf("%q must be a string", name)
	}
	return unquote(value), nil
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
