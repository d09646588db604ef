package stdio

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Where a message holds what ties it to a request.
const (
	pathID           = "id"
	pathAskedToken   = "params._meta.progressToken"
	pathToken        = "params.progressToken"
	pathCancelled    = "params.requestId"
	pathSubscription = `params._meta.io\.modelcontextprotocol/subscriptionId`
)

const (
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	methodListen     = "subscriptions/listen"
	methodCancelled  = "notifications/cancelled"
	methodProgress   = "notifications/progress"
	methodLog        = "notifications/message"
	methodRoots      = "roots/list"
)

// A message is one of JSON-RPC, in either direction.
type message struct {
	bytes  []byte
	id     gjson.Result
	method string // empty in a reply
}

func parse(b []byte) message {
	return message{bytes: b, id: gjson.GetBytes(b, pathID), method: gjson.GetBytes(b, "method").Str}
}

// isMessage tells JSON-RPC from a line of a structured log, which may well have an id or a method.
func (m message) isMessage() bool {
	return bytes.HasPrefix(m.bytes, []byte("{")) && bytes.HasSuffix(m.bytes, []byte("}")) &&
		m.get("jsonrpc").Str == "2.0" && (m.method != "" || keyOf(m.id) != "")
}

func (m message) isRequest() bool { return m.method != "" && m.id.Exists() }
func (m message) isReply() bool   { return m.method == "" }

func (m message) get(path string) gjson.Result { return gjson.GetBytes(m.bytes, path) }

// with returns the message with another raw value at a path that it has.
func (m message) with(path, raw string) message {
	if m.get(path).Raw != raw {
		m.bytes, _ = sjson.SetRawBytes(m.bytes, path, []byte(raw)) // the path is there
	}
	return m
}

// line returns a copy on one line. In JSON, a line break can only be white space.
func (m message) line() []byte {
	line := append(make([]byte, 0, len(m.bytes)+1), m.bytes...)
	for i, c := range line {
		if c == '\n' || c == '\r' {
			line[i] = ' '
		}
	}
	return append(line, '\n')
}

// keyOf is the same for an id or a token however it is written, and empty for anything else.
func keyOf(v gjson.Result) string {
	switch v.Type {
	case gjson.String:
		return `"` + v.Str
	case gjson.Number:
		return strconv.FormatFloat(v.Num+0, 'f', -1, 64)
	default:
		return ""
	}
}

func errorReply(id gjson.Result, code int, why string) message {
	return parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id.Raw, code, why))
}
