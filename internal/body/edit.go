package body

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/countersign-proxy/countersign/internal/text"
)

// Edit gives one field a new value.
type Edit struct {
	Field Field
	Value string
	// Spelled says that Value is written as it will stand in the body: JSON, or
	// percent-encoded. Otherwise it is the text of a string.
	Spelled bool
}

// Apply returns the body with the edits made, which must be in field order.
// No other byte differs.
func (b Body) Apply(edits []Edit) ([]byte, error) {
	// A field is shown by its position, and the tool finds it by its name. If a key
	// is repeated or holds a lone surrogate, those may be different fields.
	_, ambiguous := b.Root()
	out := b.Bytes
	// From the last to the first, so that each span is still where it was found.
	for _, e := range slices.Backward(edits) {
		raw, err := e.Field.decoder.encode(out, e)
		if !e.Field.decoder.flat() && (ambiguous != nil || !utf8.ValidString(e.Field.Path())) {
			err = errors.New("the name does not single out one field, so edit the whole body instead")
		}
		if err != nil {
			return nil, fmt.Errorf("in %s, %w", cmp.Or(text.Clip(200, e.Field.Path()), "the value"), err)
		}
		out = slices.Concat(out[:e.Field.Start], raw, out[e.Field.End:])
	}
	return out, nil
}
