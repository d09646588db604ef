package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/store"
)

// A gate with resume adds this tool to the server's. It runs a stored call on the caller's session.
const (
	resumeTool       = "countersign_resume"
	resumeDefinition = `{"name":"` + resumeTool + `","title":"Resume an approved call",` +
		`"description":"Runs an earlier tool call that had to wait for a person's approval, with exactly the approved arguments, and returns that tool's result. ` +
		`Use it in place of repeating the call. It can't approve anything: if the call is still waiting, it says so.",` +
		`"inputSchema":{"type":"object","properties":{"ref":{"type":"string","description":"The Ref in the answer that said the call was waiting."}},` +
		`"required":["ref"],"additionalProperties":false}}`
)

func howToResume(ref string) string {
	return fmt.Sprintf(`call the tool %s with {"ref":%q}`, resumeTool, ref)
}

func (*protocol) HowToResume(ref string) string { return howToResume(ref) }

// listResumeTool amends the reply to a tools/list.
func listResumeTool(reply []byte) []byte {
	tools := gjson.GetBytes(reply, "result.tools")
	if !tools.IsArray() || tools.Get(`#(name=="`+resumeTool+`")`).Exists() {
		return reply
	}
	return set(reply, "result.tools.-1", []byte(resumeDefinition))
}

// set returns checked JSON with a raw value at that path or, if it has no place for one, as it was.
func set(message []byte, path string, raw []byte) []byte {
	if changed, err := sjson.SetRawBytes(message, path, raw); err == nil {
		return changed
	}
	return message
}

// readResume reads a call of the resume tool.
func (r *callRequest) readResume() (call.Message, *api.Problem) {
	ref := r.params.arguments.Get("ref").Str
	m := call.Message{Kind: call.Resumption, Hooks: r, Ref: ref}
	switch {
	case ref == "" || len(r.params.arguments.Map()) > 1:
		return m, call.Problem(call.BadRequest, resumeTool+` takes one argument, as in {"ref":"REF"}: the gate has the call's own. To run other arguments, call the tool itself.`)
	case r.params.state.Exists() || r.params.inputs.Exists():
		return r.readNextRound(m)
	}
	return m, nil
}

// If a resumed call is answered with input_required, the client repeats its own
// request, which names only the ref. So the gate keeps the call for that round.
type continuable struct {
	Arguments store.Arguments
	Edited    bool
}

func (r *request) continuable(ref string) store.Record { return r.record("mcp-continuable", ref) }

// keepForNextRound ignores the store's errors: the client is then told to call the tool itself.
func (r *callRequest) keepForNextRound(ref string) {
	if r.Arrived == nil || r.round == nil {
		return
	}
	a := store.Arguments{Binding: *r.round.binding, Body: within(r.Body, r.params.arguments), Passed: r.mirrors()}
	value, _ := json.Marshal(continuable{a, r.Edit != nil}) // it can't fail
	_ = r.Store.Put(r.continuable(ref), value, r.round.keep)
}

// readNextRound reads the round as if the client had called the tool itself. It
// is a call of its own, with no approval but what any later round has.
func (r *callRequest) readNextRound(m call.Message) (call.Message, *api.Problem) {
	var kept continuable
	value, err := r.Store.Get(r.continuable(m.Ref))
	switch {
	case errors.Is(err, store.ErrNotFound):
		return m, call.Problem(call.NotFound, "No call with that ref is waiting for input. Call the tool itself.")
	case err != nil || json.Unmarshal(value, &kept) != nil:
		return m, call.Problem(call.StoreUnavailable, "")
	case !r.Stored.Reserve(int64(len(kept.Arguments.Body))):
		return m, call.Problem(call.Overloaded, "")
	}
	a := &kept.Arguments
	a.Binding.Fields = slices.DeleteFunc(a.Binding.Fields, isOfRound)
	for _, f := range r.params.fields {
		if isOfRound(f) {
			a.Binding.Fields = append(a.Binding.Fields, f)
		}
	}
	next := r.instead(r.config.write(a, r.Header, r.Body))
	if kept.Edited {
		next.Edit = &call.Edit{SHA256: approval.Sum(a.Body), Body: a.Body}
	}
	m, p := next.readPost()
	m.Instead = next.Inbound
	return m, p
}

// instead returns the request with another body.
func (r *request) instead(payload []byte) *request {
	in, other := *r.Inbound, *r
	in.Body, other.Inbound = payload, &in
	return &other
}

// Amend tells the model of an edit.
func (r *callRequest) Amend(res *http.Response) {
	if r.Edit != nil {
		amend(res, func(reply []byte) []byte { return tellEdit(reply, "", r.Edit) }, idOf(r.id))
	}
}

// tellEdit adds a notice to the result or error under that path of a message. It
// comes last, so that a program finds the tool's own content where it expects to.
func tellEdit(message []byte, path string, edit *call.Edit) []byte {
	if edit == nil || body.CheckJSON(message, maxAmendedDepth) != nil {
		return message
	}
	notice := "Countersign (edited): A person changed this call before approving it, so it did not run with your arguments. Tell the user."
	if edit.Body != nil {
		notice += "\nArguments that ran: " + string(edit.Body)
	}
	if failure := gjson.GetBytes(message, path+"error.message"); failure.Type == gjson.String {
		return set(message, path+"error.message", quote(failure.Str+"\n"+notice))
	}
	if !gjson.GetBytes(message, path+"result.content").IsArray() {
		return message // it asks for input or gives a task, and the result is yet to come
	}
	item, _ := json.Marshal(textContent{"text", notice}) // it can't fail
	message = set(message, path+"result.content.-1", item)
	return set(message, path+"result._meta.countersign/edited", quote(edit.SHA256.String()))
}

// byRefHooks answer in plain HTTP, with the server's reply as it was stored.
type byRefHooks struct{ call.PlainHooks }

func (*protocol) ByRef() call.Hooks { return byRefHooks{} }

func (byRefHooks) Replay(reply []byte) api.Response {
	return api.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: reply}
}
