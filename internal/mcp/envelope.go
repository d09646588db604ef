package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/body"
)

const (
	maxBatch     = 100 // messages
	maxIDBytes   = 256
	maxName      = 256 // bytes in a tool's name, or in that of a member of params
	maxMembers   = 64  // of a tools/call's params
	metaCallID   = "countersign/call-id"
	metaVersion  = "io.modelcontextprotocol/protocolVersion"
	metaProgress = "progressToken"
)

// envelope is one JSON-RPC message from a client. Its strings share the body's memory.
type envelope struct {
	id     gjson.Result // absent in a notification
	method string       // empty in a reply to the server's own request
	params gjson.Result
}

// readBody appends to dst the messages in a POST's body: one, or a batch that
// holds no tools/call. If the body is JSON and not a batch, it returns the
// message even with an error, so that the answer can carry its id.
func readBody(dst []envelope, payload []byte, depth int) ([]envelope, *rpcError) {
	if err := body.CheckJSON(payload, depth); errors.Is(err, body.ErrSyntax) {
		return nil, errorf(parseError, "%v", err)
	} else if err != nil {
		return nil, errorf(invalidRequest, "%v", err)
	}
	root := gjson.Parse(view(payload))
	if !root.IsArray() {
		e, f := readEnvelope(root)
		return append(dst, e), f
	}

	var f *rpcError
	root.ForEach(func(_, item gjson.Result) bool {
		var e envelope
		e, f = readEnvelope(item)
		switch {
		case e.method == methodCall:
			f = errorf(invalidRequest, "a batch may not hold a tools/call: send each call in a request of its own")
		case len(dst) == maxBatch:
			f = errorf(invalidRequest, "a batch may hold at most %d messages", maxBatch)
		}
		dst = append(dst, e)
		return f == nil
	})
	switch {
	case f != nil:
		return nil, f
	case len(dst) == 0:
		return nil, errorf(invalidRequest, "the batch is empty")
	}
	return dst, nil
}

// readEnvelope refuses any member that JSON-RPC doesn't define. That covers
// every spelling which a lax server might take for "method" or "params".
func readEnvelope(message gjson.Result) (e envelope, f *rpcError) {
	if !message.IsObject() {
		return e, errorf(invalidRequest, "a JSON-RPC message is an object")
	}
	var version, method gjson.Result
	answers := 0
	message.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "jsonrpc":
			version = value
		case "id":
			e.id = value
		case "method":
			method = value
		case "params":
			e.params = value
		case "result", "error":
			answers++
		default:
			if f == nil {
				f = errorf(invalidRequest, "%.60q is not a member of a JSON-RPC message, whose keys are case-sensitive", key.Str)
			}
		}
		return true
	})
	e.method = method.Str
	switch {
	case f != nil:
	case version.Str != "2.0":
		f = errorf(invalidRequest, `"jsonrpc" must be "2.0"`)
	case !method.Exists():
		if answers != 1 || e.params.Exists() {
			f = errorf(invalidRequest, `a message has either "method", or one of "result" and "error"`)
		}
	case e.method == "" || answers > 0:
		f = errorf(invalidRequest, `"method" must be a name, with no "result" or "error" beside it`)
	case e.method == methodCall:
		if !validID(e.id) {
			f = errorf(invalidRequest, `a tools/call needs an "id": an integer, or a string of at most %d bytes`, maxIDBytes)
		}
	default:
		if err := body.CheckCase(e.params, "name", "uri", "taskId", "requestId", "arguments"); err != nil {
			f = errorf(invalidRequest, "in params: %v", err)
		}
	}
	return e, f
}

func validID(id gjson.Result) bool {
	switch {
	case len(id.Raw) > maxIDBytes+len(`""`):
		return false
	case id.Type == gjson.Number:
		return id.Num == math.Trunc(id.Num) && !math.IsInf(id.Num, 0)
	}
	return id.Type == gjson.String
}

// requestID is an id as a server understands it, whichever way it writes it
// back: 1 is 1.0, and is not "1". It is empty for anything that is no id.
type requestID string

func idOf(id gjson.Result) requestID {
	switch {
	case !validID(id):
		return ""
	case id.Type == gjson.String:
		return requestID(`"` + id.Str)
	case id.Num == 0: // which may be -0
		return "0"
	}
	return requestID(strconv.FormatFloat(id.Num, 'f', -1, 64))
}

