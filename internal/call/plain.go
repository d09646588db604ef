package call

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"hash"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/store"
)

// plainHTTP is the protocol in which each request is a call, and its body the arguments.
type plainHTTP struct{}

func (plainHTTP) BeforeAuth(r *http.Request) (*http.Request, bool) { return r, false }
func (plainHTTP) Treats(string) Treatment                          { return Drop }
func (plainHTTP) DefaultHold() time.Duration                       { return 0 }

func (plainHTTP) Read(in *Inbound, _ http.Header) (Message, *api.Problem) {
	return Message{Arguments: in.Body, Unchecked: true, Hooks: PlainHooks{}}, nil
}

func (plainHTTP) Write(a *store.Arguments, _ http.Header) []byte { return a.Body }

func (plainHTTP) Expect(_ *Gate, a *api.Approval) ([]approval.Field, error) {
	if len(a.MCPParams) > 0 {
		return nil, errors.New("mcp_params is only for an MCP gate")
	}
	if a.Method == "" {
		return nil, errors.New("method is missing")
	}
	return nil, nil
}

func (plainHTTP) Match(p *policy.Policy, b *approval.Binding) (*policy.Tool, string) {
	return p.Match(b.Method, b.Path), ""
}

func (plainHTTP) Check(g *Gate, b *approval.Binding, payload []byte) *api.Problem {
	if len(payload) == 0 || !body.IsJSON(contentTypeOf(b)) {
		return nil
	}
	if err := body.CheckJSON(payload, g.Options.MaxJSONDepth); err != nil {
		return Problem(BadRequest, "The body says it is JSON, but is refused: "+err.Error()+". Send one JSON value in UTF-8, with each key once.")
	}
	return nil
}

// PlainHooks are the [Hooks] of plain HTTP.
type PlainHooks struct{}

// Revise changes nothing.
func (PlainHooks) Revise(*Draft) error { return nil }

// Cancellation never reports one: an agent cancels by hanging up.
func (PlainHooks) Cancellation() ([]string, func() bool) { return nil, func() bool { return false } }

// Refusal is the problem itself, with the headers that HTTP has for it.
func (PlainHooks) Refusal(p *api.Problem) api.Response {
	res := p.Response()
	switch approval.Code(p.Code) {
	case approval.Wait, approval.InProgress, Overloaded:
		res.Header.Set("Retry-After", "2")
	case TooManyPending, StoreUnavailable:
		res.Header.Set("Retry-After", "10")
	case Unauthenticated:
		res.Header.Set("WWW-Authenticate", `Bearer realm="countersign"`)
	}
	return res
}

// replyHead is the first line of a stored reply. The body follows it.
type replyHead struct {
	Status int         `json:"status"`
	Header http.Header `json:"header"`
}

// Replay gives the stored status, headers and body.
func (PlainHooks) Replay(reply []byte) api.Response {
	line, content, _ := bytes.Cut(reply, []byte("\n"))
	head := replyHead{http.StatusInternalServerError, http.Header{}}
	_ = json.Unmarshal(line, &head) // Observe wrote it, and the store has authenticated it
	head.Header.Set("Content-Length", strconv.Itoa(len(content)))
	return api.Response{Status: head.Status, Header: head.Header, Body: content}
}

// Observe takes the whole body as the result.
func (PlainHooks) Observe(res *http.Response, a *Attempt) Observer {
	if a == nil {
		return nil
	}
	d := &digester{attempt: a, status: res.StatusCode, hash: sha256.New(), room: a.MaxReplay}
	if d.room > 0 {
		head := replyHead{res.StatusCode, http.Header{}}
		for name, values := range res.Header {
			if strings.HasPrefix(name, "Content-") || name == "Location" || name == "Etag" || name == "Last-Modified" {
				head.Header[name] = values
			}
		}
		line, _ := json.Marshal(head) // it can't fail
		d.reply = append(line, '\n')
	}
	return d
}

// digester hashes a reply, and keeps it for replay if it fits.
type digester struct {
	attempt *Attempt
	status  int
	hash    hash.Hash
	reply   []byte // nil if it is not kept
	room    int64  // bytes that may still be kept
}

func (d *digester) Write(p []byte) (int, error) {
	d.room -= int64(len(p))
	if d.room < 0 {
		d.reply = nil
	} else if d.reply != nil {
		d.reply = append(d.reply, p...)
	}
	return d.hash.Write(p)
}

func (d *digester) End(complete bool) {
	if !complete {
		d.attempt.Finish(approval.Outcome{Result: evidence.Unknown, Status: d.status}, nil)
		return
	}
	o := approval.Outcome{Result: evidence.Responded, Status: d.status}
	d.hash.Sum(o.SHA256[:0])
	d.attempt.Finish(o, d.reply)
}
