package body

import (
	"bytes"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxFormFields is where PHP and Express stop reading a form, with no error. A
// field past it would be seen by a rule and not by the tool.
const maxFormFields = 1000

// ErrNotForm is the error for a body whose Content-Type is not that of a form.
var ErrNotForm = errors.New("it needs a body with Content-Type: application/x-www-form-urlencoded or multipart/form-data")

// FormField is one field of a form: a text, or a file.
type FormField struct {
	Name  string
	Value string // valid UTF-8; empty for a file
	File  *File
}

// File is an upload in a multipart form.
type File struct {
	Filename    string // as it was sent, with any directories
	ContentType string // empty if the part gives none
	Content     []byte // shares the body's memory
}

// DecodeForm returns the fields of a urlencoded or multipart body, in order.
// An empty body has none. Names may repeat: see [SameField].
func DecodeForm(r Request) (fields []FormField, err error) {
	media, params, err := mime.ParseMediaType(r.ContentType)
	switch {
	case len(r.Content) == 0:
		return nil, nil
	case !IsForm(r.ContentType):
		return nil, ErrNotForm
	case err != nil:
		return nil, ambiguous("form", "its Content-Type is malformed")
	case r.Encoded:
		return nil, ambiguous("form", "it has a Content-Encoding, and a tool that ignores that would find other fields")
	case !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, r.Method):
		return nil, ambiguous("form", "many servers ignore the body of a %.20s", r.Method)
	case media == multipartType:
		fields, err = decodeMultipart(r.Content, r.ContentType)
	default:
		fields, err = decodePairs(r.Content)
	}
	if err != nil {
		return nil, err
	}
	charsets := []string{params["charset"]}
	for _, f := range fields {
		if f.Name == "_charset_" { // RFC 7578, section 4.6
			charsets = append(charsets, strings.ToLower(f.Value))
		}
	}
	for _, charset := range slices.Compact(slices.Sorted(slices.Values(charsets))) {
		if slices.ContainsFunc(fields, func(f FormField) bool { return !readsAsUTF8(charset, f) }) {
			return nil, ambiguous("form", "its charset is %.40q: send UTF-8", charset)
		}
	}
	return fields, nil
}

// IsForm reports whether a Content-Type is one that [DecodeForm] reads.
func IsForm(contentType string) bool {
	media := mediaType(contentType)
	return media == "application/x-www-form-urlencoded" || media == multipartType
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// QueryFields returns the parameters of a raw query, in order.
func QueryFields(raw string) ([]FormField, error) {
	root, err := Query(raw).Root()
	if err != nil {
		return nil, err
	}
	if strings.Count(raw, "&") >= maxFormFields {
		return nil, ambiguous("query", "some servers ignore what follows %d parameters", maxFormFields)
	}
	return fieldsOf(root), nil
}

func decodePairs(data []byte) ([]FormField, error) {
	switch start := bytes.TrimLeft(data, jsonSpace); {
	case bytes.Count(data, []byte{'&'}) >= maxFormFields:
		return nil, errManyFields
	case bytes.HasPrefix(data, bom):
		return nil, ambiguous("form", "it begins with a byte order mark")
	case len(start) > 0 && !(formDecoder{}).matches(start):
		return nil, ambiguous("form", "it begins as JSON does, and some servers would read it so")
	}
	root, err := formDecoder{}.root(data)
	if err != nil {
		return nil, ambiguous("form", "it has a semicolon, a bad escape or invalid UTF-8")
	}
	return fieldsOf(root), nil
}

var errManyFields = ambiguous("form", "some servers ignore what follows %d fields", maxFormFields)

func fieldsOf(root Value) (fields []FormField) {
	for n := range root.Members() {
		fields = append(fields, FormField{Name: n.Key.ValidText(), Value: n.ValidText()})
	}
	return fields
}

// readsAsUTF8 reports whether a field means the same in that charset as in UTF-8.
func readsAsUTF8(charset string, f FormField) bool {
	switch strings.ToLower(charset) {
	case "", "utf-8", "utf8":
		return true
	case "us-ascii", "iso-8859-1":
		return isASCII(f.Name) && isASCII(f.Value) && (f.File == nil || isASCII(f.File.Filename))
	}
	return false
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// LooseName is the name of a form's field as the most lenient server reads it.
// Rack and qs take [amount] for amount, PHP takes a.b for a_b, and ASP.NET ignores case.
type LooseName string

// Loosen returns the steps of a name such as a[b], each followed by a NUL.
func Loosen(name string) LooseName {
	name, _, _ = strings.Cut(name, "\x00")
	var steps strings.Builder
	for step := range strings.FieldsFuncSeq(FoldCase(name), func(r rune) bool { return r == '[' || r == ']' }) {
		steps.WriteString(asPHP.Replace(strings.TrimSpace(step)))
		steps.WriteByte(0)
	}
	return LooseName(steps.String())
}

var asPHP = strings.NewReplacer(".", "_", " ", "_")

// SameField reports whether some server takes two names for one field, or one for a part of the other.
func SameField(a, b LooseName) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return a == b || a != "" && a == b[:len(a)]
}
