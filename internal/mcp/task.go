package mcp

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/store"
)

// A task, in the tasks extension of 2026-07-28, is a stored call that the gate
// runs on approval. It has no state but the call's, so it is durable once that is.

const (
	tasksExtension = `extensions.io\.modelcontextprotocol/tasks`
	tasksDeclared  = `io\.modelcontextprotocol/clientCapabilities.` + tasksExtension

	pollInterval   = 2 * time.Second
	keepServerTask = 30 * 24 * time.Hour
)

// offersTasks reports whether the gate gives a task for a call that must wait.
func (r *request) offersTasks() bool { return r.Gate.Options.Resume != "" && r.Gate.CanRunAlone() }

// declareTasks amends the reply to a server/discover.
func declareTasks(reply []byte) []byte {
	if capabilities := gjson.GetBytes(reply, "result.capabilities"); !capabilities.IsObject() || capabilities.Get(tasksExtension).Exists() {
		return reply
	}
	return set(reply, "result.capabilities."+tasksExtension, []byte("{}"))
}

// takesTask reports whether the client could be given a task for this request.
func (r *callRequest) takesTask() bool {
	return r.Arrived == nil && r.offersTasks() && r.version() >= stateless && r.params.meta.Get(tasksDeclared).IsObject()
}

// taskPrefix tells the gate's tasks from the server's, and from those of a gate behind it.
func (r *request) taskPrefix() string { return "countersign:" + r.Gate.Name + ":" }

type task struct {
	ResultType    string          `json:"resultType"`
	ID            string          `json:"taskId"`
	Status        string          `json:"status"`
	StatusMessage string          `json:"statusMessage,omitempty"`
	CreatedAt     time.Time       `json:"createdAt"`
	LastUpdatedAt time.Time       `json:"lastUpdatedAt"`
	TTL           int64           `json:"ttlMs"`
	PollInterval  int64           `json:"pollIntervalMs"`
	Result        json.RawMessage `json:"result,omitempty"`
	Error         json.RawMessage `json:"error,omitempty"`
}

func (r *request) taskOf(c *approval.Call, status, message string) *task {
	ttl := c.Requirement.PendingTTL + c.Requirement.ApprovalTTL + time.Duration(r.Gate.Options.AnswerTimeout) + r.Gate.ReplyLifetime()
	return &task{
		ResultType: "complete", ID: r.taskPrefix() + c.Ref, Status: status, StatusMessage: message,
		CreatedAt:     c.OpenedAt.UTC(),
		LastUpdatedAt: slices.MaxFunc([]time.Time{c.OpenedAt, c.ApprovedAt, c.StartedAt, c.EndedAt}, time.Time.Compare).UTC(),
		TTL:           ttl.Milliseconds(), PollInterval: pollInterval.Milliseconds(),
	}
}

// announceTask returns the task that stands in place of this refusal, or nil.
func (r *callRequest) announceTask(p *api.Problem) *task {
	if code := approval.Code(p.Code); !r.isTask || code != approval.Wait && code != approval.InProgress {
		return nil
	}
	c, _ := r.Own(p.Ref)
	if c == nil || !c.Task {
		return nil
	}
	t := r.taskOf(c, "working", waitingFor(c.State, p.ReviewURL))
	t.ResultType = "task"
	return t
}

// taskHooks answer a request about one of the gate's tasks.
type taskHooks struct {
	call.PlainHooks
	*request
	method string
	call   *approval.Call
}

// isAboutOwnTask reports whether the gate, and not the server, must answer a message.
func (r *request) isAboutOwnTask(e *envelope) bool {
	return (e.method == methodTaskGet || e.method == methodTaskUpdate || e.method == methodTaskCancel) &&
		r.id.Exists() && strings.HasPrefix(e.params.Get("taskId").Str, r.taskPrefix())
}

func (r *request) readTaskRequest(e *envelope) (call.Message, *api.Problem) {
	if !e.params.Get("_meta." + tasksDeclared).IsObject() {
		f := errorf(missingCapability, "it does not declare the tasks extension")
		f.Data = set(nil, "requiredCapabilities."+tasksExtension, []byte("{}"))
		return r.malformed(http.StatusBadRequest, f)
	}
	h := &taskHooks{request: r, method: e.method}
	m := call.Message{Kind: call.Inquiry, Hooks: h, Ref: strings.TrimPrefix(e.params.Get("taskId").Str, r.taskPrefix())}
	c, p := r.Own(m.Ref)
	if p == nil && !c.Task {
		p = call.Problem(call.NotFound, "")
	}
	if p != nil {
		return m, p
	}
	h.call = c
	switch id, err := r.Store.Get(r.serverTask(c.Ref)); {
	case err == nil:
		return h.handOver(string(id)), nil
	case !errors.Is(err, store.ErrNotFound):
		return m, call.Problem(call.StoreUnavailable, "")
	case e.method == methodTaskCancel && !c.State.Ended():
		m.Kind = call.Withdrawal
	case e.method == methodTaskGet && c.State.Ended():
		m.Kind = call.Resumption // which for an ended call only fetches its reply
	}
	return m, nil
}

