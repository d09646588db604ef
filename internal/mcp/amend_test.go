package mcp

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAmend(t *testing.T) {
	const reply, amended = `{"id":1,"result":{}}`, `{"id":1,"result":{"x":1}}`
	long := `{"id":1,"result":{"a":"` + strings.Repeat("a", maxAmended) + `"}}`
	deep := `{"id":1,"result":` + strings.Repeat("[", 1<<20)
	for name, tc := range map[string]struct{ contentType, in, want string }{
		"JSON":                {"application/json", reply, amended},
		"a batch":             {"application/json", `[{"id":2,"result":{}}, ` + reply + `]`, `[{"id":2,"result":{}},` + amended + `]`},
		"another id":          {"application/json", `{"id":"1","result":{}}`, ""},
		"the server's own id": {"application/json", `{"id":1,"method":"ping"}`, ""},
		"no JSON":             {"text/html", "<p>", ""},
		"too long":            {"application/json", long, ""},
		"too deep":            {"application/json", deep, ""},
		"an event":            {eventStream, ": hi\n\nid: 4\ndata: " + reply + "\n\n", ": hi\n\nid: 4\ndata: " + amended + "\n\n"},
		"CRLF and a BOM":      {eventStream, "\uFEFFdata:{\"id\":1,\r\ndata: \"result\":{}}\r\n\r\n", "data: {\"id\":1,\ndata: \"result\":{\"x\":1}}\n\n\n"},
		"CR alone":            {eventStream, "data: " + reply + "\r\r", "data: " + amended + "\n\n"},
		"an unfinished event": {eventStream, "data: " + reply + "\n", ""},
		"after a long event":  {eventStream, "data: " + long + "\n\ndata: " + reply + "\n\n", "data: " + long + "\n\ndata: " + amended + "\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			res := &http.Response{
				StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {tc.contentType}}, ContentLength: -1,
				Body: io.NopCloser(iotest.HalfReader(strings.NewReader(tc.in))),
			}
			amend(res, func(m []byte) []byte { return set(m, "result.x", []byte("1")) }, "1")
			got, err := io.ReadAll(res.Body)
			if tc.want == "" {
				tc.want = tc.in
			}
			if err != nil || string(got) != tc.want {
				t.Errorf("got %.200q, %v", got, err)
			}
		})
	}
}

// A client that has read a CR waits to see whether an LF follows, and the server may be waiting for that client.
func TestAmendHoldsBackNoPartOfAWholeEvent(t *testing.T) {
	const question = `data: {"id":7,"method":"elicitation/create"}` + "\r\n\r\n"
	res := &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {eventStream}}, ContentLength: -1,
		Body: io.NopCloser(io.MultiReader(strings.NewReader(question), readerFunc(func([]byte) (int, error) {
			t.Error("it waits for the next event")
			return 0, io.EOF
		}))),
	}
	amend(res, func(m []byte) []byte { return m }, "1")
	got := make([]byte, len(question))
	if _, err := io.ReadFull(res.Body, got); err != nil || string(got) != question {
		t.Errorf("got %q, %v", got, err)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestRemirror(t *testing.T) {
	for _, tc := range []struct{ header, value, proposed, edited, want string }{
		{"Region", "eu", `{"to":{"r":"eu"}}`, `{"n":1,"to":{"r":"us"}}`, "us"},
		{"Target-Dir", "a", `{"source":"a","target_dir":"a"}`, `{"source":"a","target_dir":"é"}`, "=?base64?w6k=?="},
		{"Count", "5", `{"n":5.0}`, `{"n":1e1}`, "10"},
		{"Region", "eu", `{"r":"eu"}`, `{}`, ""},
	} {
		if got, found := remirror(headerParam+tc.header, tc.value, []byte(tc.proposed), []byte(tc.edited)); got != tc.want || found != (tc.want != "") {
			t.Errorf("%+v: got %q, %t", tc, got, found)
		}
	}
}
