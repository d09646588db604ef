package body

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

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
	out := b.Bytes
	// From the last to the first, so that each span is still where it was found.
	for _, e := range slices.Backward(edits) {
		raw, err := e.raw()
		if err == nil {
			out, err = set(out, e.Field, raw)
		}
		if err != nil {
			path, _ := text.Cut(e.Field.Path(), 200)
			return nil, fmt.Errorf("in %s, %w", cmp.Or(path, "the value"), err)
		}
	}
	return out, nil
}

func (e Edit) raw() ([]byte, error) {
	switch {
	case e.Field.form && e.Spelled:
		if _, err := url.QueryUnescape(e.Value); err != nil || strings.ContainsAny(e.Value, "& \r\n") {
			return nil, errors.New("write the value percent-encoded, such as a%20b")
		}
		return []byte(e.Value), nil
	case e.Field.form:
		return []byte(url.QueryEscape(e.Value)), nil
	case e.Spelled:
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(e.Value)) != nil {
			return nil, errors.New(`write a JSON value, such as 12.50, true, null or "text" in quotes`)
		}
		return compact.Bytes(), nil
	}
	return quote(e.Value), nil
}

func set(body []byte, f Field, raw []byte) ([]byte, error) {
	before, after := body[:f.Start], body[f.End:]
	if f.form && !bytes.ContainsRune(body[f.last.at:f.Start], '=') {
		raw = append([]byte{'='}, raw...)
	}
	want := slices.Concat(before, raw, after)
	if f.form || f.last == nil {
		return want, nil
	}
	// The field was shown by its position, and the tool will find it by its
	// name. An edit stands only if both lead to the same bytes.
	got, err := sjson.SetRawBytes(body, f.sjsonPath(), raw)
	if err != nil || !bytes.Equal(got, want) {
		return nil, errors.New("the name does not single out one field, so edit the whole body instead")
	}
	return got, nil
}

func (f Field) sjsonPath() string {
	var parts []string
	for _, s := range f.last.fromRoot() {
		if s.index >= 0 {
			parts = append(parts, strconv.Itoa(s.index))
		} else {
			parts = append(parts, ":"+gjson.Escape(s.key)) // the colon says that it is a key
		}
	}
	return strings.Join(parts, ".")
}
