package mcp

import (
	"encoding/json"
	"net/http"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// stateless is the first revision that has no sessions, and in which a result must say its type.
const stateless = "2026-07-28"

// advice replaces the gate's usual words where they speak of HTTP. A model sees
// only a tool and its arguments.
func advice(p *api.Problem) string {
	const waits = "This call did not run: it is waiting for a person's approval. Tell the user, with the review link. "
	const edited = "A person approved other arguments in place of these, so this call did not run. To run the approved ones, "
	repeat := "call the tool again with exactly the same arguments"
	if p.ResumeURL != "" {
		repeat = howToResume(p.Ref)
	}
	switch code := approval.Code(p.Code); {
	case code == approval.Wait && p.RunsOnApproval:
		return waits + "The gate will run it as soon as it is approved. For its result, " + repeat + " later. Do not say that it is done."
	case code == approval.Wait:
		return waits + "Once it is approved, " + repeat + ". Do not say that it is done."
	case code == approval.BindingMismatch && p.SHA256 != "":
		return "The arguments match this call ID, but the tool, another parameter or the user's token does not, so it did not run. " +
			"Make the original call exactly, or ask for this one with a new call ID."
	case p.ApprovedBody != nil && p.ResumeURL != "":
		return edited + repeat + "."
	case p.ApprovedBody != nil:
		return edited + "call the tool again with exactly those arguments, in the same order."
	}
	return p.Detail
}

type response struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Result  any             `json:"result,omitempty"`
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

func errorResultOf(p *api.Problem, version string) *errorResult {
	p.Detail = advice(p)
	result := &errorResult{IsError: true, Content: []textContent{{"text", wording.Refusal(p)}}}
	result.Meta.Problem = p
	if version >= stateless {
		result.ResultType = "complete"
	}
	return result
}

// Refusal answers a well-formed call with an error result and HTTP 200. That is
// the one form that every client hands to the model. A 401 is for the client itself.
func (r *callRequest) Refusal(p *api.Problem) api.Response {
	if r.Alone || p.Code == string(call.Unauthenticated) {
		return r.PlainHooks.Refusal(p)
	}
	if r.challenge != nil && p.Code == string(call.NotSent) {
		p.Status = r.challenge.Status
		res := p.Response()
		res.Header["Www-Authenticate"] = r.challenge.Header["Www-Authenticate"]
		return res
	}
	if t := r.announceTask(p); t != nil {
		return r.respond(http.StatusOK, response{Result: t})
	}
	return r.respond(http.StatusOK, response{Result: errorResultOf(p, r.version())})
}

// malformedHooks answer with a JSON-RPC error.
type malformedHooks struct {
	call.PlainHooks
	*request
	status int // of HTTP
	cause  *rpcError
}

// malformed refuses a request that is not a well-formed message.
func (r *request) malformed(status int, f *rpcError) (call.Message, *api.Problem) {
	m := call.Message{Hooks: malformedHooks{request: r, status: status, cause: f}}
	return m, call.Problem(call.BadRequest, "Countersign did not send this request: "+f.Message+".")
}

func (h malformedHooks) Refusal(p *api.Problem) api.Response {
	res := h.respond(h.status, response{Error: &rpcError{h.cause.Code, p.Detail, h.cause.Data}})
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
	return byRefHooks{}.Replay(tellEdit(set(reply, "id", []byte(r.id.Raw)), "", r.Edit))
}
