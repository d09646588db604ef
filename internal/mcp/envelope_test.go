package mcp

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
)

func callWith(params string) string {
	return `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":` + params + `}`
}

// readAll reads a body as the gate does, and returns its tools/call, if it has one.
func readAll(body []byte, h http.Header, bindMeta ...string) (*toolCall, *rpcError) {
	messages, f := readBody(nil, body, 0)
	for i := 0; f == nil && i < len(messages); i++ {
		f = checkMirrors(h, &messages[i])
		if f == nil && messages[i].method == methodCall {
			c, f := readCall(messages[i].params, bindMeta)
			return &c, f
		}
	}
	return nil, f
}

var malformed = map[string]struct {
	body string
	code int
}{
	"empty":                  {``, parseError},
	"truncated":              {`{"jsonrpc":"2.0","id":1,"method":"ping"`, parseError},
	"trailing":               {`{"jsonrpc":"2.0","id":1,"method":"ping"}` + callWith(`{"name":"a"}`), parseError},
	"byte order mark":        {"\uFEFF" + callWith(`{"name":"a"}`), parseError},
	"invalid UTF-8":          {callWith("{\"name\":\"a\xff\"}"), invalidRequest},
	"too deep":               {strings.Repeat("[", 8<<20), invalidRequest},
	"a string":               {`"tools/call"`, invalidRequest},
	"call in a batch":        {`[{"jsonrpc":"2.0","id":1,"method":"ping"},` + callWith(`{"name":"a"}`) + `]`, invalidRequest},
	"call in a nested batch": {`[[` + callWith(`{"name":"a"}`) + `]]`, invalidRequest},
	"empty batch":            {`[]`, invalidRequest},
	"long batch":             {`[` + strings.Repeat(`{"jsonrpc":"2.0","method":"ping"},`, maxBatch) + `{"jsonrpc":"2.0","method":"ping"}]`, invalidRequest},
	"two methods":            {`{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call"}`, invalidRequest},
	"two methods, escaped":   {`{"jsonrpc":"2.0","id":1,"method":"ping","\u006dethod":"tools/call"}`, invalidRequest},
	"Method":                 {`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}`, invalidRequest},
	"Method in a reply":      {`{"jsonrpc":"2.0","id":1,"result":{},"METHOD":"tools/call"}`, invalidRequest},
	"long s in params":       {`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"},"paramſ":{"name":"b"}}`, invalidRequest},
	"method in an array":     {`{"jsonrpc":"2.0","id":1,"method":["tools/call"],"params":{"name":"a"}}`, invalidRequest},
	"method and result":      {`{"jsonrpc":"2.0","id":1,"method":"ping","result":{}}`, invalidRequest},
	"neither":                {`{"jsonrpc":"2.0","id":1}`, invalidRequest},
	"no version":             {`{"id":1,"method":"ping"}`, invalidRequest},
	"no id":                  {`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}`, invalidRequest},
	"null id":                {`{"jsonrpc":"2.0","id":null,"method":"tools/call","params":{"name":"a"}}`, invalidRequest},
	"fractional id":          {`{"jsonrpc":"2.0","id":1.5,"method":"tools/call","params":{"name":"a"}}`, invalidRequest},
	"infinite id":            {`{"jsonrpc":"2.0","id":1e999,"method":"tools/call","params":{"name":"a"}}`, invalidRequest},
	"RequestId":              {`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestID":1}}`, invalidRequest},
	"two names":              {callWith(`{"name":"a","name":"b"}`), invalidRequest},
	"Name":                   {callWith(`{"name":"a","Name":"b"}`), invalidRequest},
	"Arguments alone":        {callWith(`{"name":"a","Arguments":{}}`), invalidRequest},
	"_META":                  {callWith(`{"name":"a","_META":{}}`), invalidRequest},
	"two unknown members":    {callWith(`{"name":"a","x":1,"X":2}`), invalidRequest},
	"repeated argument":      {callWith(`{"name":"a","arguments":{"n":1,"n":2}}`), invalidRequest},
	"call ID in other case":  {callWith(`{"name":"a","_meta":{"Countersign/Call-Id":"x"}}`), invalidRequest},
	"bound meta, other case": {callWith(`{"name":"a","_meta":{"Tenant":"x"}}`), invalidRequest},
	"params by position":     {callWith(`["a",{}]`), invalidParams},
	"no name":                {callWith(`{"arguments":{}}`), invalidParams},
	"name is a number":       {callWith(`{"name":1}`), invalidParams},
	"NUL in the name":        {callWith(`{"name":"delete\u0000_get"}`), invalidParams},
	"NUL in a key":           {callWith(`{"name\u0000":"b","name":"a"}`), invalidParams},
	"half a surrogate":       {callWith(`{"name":"a\ud800"}`), invalidParams},
	"arguments in a string":  {callWith(`{"name":"a","arguments":"{}"}`), invalidParams},
	"_meta is not an object": {callWith(`{"name":"a","_meta":[]}`), invalidParams},
}

