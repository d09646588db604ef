package mcp

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/tidwall/sjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// typedResults is the first revision in which a result must say its type.
const typedResults = "2026-07-28"

// advice replaces the gate's usual words where they speak of HTTP. A model sees
// only a tool and its arguments.
var advice = map[approval.Code]string{
	approval.Wait: "This call did not run: it is waiting for a person's approval. Tell the user, with the review link. " +
		"Once it is approved, call the tool again with exactly the same arguments. Do not say that it is done.",
	approval.BindingMismatch: "The arguments match this call ID, but the tool, another parameter or the user's token does not, so it did not run. " +
		"Make the original call exactly, or ask for this one with a new call ID.",
}

const adviceOnEdit = "A person approved other arguments in place of these, so this call did not run. " +
	"To run the approved ones, call the tool again with exactly those arguments, in the same order."

type response struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Result  *errorResult    `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

// errorResult has no structuredContent, which a client would hold against the tool's output schema.
type errorResult struct {
	ResultType string        `json:"resultType,omitempty"`
	IsError    bool          `json:"isError"`
	Content    []textContent `json:"content"`
	Meta       struct {
		Problem *api.Problem `json:"countersign/problem"` // for programs, which can't see the headers
	} `json:"_meta"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// Refusal answers a well-formed call with an error result and HTTP 200. That is
// the one form that every client hands to the model.
func (r *callRequest) Refusal(p *api.Problem) api.Response {
	p.Detail = cmp.Or(advice[approval.Code(p.Code)], p.Detail)
	if p.ApprovedBody != nil {
		p.Detail = adviceOnEdit
	}
	result := &errorResult{IsError: true, Content: []textContent{{"text", wording.Refusal(p)}}}
	result.Meta.Problem = p
	if cmp.Or(r.params.version, r.Header.Get(headerVersion)) >= typedResults {
		result.ResultType = "complete"
	}
	return r.respond(http.StatusOK, response{Result: result})
}

// malformedHooks answer with a JSON-RPC error.
type malformedHooks struct {
	call.PlainHooks
	*request
	status, code int // of HTTP and of JSON-RPC
}

// malformed refuses a request that is not a well-formed message.
func (r *request) malformed(status int, f *rpcError) (call.Message, *api.Problem) {
	m := call.Message{Hooks: malformedHooks{request: r, status: status, code: f.Code}}
	return m, call.Problem(call.BadRequest, "Countersign did not send this request: "+f.Message+".")
}

func (h malformedHooks) Refusal(p *api.Problem) api.Response {
	res := h.respond(h.status, response{Error: &rpcError{h.code, p.Detail}})
	if h.status == http.StatusMethodNotAllowed {
		res.Header.Set("Allow", "GET, POST, DELETE")
	}
	return res
}

func (r *request) respond(status int, res response) api.Response {
	res.JSONRPC, res.ID = "2.0", json.RawMessage(r.id.Raw)
	return api.JSON(status, "application/json", res)
}

// Replay gives a retry the stored reply, under the retry's own id.
func (r *callRequest) Replay(reply []byte) api.Response {
	reply, _ = sjson.SetRawBytes(reply, "id", []byte(r.id.Raw)) // only a reply with an id is stored
	return api.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: reply}
}