func (h *taskHooks) acknowledge() api.Response {
	return h.respond(http.StatusOK, response{Result: json.RawMessage(`{"resultType":"complete"}`)})
}

// Describe answers for a task that has not ended. The gate's tasks never ask for
// input, so an update has nothing to change.
func (h *taskHooks) Describe(s *api.Status) api.Response {
	if h.method != methodTaskGet {
		return h.acknowledge()
	}
	message := waitingFor(h.call.State, s.ReviewURL)
	if s.Barred != "" {
		message = "Countersign: the call is approved, but has not run. " + s.Barred
	}
	return h.respond(http.StatusOK, response{Result: h.taskOf(h.call, "working", message)})
}

// Refusal ends a task whose call has ended with no reply to give. The task is then
// completed, with an error result, so that the model reads why.
func (h *taskHooks) Refusal(p *api.Problem) api.Response {
	code := approval.Code(p.Code)
	switch {
	case code == call.NotFound:
		return h.respond(http.StatusOK, response{Error: errorf(invalidParams, "This agent has no task with that ID.")})
	case h.method == methodTaskCancel && (code == approval.InProgress || code == approval.AlreadyExecuted || code == approval.OutcomeUnknown):
		return h.acknowledge() // it came too late, as the task's status will show
	case h.method != methodTaskGet || h.call == nil:
		return h.respond(http.StatusOK, response{Error: errorf(internalError, "%s", p.Detail)})
	case code != h.call.State.Code():
		return h.respond(http.StatusOK, response{Result: h.taskOf(h.call, "working", p.Detail)}) // a freeze, say
	case h.call.Withdrawn():
		return h.respond(http.StatusOK, response{Result: h.taskOf(h.call, "cancelled", "Countersign: the call was withdrawn, and did not run.")})
	}
	return h.complete(p)
}

func (h *taskHooks) complete(p *api.Problem) api.Response {
	t := h.taskOf(h.call, "completed", "")
	t.Result, _ = json.Marshal(errorResultOf(p, stateless)) // it can't fail
	return h.respond(http.StatusOK, response{Result: t})
}

// Replay gives the server's own result or error.
func (h *taskHooks) Replay(reply []byte) api.Response {
	p := call.Problem(approval.AlreadyExecuted, "")
	p.Ref = h.call.Ref
	if body.CheckJSON(reply, maxAmendedDepth) != nil {
		p.Detail = "The call ran, but the server's reply is not JSON that a task can hold. To read it, " + howToResume(p.Ref) + "."
		return h.complete(p)
	}
	message := gjson.ParseBytes(tellEdit(reply, "", h.Edit))
	t := h.taskOf(h.call, "completed", "")
	switch failure, result := message.Get("error"), message.Get("result"); {
	case failure.Type != gjson.Null:
		t.Status, t.StatusMessage, t.Error = "failed", failure.Get("message").Str, json.RawMessage(failure.Raw)
	case result.Get("resultType").Str == "input_required":
		p.Detail = "The tool has not finished: it needs more input. To give that, " + howToResume(p.Ref) + "."
		return h.complete(p)
	default:
		t.Result = json.RawMessage(result.Raw)
	}
	return h.respond(http.StatusOK, response{Result: t})
}

// serverTask names the record of the ID of the task with which the server answered the gate's own.
func (r *request) serverTask(ref string) store.Record { return r.record("mcp-server-task", ref) }

// keepServerTask comes before the attempt is finished, so no poll finds the call ended and the record missing.
func (r *callRequest) keepServerTask(ref string, id gjson.Result) {
	if c, _ := r.Own(ref); c != nil && c.Task && id.Str != "" {
		_ = r.Store.Put(r.serverTask(ref), []byte(id.Str), keepServerTask) // if this fails, so does the finish
	}
}

// handOver passes the request to the server, under the ID that it knows.
func (h *taskHooks) handOver(id string) call.Message {
	if h.Header[headerName] != nil {
		h.Header.Set(headerName, encodeMirror(id))
	}
	other := h.instead(set(h.Body, "params.taskId", quote(id)))
	return call.Message{Kind: call.Passthrough, Hooks: handedOver{task: h}, Instead: other.Inbound}
}

type handedOver struct {
	call.PlainHooks
	task *taskHooks
}

func (h handedOver) Refusal(p *api.Problem) api.Response { return h.task.Refusal(p) }

func (h handedOver) Amend(res *http.Response) {
	t := h.task
	amend(res, func(reply []byte) []byte {
		if !gjson.GetBytes(reply, "result.taskId").Exists() {
			return reply
		}
		return tellEdit(set(reply, "result.taskId", quote(t.taskPrefix()+t.call.Ref)), "result.", t.EditOf(t.call))
	}, idOf(t.id))
}
