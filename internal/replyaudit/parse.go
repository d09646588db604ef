package replyaudit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/text"
)

// kinds has the kind of a value by its first byte. Any other is a number's.
var kinds = [256]kind{'n': null, 't': boolean, 'f': boolean, '"': str, '[': array, '{': object}

// parse reads exactly one JSON value.
func parse(s string) (value, error) {
	if !utf8.ValidString(s) {
		return value{}, errors.New("text is not UTF-8: save the file as UTF-8")
	}
	var (
		data    = unsafe.Slice(unsafe.StringData(s), len(s)) // it is only read
		values  = make([]value, 0, 16)                       // those whose array or object is still open
		first   [maxDepth]int                                // where the items of each open one begin in values
		count   int
		tooMuch error
	)
	err := body.WalkJSON(data, body.MaxDepth, func(n body.Node) bool {
		switch {
		case n.Opens && n.Depth == maxDepth:
			tooMuch = fmt.Errorf("JSON is nested more than %d deep", maxDepth)
		case n.Opens:
			first[n.Depth] = len(values)
		case count == maxValues:
			tooMuch = fmt.Errorf("JSON holds more than %d values", maxValues)
		default:
			count++
			v := value{kind: kinds[n.Raw[0]], key: n.Key.ValidText(), raw: s[n.Start:n.End]}
			switch v.kind {
			case str:
				v.str = n.ValidText()
			case array, object:
				v.items = slices.Clone(values[first[n.Depth]:])
				values = values[:first[n.Depth]]
			}
			values = append(values, v)
		}
		return tooMuch == nil
	})
	if err != nil {
		return value{}, fmt.Errorf("not JSON: %w", json.Unmarshal(data, new(ignored)))
	}
	if tooMuch != nil {
		return value{}, tooMuch
	}
	return values[0], nil
}

// ignored has encoding/json say what is wrong with a text, and keep none of it.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

// closingBracket returns the offset just past the bracket that closes the first
// one in s, or -1. The text between them need not be JSON.
func closingBracket(s string) int {
	var nesting text.Nesting
	for end := 0; ; {
		n, found := text.NextBracket(&nesting, s[end:])
		end += n
		if !found {
			return -1
		}
		if nesting.Depth <= 0 {
			return end
		}
	}
}