func TestMalformedBodiesAreRefused(t *testing.T) {
	for name, tc := range malformed {
		if _, f := readAll([]byte(tc.body), nil, "tenant"); f == nil || f.Code != tc.code {
			t.Errorf("%s: fault %#v, want code %d", name, f, tc.code)
		}
	}
}

var notCalls = []string{
	`{"jsonrpc":"2.0","id":1,"method":"ping"}`,
	`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1,"reason":"tools/call"}}`,
	`{"jsonrpc":"2.0","id":1,"result":{"method":"tools/call"}}`,
	`{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":""}}`,
	`[{"jsonrpc":"2.0","id":1,"method":"tools/list"}, {"jsonrpc":"2.0","id":2,"result":{}}]`,
}

func TestOtherMessagesAreNotCalls(t *testing.T) {
	for _, body := range notCalls {
		if c, f := readAll([]byte(body), nil); c != nil || f != nil {
			t.Errorf("%s: call %v, fault %v", body, c, f)
		}
	}
}

const spacedCall = " \n" + `{ "params" : { "_meta":{"tenant": "acme", "progressToken":3, "countersign/call-id":"c1"},
	"\u0061rguments" :  { "b":1.0, "a":"\u00e9}" } , "name":"re\u0066und", "task":{ "ttl":5 }, "x":null },
	"method":"tools\/call", "id":"1", "jsonrpc":"2.0" }` + "\r\n"

func TestACallIsReadExactly(t *testing.T) {
	body := []byte(spacedCall)
	c, f := readAll(body, nil, "tenant", "absent")
	if f != nil {
		t.Fatal(f)
	}
	if got, want := string(within(body, c.arguments)), `{ "b":1.0, "a":"\u00e9}" }`; got != want {
		t.Errorf("arguments = %s, want %s", got, want)
	}
	if c.callID.Str != "c1" {
		t.Errorf("call ID = %q", c.callID.Str)
	}
	clear(body) // what is bound outlives the body
	want := []approval.Field{
		{Namespace: "mcp", Name: "name", Value: "refund"},
		{Namespace: "mcp", Name: "task", Value: `{ "ttl":5 }`},
		{Namespace: "mcp", Name: "x", Value: "null"},
		{Namespace: "mcp-meta", Name: "tenant", Value: `"acme"`},
	}
	if diff := cmp.Diff(want, c.fields); diff != "" {
		t.Error(diff)
	}
}

func TestIDsAreComparedByValue(t *testing.T) {
	for _, tc := range []struct {
		a, b string
		same bool
	}{
		{`1`, `1.0`, true}, {`10`, `1e1`, true}, {`0`, `-0`, true}, {`"a"`, `"\u0061"`, true},
		{`1`, `"1"`, false}, {`1`, `2`, false}, {`""`, `null`, false},
	} {
		if same := idOf(gjson.Parse(tc.a)) == idOf(gjson.Parse(tc.b)); same != tc.same {
			t.Errorf("%s and %s: same = %v", tc.a, tc.b, same)
		}
	}
}

func TestMirrorsMustAgreeWithTheBody(t *testing.T) {
	call := callWith(`{"name":"sql","arguments":{"region":"eu","n":42.0,"dry":true,"none":null,"list":["x",{"y":"z"}],
		"deep":{"text":" é:\"["},"big":9007199254740993,"last":"=?base64?"}}`)
	read := `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"a:b","name":"other"}}`
	for _, tc := range []struct {
		body, header string
		values       []string
		ok           bool
	}{
		{call, "Mcp-Method", []string{"tools/call"}, true},
		{call, "Mcp-Method", []string{"tools/list"}, false},
		{call, "Mcp-Method", []string{"TOOLS/CALL"}, false},
		{call, "Mcp-Method", []string{"tools/call", "ping"}, false},
		{notCalls[0], "Mcp-Method", []string{"tools/call"}, false},
		{notCalls[2], "Mcp-Method", []string{"tools/call"}, false},
		{notCalls[0], "Mcp-Name", []string{"sql"}, false},
		{call, "Mcp-Name", []string{"sql"}, true},
		{call, "Mcp-Name", []string{"=?base64?c3Fs?="}, true},
		{call, "Mcp-Name", []string{"sql", "drop"}, false},
		{call, "Mcp-Name", []string{""}, false},
		{read, "Mcp-Name", []string{"a:b"}, true},
		{read, "Mcp-Name", []string{"other"}, false},
		{call, "Mcp-Param-A", []string{"eu", "42", "42.0", "true", "9007199254740993", "=?base64?"}, true},
		{call, "Mcp-Param-A", []string{"=?base64?IMOpOiJb?="}, true},
		{call, "Mcp-Param-A", []string{"eu", "us"}, false},
		{call, "Mcp-Param-A", []string{"region"}, false},
		{call, "Mcp-Param-A", []string{"text"}, false},
		{call, "Mcp-Param-A", []string{"sql"}, false},
		{call, "Mcp-Param-A", []string{"null"}, false},
		{call, "Mcp-Param-A", []string{"x"}, false},
		{call, "Mcp-Param-A", []string{"z"}, false},
		{call, "Mcp-Param-A", []string{""}, false},
		{call, "Mcp-Param-A", []string{"9007199254740992"}, false},
		{call, "Mcp-Param-A", []string{"=?base64?ZXU?="}, false},
		{notCalls[0], "Mcp-Param-A", []string{"eu"}, false},
	} {
		_, f := readAll([]byte(tc.body), http.Header{tc.header: tc.values})
		if (f == nil) != tc.ok || f != nil && f.Code != headerMismatch {
			t.Errorf("%s: %q: fault %v, want ok = %v", tc.header, tc.values, f, tc.ok)
		}
	}
}

