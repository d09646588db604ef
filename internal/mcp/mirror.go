package mcp

import (
	"encoding/base64"
	"iter"
	"math"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/body"
)

// MCP's own headers, as net/http spells them.
const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	headerMethod  = "Mcp-Method"
	headerName    = "Mcp-Name"
	headerParam   = "Mcp-Param-"
	headerResume  = "Last-Event-Id"
)

// checkMirrors refuses headers that say something other than the body does.
// Whatever stands behind the gate may act on them, and they are not bound.
// Whether they must be present is for the server to say.
func checkMirrors(h http.Header, e *envelope) *rpcError {
	for _, method := range h[headerMethod] {
		if method != e.method {
			return errorf(headerMismatch, "Mcp-Method is %.60q, but the body's method is %.60q", method, e.method)
		}
	}
	for _, value := range h[headerName] {
		if name, ok := decodeMirror(value); !ok || !e.isNamed(name) {
			return errorf(headerMismatch, "Mcp-Name is %.60q, which is not what the body names", value)
		}
	}

	var wanted map[string]string // a value, and the header that carries it
	for header, values := range h {
		if !strings.HasPrefix(header, headerParam) {
			continue
		}
		for _, value := range values {
			text, ok := decodeMirror(value)
			if !ok {
				return errorf(headerMismatch, "%.60s is not valid base64", header)
			}
			if wanted == nil {
				wanted = make(map[string]string)
			}
			wanted[text] = header
		}
	}
	if wanted != nil {
		deleteMirrored(wanted, e.params.Get("arguments"))
	}
	for _, header := range wanted {
		return errorf(headerMismatch, "the value of %.60s is not among the arguments", header)
	}
	return nil
}

func (e *envelope) isNamed(name string) bool {
	is := func(member string) bool {
		v := e.params.Get(member)
		return v.Type == gjson.String && v.Str == name
	}
	if member := definedMethods[e.method]; member != "" {
		return is(member)
	}
	return is("name") || is("uri") || is("taskId")
}

// decodeMirror undoes the encoding of a value that a header can't carry as it is.
func decodeMirror(value string) (string, bool) {
	if rest, ok := strings.CutPrefix(value, "=?base64?"); ok {
		if encoded, ok := strings.CutSuffix(rest, "?="); ok {
			text, err := base64.StdEncoding.DecodeString(encoded)
			return string(text), err == nil
		}
	}
	return value, true
}

// encodeMirror is the reverse of decodeMirror.
func encodeMirror(text string) string {
	if text == strings.TrimSpace(text) && !strings.HasPrefix(text, "=?") && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
}

// mirrorable yields each member of checked arguments that a header could mirror: a
// string, number or boolean that is in no array. With it come the ways to write it, the usual one last.
func mirrorable(arguments []byte) iter.Seq2[body.Field, []string] {
	return func(yield func(body.Field, []string) bool) {
		if !gjson.Parse(view(arguments)).IsObject() {
			return
		}
		for f := range (body.Body{Bytes: arguments, Format: body.JSON}).Fields() {
			text := f.ValidText()
			if f.InArray() || f.Kind == body.Literal && text != "true" && text != "false" {
				continue
			}
			spellings := []string{text}
			if n, err := strconv.ParseFloat(text, 64); err == nil && f.Kind == body.Number && n == math.Trunc(n) && math.Abs(n) < 1<<53 {
				integer := strconv.FormatInt(int64(n), 10)
				spellings = append(spellings, integer+".0", integer)
			}
			if !yield(f, spellings) {
				return
			}
		}
	}
}

// deleteMirrored deletes from wanted each value that a header could mirror from these arguments.
func deleteMirrored(wanted map[string]string, arguments gjson.Result) {
	for _, spellings := range mirrorable([]byte(arguments.Raw)) {
		for _, text := range spellings {
			delete(wanted, text)
		}
		if len(wanted) == 0 {
			return
		}
	}
}

// maxMirrored is more than a header holds. It keeps one long key over many members from costing their product.
const maxMirrored = 8 << 10

// remirror returns the value of an Mcp-Param header after an edit, and false if the edit
// removed its member. That is the member which had the header's value and, of several,
// the one that is named like the header.
func remirror(header, value string, proposed, edited []byte) (string, bool) {
	was, _ := decodeMirror(value)
	plain := strings.NewReplacer("-", "", "_", "")
	name := strings.ToLower(plain.Replace(strings.TrimPrefix(header, headerParam)))
	var path string
	for f, spellings := range mirrorable(proposed) {
		if f.Size() < maxMirrored && slices.Contains(spellings, was) && (path == "" || strings.HasSuffix(strings.ToLower(plain.Replace(f.Path())), name)) {
			path = f.Path()
		}
	}
	for f, spellings := range mirrorable(edited) {
		if f.Size() < maxMirrored && f.Path() == path {
			return encodeMirror(spellings[len(spellings)-1]), true
		}
	}
	return "", false
}

// checkCharset refuses a body that the server is told to decode in some other
// way than the gate did. In UTF-7, a string can hide a whole second message.
func checkCharset(h http.Header) *rpcError {
	for _, contentType := range h["Content-Type"] {
		switch strings.Count(strings.ToLower(contentType), "charset") {
		case 0:
			continue
		case 1:
			_, params, _ := mime.ParseMediaType(contentType)
			if charset := strings.ToLower(params["charset"]); charset == "utf-8" || charset == "utf8" {
				continue
			}
		}
		return errorf(invalidRequest, "MCP messages are UTF-8, but Content-Type is %.60q", contentType)
	}
	return nil
}
