package gate_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func gzipped(content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return b.String()
}

func encoded(r testkit.Request, encoding, body string) testkit.Request {
	return with(withBody(r, body), "Content-Encoding", encoding)
}

const byAmount = `max_body 100KB
	call_id_from id
	tool fetch POST /fetch {
		read_only
	}
	tool search POST /search {
		read_only
		ask ` + "`args.amount > 20`" + `
	}
	tool pay POST /** {
		deny ` + "`args.amount > 1000`" + `
		allow ` + "`args.amount <= 20`" + `
	}
`

func TestCompressedBodies(t *testing.T) {
	g := start(t, setup{gate: byAmount + "other_headers bind"})
	small := gzipped(`{"amount":5}`)

	t.Run("people read the content, and the tool gets the bytes", func(t *testing.T) {
		call := encoded(newCall(t), "gzip", gzipped(refund))
		ref := g.Send(t, call).Want(t, 428, "pending").Ref
		shown := g.Call(t, "dana", ref)
		wantEqual(t, "the digest", shown.SHA256, digest(call.Body))
		wantEqual(t, "the body", string(shown.Body), call.Body)
		wantEqual(t, "the content", string(shown.Decoded.Body), refund)
		g.Run(t, "dana", "show", ref).Want(t, 0, refund, "as decoded", "of gzip with SHA-256 "+digest(call.Body))

		for _, edit := range []string{`{"amount":1}`, small} {
			_, err := g.Console("dana").Decide(t.Context(), ref, api.Decision{Decision: api.Approve, Binding: shown.Binding, Body: []byte(edit)})
			wantContains(t, "the refusal of an edit", fmt.Sprint(err), "can't be edited")
		}
		g.Approve(t, "dana", ref)
		g.Send(t, encoded(call, "", refund)).Want(t, 409, "digest_mismatch")
		g.Send(t, with(call, "Content-Encoding", "x-gzip")).Want(t, 409, "binding_mismatch")
		g.Send(t, call).Want(t, 200, "executed")
		wantEqual(t, "Content-Encoding", g.tool.Want(t, call.Path, call.Body)[0].Header.Get("Content-Encoding"), "gzip")
	})

	t.Run("rules and call_id_from read the content", func(t *testing.T) {
		call := encoded(testkit.Request{Path: "/rules"}, "GZIP", gzipped(`{"id":"z1","amount":5}`))
		g.Send(t, withBody(call, gzipped(`{"amount":5000}`))).Want(t, 403, "denied")
		g.Send(t, withBody(call, gzipped(`{"amount":5,"amount":5000}`))).Want(t, 400, "bad_request")
		g.Send(t, call).Want(t, 200, "executed")
		g.Send(t, call).Want(t, 409, "already_executed")
		g.tool.Want(t, call.Path, call.Body)

		file := g.WriteFile(t, "body.gz", call.Body)
		g.Run(t, "dana", "explain", "--agent", "bot", "POST", "/rules", "-H", "Content-Encoding: gzip", "-d", "@"+file).Want(t, 0, "pay#2 is the first", digest(call.Body))
	})

	t.Run("aws-chunked", func(t *testing.T) {
		chunks := fmt.Sprintf("%x\r\n%s\r\n0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n", len(small), small)
		call := encoded(newCall(t), "gzip,aws-chunked", chunks).With("X-Amz-Trailer", "x-amz-checksum-crc32")
		g.Send(t, with(call, "X-Amz-Decoded-Content-Length", "3")).Want(t, 400, "bad_request")
		g.Send(t, with(call, "X-Amz-Decoded-Content-Length", fmt.Sprint(len(small)))).Want(t, 200, "executed")
		g.tool.Want(t, call.Path, chunks)
	})

	t.Run("what can't be read one way", func(t *testing.T) {
		for _, c := range []struct {
			body, status string
			code         int
		}{
			{small + gzipped(`{"amount":5000}`), "bad_request", 400},
			{small + "\x00", "bad_request", 400},
			{small[:len(small)-1], "unsupported_encoding", 415},
			{gzipped(`{"amount":5}` + strings.Repeat(" ", 20<<20)), "too_large", 413},
		} {
			for _, path := range []string{"/unread", "/search"} {
				g.Send(t, encoded(testkit.Request{Path: path}, "gzip", c.body)).Want(t, c.code, c.status)
				g.tool.Want(t, path)
			}
			g.Send(t, encoded(testkit.Request{Path: "/fetch"}, "gzip", c.body)).Want(t, 200, "forwarded") // no rule reads it
		}
		for _, encoding := range []string{"br", "gzip, gzip"} {
			g.Send(t, encoded(testkit.Request{Path: "/unread"}, encoding, small)).Want(t, 415, "unsupported_encoding")
		}
		g.tool.Want(t, "/unread")
	})

	t.Run("identity is no encoding", func(t *testing.T) {
		call := newCall(t)
		g.Approved(t, call)
		g.Send(t, with(call, "Content-Encoding", "identity")).Want(t, 200, "executed")
		wantEqual(t, "Content-Encoding", g.tool.Want(t, call.Path, refund)[0].Header.Get("Content-Encoding"), "")
	})

	t.Run("in advance", func(t *testing.T) {
		call := encoded(newCall(t), "gzip", gzipped(refund))
		a := g.advance(call)
		a.Headers, a.Body = map[string]string{"Content-Encoding": "gzip"}, []byte(call.Body)
		g.decideFirst(t, a)
		g.Send(t, call).Want(t, 200, "executed")
		g.tool.Want(t, call.Path, call.Body)
	})

	t.Run("a form carries a warning", func(t *testing.T) {
		call := encoded(testkit.Request{Method: http.MethodPut, Path: "/form"}, "gzip", gzipped("amount=5"))
		ref := g.Send(t, with(call, "Content-Type", "application/x-www-form-urlencoded")).Want(t, 428, "pending").Ref
		g.Run(t, "dana", "show", ref).Want(t, 0, "amount=5", "A tool that ignores Content-Encoding")
	})
}

func TestDecodedBytesCountTowardsAnAgentsShare(t *testing.T) {
	g := start(t, setup{app: "max_in_flight 220KB", gate: byAmount})
	padded := func(amount int) string { return fmt.Sprintf(`{"amount":%d}%s`, amount, strings.Repeat(" ", 90_000)) }
	call := encoded(testkit.Request{Path: "/small"}, "gzip", gzipped(padded(5)))
	for range 3 {
		g.Send(t, call).Want(t, 200, "executed") // each gives its share back
	}
	ref, reply := g.hold(t, withBody(newCall(t), padded(25)))
	g.Send(t, call).Want(t, 429, "overloaded")
	g.tool.Want(t, call.Path, call.Body, call.Body, call.Body)
	g.Reject(t, "dana", ref, "no")
	(<-reply).Want(t, 403, "rejected")
}

func TestJSONWithAByteOrderMark(t *testing.T) {
	const mark = "\uFEFF"
	g := start(t, setup{gate: byAmount})
	call := testkit.Request{Path: "/pay", Body: mark + `{"id":"b1","amount":5}`}
	g.Send(t, withBody(call, mark+`{"amount":5000}`)).Want(t, 403, "denied")
	for _, body := range []string{mark, mark + call.Body, mark + `{"amount":5,"amount":6}`} {
		g.Send(t, withBody(call, body)).Want(t, 400, "bad_request")
	}
	g.Send(t, call).Want(t, 200, "executed")
	g.Send(t, call).Want(t, 409, "already_executed")
	g.tool.Want(t, "", call.Body)
}
