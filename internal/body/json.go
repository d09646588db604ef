package body

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// The kinds of refusal. Every error of this package wraps one of them.
var (
	ErrTooLarge  = errors.New("JSON is too large")
	ErrTooDeep   = errors.New("JSON is nested too deeply")
	ErrSyntax    = errors.New("invalid JSON")
	ErrAmbiguous = errors.New("ambiguous JSON") // invalid UTF-8, a repeated key, or keys that differ only in case
)

// DefaultDepth is the depth limit when [Limits] gives none.
const DefaultDepth = 200

// Limits bounds what [CheckJSON] accepts.
type Limits struct {
	Size  int // in bytes; 0 is no limit
	Depth int // of arrays and objects; 0 is DefaultDepth
}

// CheckJSON reports whether data is exactly one JSON value in UTF-8, within the
// limits, in which no object has the same key twice after unescaping.
// It does not recurse, and for ordinary documents it does not allocate.
func CheckJSON(data []byte, limits Limits) error {
	if limits.Size > 0 && len(data) > limits.Size {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), limits.Size)
	}
	if !utf8.Valid(data) {
		return fmt.Errorf("%w: it is not valid UTF-8", ErrAmbiguous)
	}
	if limits.Depth <= 0 {
		limits.Depth = DefaultDepth
	}

	const inArray = -1
	open := make([]int, 0, 32)    // for each open container: inArray, or where its keys begin
	keys := make([][]byte, 0, 64) // of the open objects
	i, wantKey := 0, false
	for {
		i = pastSpace(data, i)
		if wantKey {
			key, next, err := scanKey(data, i)
			if err != nil {
				return err
			}
			keys, i = append(keys, key), next
		}

		switch c := at(data, i); c {
		case '{', '[':
			if len(open) == limits.Depth {
				return fmt.Errorf("%w: the limit is %d levels", ErrTooDeep, limits.Depth)
			}
			i = pastSpace(data, i+1)
			if end := at(data, i); c == '{' && end == '}' || c == '[' && end == ']' {
				i++
				break
			}
			if wantKey = c == '{'; wantKey {
				open = append(open, len(keys))
			} else {
				open = append(open, inArray)
			}
			continue
		default:
			next, ok := scanScalar(data, i)
			if !ok {
				return syntaxError(data, next)
			}
			i = next
		}

		// A value has ended. Close containers until one goes on.
		for {
			i = pastSpace(data, i)
			if len(open) == 0 {
				if i < len(data) {
					return fmt.Errorf("%w: more follows the value, at byte %d", ErrSyntax, i)
				}
				return nil
			}
			first, c := open[len(open)-1], at(data, i)
			if c == ',' {
				i, wantKey = i+1, first != inArray
				break
			}
			switch {
			case first == inArray && c == ']':
			case first != inArray && c == '}':
				if key, found := repeated(keys[first:]); found {
					return fmt.Errorf("%w: the key %.60q appears twice in one object", ErrAmbiguous, string(key))
				}
				keys = keys[:first]
			default:
				return syntaxError(data, i)
			}
			i, open = i+1, open[:len(open)-1]
		}
	}
}

// repeated finds a key that occurs twice. It may reorder keys.
func repeated(keys [][]byte) ([]byte, bool) {
	if len(keys) <= 16 {
		for i, key := range keys {
			for _, earlier := range keys[:i] {
				if bytes.Equal(key, earlier) {
					return key, true
				}
			}
		}
		return nil, false
	}
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i], keys[i-1]) {
			return keys[i], true
		}
	}
	return nil, false
}

// scanKey reads `"key" :` and returns the unescaped key and where its value begins.
func scanKey(data []byte, i int) (key []byte, next int, err error) {
	if at(data, i) != '"' {
		return nil, 0, syntaxError(data, i)
	}
	end, escaped, ok := scanString(data, i)
	if !ok {
		return nil, 0, syntaxError(data, end)
	}
	key = data[i+1 : end-1]
	if escaped {
		var text string
		if json.Unmarshal(data[i:end], &text) != nil {
			return nil, 0, syntaxError(data, i)
		}
		key = []byte(text)
	}
	if end = pastSpace(data, end); at(data, end) != ':' {
		return nil, 0, syntaxError(data, end)
	}
	return key, pastSpace(data, end+1), nil
}

// The scanners below return the offset past what they read, or that of the fault.

func scanScalar(data []byte, i int) (int, bool) {
	var word string
	switch at(data, i) {
	case '"':
		end, _, ok := scanString(data, i)
		return end, ok
	case 't':
		word = "true"
	case 'f':
		word = "false"
	case 'n':
		word = "null"
	default:
		return scanNumber(data, i)
	}
	for j := range len(word) {
		if at(data, i+j) != word[j] {
			return i + j, false
		}
	}
	return i + len(word), true
}

func scanString(data []byte, i int) (end int, escaped, ok bool) {
	for i++; i < len(data); i++ {
		c := data[i]
		if plain[c] {
			continue
		}
		if c != '\\' {
			if c == '"' {
				return i + 1, escaped, true
			}
			return i, false, false
		}
		escaped = true
		i++
		switch at(data, i) {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		case 'u':
			for range 4 {
				i++
				if h := at(data, i); !isDigit(h) && (h|0x20 < 'a' || h|0x20 > 'f') {
					return i, false, false
				}
			}
		default:
			return i, false, false
		}
	}
	return i, false, false
}

// plain marks the bytes that stand for themselves in a string.
var plain = func() (table [256]bool) {
	for c := range table {
		table[c] = c >= ' ' && c != '"' && c != '\\'
	}
	return table
}()

func scanNumber(data []byte, i int) (int, bool) {
	if at(data, i) == '-' {
		i++
	}
	ok := true
	if at(data, i) == '0' {
		i++
	} else {
		i, ok = scanDigits(data, i)
	}
	if ok && at(data, i) == '.' {
		i, ok = scanDigits(data, i+1)
	}
	if ok && at(data, i)|0x20 == 'e' {
		if i++; at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		i, ok = scanDigits(data, i)
	}
	return i, ok
}

func scanDigits(data []byte, start int) (int, bool) {
	i := start
	for isDigit(at(data, i)) {
		i++
	}
	return i, i > start
}

func pastSpace(data []byte, i int) int {
	for i < len(data) && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// at returns 0, which is valid nowhere in JSON, past the end.
func at(data []byte, i int) byte {
	if i < len(data) {
		return data[i]
	}
	return 0
}

func syntaxError(data []byte, i int) error {
	if i >= len(data) {
		return fmt.Errorf("%w: it ends too soon", ErrSyntax)
	}
	r, _ := utf8.DecodeRune(data[i:])
	if r == '\uFEFF' && i == 0 {
		return fmt.Errorf("%w: it begins with a byte order mark", ErrSyntax)
	}
	return fmt.Errorf("%w: unexpected %q at byte %d", ErrSyntax, r, i)
}