// toolCall is the params of a tools/call.
type toolCall struct {
	name      string
	arguments gjson.Result
	fields    []approval.Field // all that is bound beside the arguments
	meta      gjson.Result
	callID    gjson.Result // from _meta
	version   string       // from _meta, since 2026-07-28

	state, inputs gjson.Result // requestState and inputResponses, in a later round
}

var callMembers = []string{"name", "arguments", "_meta", "requestState", "inputResponses", "task"}

// readCall reads checked JSON. Nothing that it keeps in name or fields shares
// the body's memory, since a call outlives its request.
func readCall(params gjson.Result, bindMeta []string) (c toolCall, f *rpcError) {
	if !params.IsObject() {
		return c, errorf(invalidParams, "a tools/call needs params, as an object")
	}
	usual := true
	c.fields = make([]approval.Field, 1, 4) // the name, and room for the gate's headers
	params.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "name":
			c.name = strings.Clone(value.Str)
			return true
		case "arguments":
			c.arguments = value
			return true
		case "_meta":
			c.meta = value
			return true
		case "requestState":
			c.state = value
		case "inputResponses":
			c.inputs = value
		}
		usual = false
		if !isName(key.Str) {
			f = errorf(invalidParams, "%.60q can't name a member of params", key.Str)
		} else if len(c.fields) == maxMembers {
			f = errorf(invalidParams, "params may have at most %d bound members", maxMembers)
		}
		c.fields = append(c.fields, field(approval.MCP, key, value))
		return f == nil
	})
	if f != nil {
		return c, f
	}
	if !usual {
		if err := body.CheckCase(params, callMembers...); err != nil {
			return c, errorf(invalidRequest, "in params: %v", err)
		}
	}
	switch {
	case !isName(c.name):
		return c, errorf(invalidParams, "params.name must be a tool's name: 1 to %d bytes of text", maxName)
	case !objectOrNothing(c.arguments):
		return c, errorf(invalidParams, "params.arguments must be an object")
	case !objectOrNothing(c.meta):
		return c, errorf(invalidParams, "params._meta must be an object")
	}
	c.fields[0] = approval.Field{Namespace: approval.MCP, Name: "name", Value: c.name}
	return c, c.readMeta(c.meta, bindMeta)
}

func (c *toolCall) readMeta(meta gjson.Result, bind []string) *rpcError {
	mayCollide := len(bind) > 0
	meta.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == metaCallID:
			c.callID = value
		case key.Str == metaVersion:
			c.version = value.Str
		case strings.EqualFold(key.Str, metaCallID):
			mayCollide = true
		}
		if slices.Contains(bind, key.Str) {
			c.fields = append(c.fields, field(approval.MCPMeta, key, value))
		}
		return true
	})
	if mayCollide {
		if err := body.CheckCase(meta, append(slices.Clip(bind), metaCallID)...); err != nil {
			return errorf(invalidRequest, "in params._meta: %v", err)
		}
	}
	return nil
}

func field(namespace string, key, value gjson.Result) approval.Field {
	return approval.Field{Namespace: namespace, Name: strings.Clone(key.Str), Value: strings.Clone(value.Raw)}
}

// isName is false for text that a server may read as some other name: C ends a
// string at NUL, and parsers disagree on a lone surrogate, which is U+FFFD here.
func isName(s string) bool {
	return s != "" && len(s) <= maxName &&
		!strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}

func objectOrNothing(v gjson.Result) bool { return v.Type == gjson.Null || v.IsObject() }

// view lets gjson read bytes without a copy. They must not change while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// within returns the bytes of the body from which v was read.
func within(body []byte, v gjson.Result) []byte {
	end := v.Index + len(v.Raw)
	return body[v.Index:end:end]
}

// JSON-RPC's error codes, and those that MCP adds.
const (
	parseError        = -32700
	invalidRequest    = -32600
	methodNotFound    = -32601
	invalidParams     = -32602
	internalError     = -32603
	headerMismatch    = -32020
	missingCapability = -32021
)

// rpcError is a JSON-RPC error. It says why a request is not a well-formed message.
type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func errorf(code int, format string, args ...any) *rpcError {
	return &rpcError{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *rpcError) Error() string { return e.Message }
