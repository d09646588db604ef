package gate

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"hash"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/policy"
)

// plainHTTP is the protocol in which each request is a call, and its body the arguments.
type plainHTTP struct{}

func (plainHTTP) Greet(r *http.Request) (*http.Request, bool) { return r, false }

func (plainHTTP) Read(in *Inbound) (Message, *api.Problem) {
	return Message{Arguments: in.Body, Unchecked: true}, nil
}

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

func (plainHTTP) Passes(string) bool         { return false }
func (plainHTTP) DefaultHold() time.Duration { return 0 }

func (plainHTTP) Check(g *Gate, b *approval.Binding, payload []byte) *api.Problem {
	if len(payload) == 0 || !body.IsJSON(contentTypeOf(b)) {
		return nil
	}
	if err := body.CheckJSON(payload, body.Limits{Depth: g.Options.MaxJSONDepth}); err != nil {
		return Problem(BadRequest, "The body says it is JSON, but is refused: "+err.Error()+". Send one JSON value in UTF-8, with each key once.")
	}
	return nil
}

// digester is the observer of a plain call: the result is the whole body.
type digester struct {
	attempt *Attempt
	status  int
	hash    hash.Hash
	reply   []byte // nil if it is not kept
	room    int64
}

// replyHead is the first line of a stored reply. The body follows it.
type replyHead struct {
	Status int         `json:"status"`
	Header http.Header `json:"header"`
}

func observePlain(res *http.Response, a *Attempt) Observer {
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

func (d *digester) Write(p []byte) (int, error) {
	if d.room -= int64(len(p)); d.room < 0 {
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

func replayPlain(w http.ResponseWriter, reply []byte) {
	line, body, _ := bytes.Cut(reply, []byte("\n"))
	head := replyHead{Status: http.StatusInternalServerError}
	_ = json.Unmarshal(line, &head) // the store has authenticated what observePlain wrote
	maps.Copy(w.Header(), head.Header)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(head.Status)
	_, _ = w.Write(body)
}
