// Package body reads a call's bound bytes for an approver, and edits them.
//
// Nothing here decodes a document and encodes it again. A field is a span of
// the original bytes, so numbers keep their spelling and members their order,
// and an edit leaves every byte outside its span alone.
package body

import (
	"bytes"
	"encoding/json"
	"mime"
	"unicode/utf8"
)

// Format says how a [Body] is best read.
type Format string

// Only JSON and Form have fields.
const (
	Empty  Format = "empty"
	JSON   Format = "json"
	Form   Format = "form" // application/x-www-form-urlencoded, or a query
	Text   Format = "text"
	Binary Format = "binary"
)

// Body is bound bytes and their format.
type Body struct {
	Bytes  []byte
	Format Format
}

// New reads data as what its content type says, if it really is that. Bytes
// are never given fields on a guess: the tool would not read them that way.
func New(data []byte, contentType string) Body {
	media, _, _ := mime.ParseMediaType(contentType)
	format := Text
	switch {
	case len(data) == 0:
		format = Empty
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		format = Binary
	case IsJSON(contentType) && json.Valid(data):
		format = JSON
	case media == "application/x-www-form-urlencoded" && data[0] != '{' && data[0] != '[':
		// curl gives this type to any body, so JSON often arrives under it.
		format = Form
	}
	return Body{data, format}
}

// Query reads a URL's raw query.
func Query(raw string) Body { return Body{[]byte(raw), Form} }

// HasFields reports whether the body can be read field by field. JSON that is
// a single value, such as {} or 5, has no field to name.
func (b Body) HasFields() bool {
	for f := range b.Fields() {
		return f.last != nil
	}
	return false
}
