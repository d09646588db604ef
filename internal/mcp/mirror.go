package mcp

import (
	"encoding/base64"
	"math"
	"mime"
	"net/http"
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

// deleteMirrored deletes from wanted each value that a header could mirror from
// these checked arguments: a string, number or boolean member that is in no array.
func deleteMirrored(wanted map[string]string, arguments gjson.Result) {
	if !arguments.IsObject() {
		return
	}
	for f := range (body.Body{Bytes: []byte(arguments.Raw), Format: body.JSON}).Fields() {
		text := f.ValidText()
		if f.InArray() || f.Kind == body.Literal && text != "true" && text != "false" {
			continue
		}
		delete(wanted, text)
		if n, err := strconv.ParseFloat(text, 64); err == nil && f.Kind == body.Number && n == math.Trunc(n) && math.Abs(n) < 1<<53 {
			integer := strconv.FormatInt(int64(n), 10)
			delete(wanted, integer)
			delete(wanted, integer+".0")
		}
		if len(wanted) == 0 {
			return
		}
	}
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
