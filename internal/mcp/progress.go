package mcp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
)

// Progress is the event stream on which a held request is told that it waits.
// Its status and header have been sent, so as a ResponseWriter it makes an
// event of whatever response comes in the end.
type Progress struct {
	w       http.ResponseWriter
	request *callRequest
	token   json.RawMessage
	sent    int

	header  http.Header // of the final response
	status  int
	written int    // of its body
	held    []byte // its body's start, if that may not be a reply
}

// ProgressOf returns nil unless the hooks are those of a call that takes progress
// notifications. Only a gate with resume sends them, since the client then gets
// neither the server's HTTP status nor the gate's final headers.
func ProgressOf(hooks call.Hooks, w http.ResponseWriter) *Progress {
	r, isCall := hooks.(*callRequest)
	if !isCall || r.Gate.Options.Resume == "" || r.Alone || !strings.Contains(strings.Join(r.Request.Header["Accept"], ","), eventStream) {
		return nil
	}
	token := r.params.meta.Get(metaProgress)
	if !validID(token) {
		return nil
	}
	return &Progress{w: w, request: r, token: json.RawMessage(token.Raw), header: http.Header{}}
}

// Notify tells the client what its call is waiting for.
func (p *Progress) Notify(c *approval.Call, reviewURL string) {
	if p.sent == 0 {
		p.w.Header().Set("Content-Type", eventStream)
		p.w.Header().Set("Cache-Control", "no-store")
		p.w.Header().Set("X-Accel-Buffering", "no")
	}
	p.sent++
	// Progress must rise with each notification, the server's own included, and those may start at 0.
	params := map[string]any{"progressToken": p.token, "progress": -0.001 / float64(p.sent), "message": waitingFor(c.State, reviewURL)}
	message, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "method": "notifications/progress", "params": params}) // it can't fail
	p.event(message)
	_ = http.NewResponseController(p.w).Flush()
}

// waitingFor words the state of a call that has not ended.
func waitingFor(state approval.State, reviewURL string) string {
	switch {
	case state == approval.Approved:
		return "Countersign: the call is approved, and the gate will run it as soon as the server takes it."
	case state != approval.Pending:
		return "Countersign: the call is approved, and the gate is running it."
	case reviewURL == "":
		return "Countersign: the call is waiting for a person's approval."
	}
	return "Countersign: the call is waiting for a person's approval. Review link: " + reviewURL
}

// Writes fail only if the client has gone, which ends the hold.
func (p *Progress) event(message []byte) {
	_, _ = fmt.Fprintf(p.w, "%s%s%s", startOfMessage, asData(message), endOfEvent)
}

// Header returns the final response's, of which the client gets only the gate's own, as trailers.
func (p *Progress) Header() http.Header { return p.header }

// WriteHeader sends nothing.
func (p *Progress) WriteHeader(status int) {
	if p.status == 0 && status >= http.StatusOK {
		p.status = status
	}
}

// Unwrap lets [http.ResponseController] flush the stream.
func (p *Progress) Unwrap() http.ResponseWriter { return p.w }

func (p *Progress) isJSON() bool {
	return p.status == http.StatusOK && hasType(p.header, "application/json")
}

func (p *Progress) isStream() bool { return p.status == http.StatusOK && isEventStream(p.header) }

func (p *Progress) Write(b []byte) (n int, err error) {
	p.WriteHeader(http.StatusOK)
	switch {
	case p.isStream():
		return p.w.Write(b)
	case !p.isJSON():
		p.held = append(p.held, b[:min(len(b), maxDeclinedBody-len(p.held))]...)
	case p.written == 0 && len(b) > 0:
		_, err = fmt.Fprintf(p.w, "%s%s", startOfMessage, asData(b))
	default:
		_, err = p.w.Write(asData(b))
	}
	p.written += len(b)
	return len(b), err
}

// Close follows a whole response.
func (p *Progress) Close() {
	switch {
	case p.isStream():
	case p.isJSON() && p.written > 0:
		_, _ = p.w.Write([]byte(endOfEvent))
	case json.Valid(p.held) && idOf(gjson.GetBytes(p.held, "id")) == idOf(p.request.id):
		p.event(p.held)
	default:
		p.event(p.request.Refusal(p.noReply()).Body)
	}
	call.LabelsAsTrailers(p.w.Header(), p.header)
}

// noReply words a response that holds no JSON-RPC reply, and whose status the client can't be given.
func (p *Progress) noReply() *api.Problem {
	labels, problem := call.LabelsIn(p.header), new(api.Problem)
	answered := fmt.Sprintf("The server answered with HTTP status %d and no result. ", p.status)
	switch labels.Status {
	case call.Declined:
		problem = call.Problem(call.NotSent, answered+"That means that it did nothing, and the approval still stands. To try again, "+howToResume(labels.Ref)+".")
	case call.Executed, call.Forwarded, call.Shadowed:
		problem = call.Problem(approval.OutcomeUnknown, answered+"The call may have run: tell the user, and do not repeat it until they have checked.")
	default:
		_ = json.Unmarshal(p.held, problem) // it is the gate's own
	}
	problem.Ref = cmp.Or(labels.Ref, problem.Ref)
	return problem
}