func TestOnlyUTF8IsAccepted(t *testing.T) {
	for contentType, ok := range map[string]bool{
		"text/plain":                                    true,
		`application/json; Charset="UTF-8"`:             true,
		"application/json; charset=utf-7":               false,
		"application/json; charset=utf-8;charset=utf-7": false,
		"application/json;; charset=utf-16":             false,
	} {
		if f := checkCharset(http.Header{"Content-Type": {contentType}}); (f == nil) != ok {
			t.Errorf("%s: fault %v", contentType, f)
		}
	}
}

// FuzzEnvelope holds the reader against encoding/json, which folds case and
// takes the last of two keys: of whatever the gate accepts, such a server must
// find the same call, or none.
func FuzzEnvelope(f *testing.F) {
	f.Add([]byte(spacedCall), "acme")
	f.Add([]byte(usualCall), "eu")
	for _, body := range notCalls {
		f.Add([]byte(body), "")
	}
	for _, tc := range malformed {
		f.Add([]byte(tc.body[:min(len(tc.body), 500)]), "1")
	}
	type laxMessage struct {
		ID, Method any
		Params     json.RawMessage
	}
	f.Fuzz(func(t *testing.T, body []byte, mirrored string) {
		c, refused := readAll(body, nil, "tenant")
		if refused != nil {
			return
		}
		readAll(body, http.Header{"Mcp-Param-A": {mirrored}}) //nolint:errcheck // it must only end

		batch := body
		if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
			batch = []byte("[" + string(body) + "]")
		}
		var messages []laxMessage
		decoder := json.NewDecoder(bytes.NewReader(batch))
		decoder.UseNumber()
		if err := decoder.Decode(&messages); err != nil || !json.Valid(body) {
			t.Fatalf("accepted what a server can't read: %v", err)
		}
		for _, m := range messages {
			if (m.Method == methodCall) != (c != nil) {
				t.Fatalf("a server finds method %q, and the gate the call %v", m.Method, c)
			}
		}
		if c == nil {
			return
		}
		var params struct {
			Name      string
			Arguments json.RawMessage
			Meta      struct{ Tenant json.RawMessage } `json:"_meta"`
		}
		if err := json.Unmarshal(messages[0].Params, &params); err != nil || len(messages) != 1 || messages[0].ID == nil {
			t.Fatalf("accepted a malformed call: %v", err)
		}
		bound := approval.Binding{Fields: c.fields}
		if params.Name != c.name || !bytes.Equal(params.Arguments, within(body, c.arguments)) ||
			string(params.Meta.Tenant) != bound.Field(approval.MCPMeta, "tenant") {
			t.Fatalf("a server finds %s, and the gate %q with %s", params, c.fields, within(body, c.arguments))
		}
	})
}

var usualCall = callWith(`{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
	`"io.modelcontextprotocol/clientInfo":{"name":"agent","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}},` +
	`"name":"refund","arguments":{"region":"eu","amount":120,"note":"` + strings.Repeat("x", 700) + `"}}`)

func BenchmarkReadCall(b *testing.B) {
	body := []byte(usualCall)
	h := http.Header{"Mcp-Method": {"tools/call"}, "Mcp-Name": {"refund"}}
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		var room [1]envelope
		messages, _ := readBody(room[:0], body, 0)
		if _, f := readCall(messages[0].params, nil); f != nil || checkMirrors(h, &messages[0]) != nil {
			b.Fatal(f)
		}
	}
}
