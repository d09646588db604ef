package mcp

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/store"
)

// request is one HTTP request to an MCP gate.
type request struct {
	*call.Inbound
	Header  http.Header // those that the server will get
	config  *Config
	arrived time.Time
	id      gjson.Result // of the message, unless it is a notification or a batch
}

// callRequest is a request that holds a tools/call. It is that message's [call.Hooks].
type callRequest struct {
	call.PlainHooks
	*request
	params   toolCall
	round    *round        // nil unless the policy asks about the call or allows it
	isTask   bool          // a call that it opens is a task
	observer *callObserver // of its latest attempt

	// If the server refused the gate's own request for want of a session or a token, only its status can tell the client so.
	challenge *api.Response
}

// version is the revision that the client speaks, if it says.
func (r *callRequest) version() string { return cmp.Or(r.params.version, r.Header.Get(headerVersion)) }

// passHooks are the hooks of a message that calls no tool.
type passHooks struct {
	call.PlainHooks
	*request
	lists   []requestID // of the tools/list requests in it
	resumes bool        // it is a GET that resumes a stream

	firstPages, discoveries []requestID // of the requests to whose replies the gate adds its own tool, and its tasks
}

func (h *passHooks) Amend(res *http.Response) {
	if h.config.PinTools && (h.lists != nil || h.resumes) && res.StatusCode < http.StatusMultipleChoices {
		amendAll(res, h.pinnedOnly)
	}
	if h.firstPages != nil {
		amend(res, listResumeTool, h.firstPages...)
	}
	if h.discoveries != nil {
		amend(res, declareTasks, h.discoveries...)
	}
}

func (h *passHooks) Observe(res *http.Response, _ *call.Attempt) call.Observer {
	switch {
	case h.resumes:
		return h.observeResumed(res)
	case h.lists != nil:
		return h.observeLists(res, func(id requestID) bool { return slices.Contains(h.lists, id) })
	}
	return nil
}

// Read tells a call from other messages by the body, whatever the content type says.
func (p *protocol) Read(in *call.Inbound, header http.Header) (call.Message, *api.Problem) {
	r := &request{Inbound: in, Header: header, config: &p.Config, arrived: time.Now()}
	if in.Request.URL.EscapedPath() != p.Path {
		return r.malformed(http.StatusNotFound, errorf(invalidRequest, "this gate serves MCP at %s, and nothing else", p.Path))
	}
	if in.Gate.Stdio {
		if f := r.checkOrigin(); f != nil {
			return r.malformed(http.StatusForbidden, f)
		}
	}
	switch in.Request.Method {
	case http.MethodPost:
		return r.readPost()
	case http.MethodGet, http.MethodDelete:
		return r.readBodyless()
	}
	return r.malformed(http.StatusMethodNotAllowed, errorf(invalidRequest, "MCP uses POST, GET and DELETE"))
}

func (r *request) readBodyless() (call.Message, *api.Problem) {
	if len(r.Body) > 0 {
		return r.malformed(http.StatusBadRequest, errorf(invalidRequest, "only a POST may have a body"))
	}
	if f := checkMirrors(r.Header, &envelope{}); f != nil {
		return r.malformed(http.StatusBadRequest, f)
	}
	if r.Request.Method == http.MethodGet {
		return call.Message{Kind: call.Stream, Hooks: &passHooks{request: r, resumes: r.Header.Get(headerResume) != ""}}, nil
	}
	m := call.Message{Kind: call.Passthrough, Hooks: call.PlainHooks{}}
	if r.session() != "" {
		return m, r.cancel(wholeSession) // a DELETE ends the session
	}
	return m, nil
}

func (r *request) readPost() (call.Message, *api.Problem) {
	var room [1]envelope
	messages, f := readBody(room[:0], r.Body, r.Gate.Options.MaxJSONDepth)
	if len(messages) == 1 && validID(messages[0].id) {
		r.id = messages[0].id
	}
	if f == nil {
		f = checkCharset(r.Header)
	}
	for i := 0; f == nil && i < len(messages); i++ {
		f = checkMirrors(r.Header, &messages[i])
	}
	if f != nil {
		return r.malformed(http.StatusBadRequest, f)
	}
	if r.Gate.Stdio {
		if status, f := r.checkForStdio(&messages[0]); f != nil {
			return r.malformed(status, f)
		}
	}
	switch {
	case messages[0].method == methodCall:
		return r.readToolCall(messages[0].params)
	case r.isAboutOwnTask(&messages[0]):
		return r.readTaskRequest(&messages[0])
	}
	return r.readOthers(messages)
}

func (r *request) readToolCall(raw gjson.Result) (call.Message, *api.Problem) {
	params, f := readCall(raw, r.config.BindMeta)
	if f != nil {
		return r.malformed(http.StatusBadRequest, f)
	}
	c := &callRequest{request: r, params: params}
	if params.name == resumeTool && r.Gate.Options.Resume != "" && r.Arrived == nil {
		return c.readResume()
	}
	m := call.Message{Kind: call.ToolCall, Hooks: c, Arguments: within(r.Body, params.arguments), Fields: params.fields}
	if r.Gate.Stdio && !fitsOneLine(m.Arguments, m.Fields) {
		return m, call.Problem(call.BadRequest, "These arguments did not run: "+lineBreak+".")
	}
	m.CallID, m.Invalid = c.callID()
	m.Abortable = r.config.PassHangup && c.version() >= stateless
	m.Hinted = r.config.TrustReadOnlyHints && r.Gate.Policy.MatchName(params.name) == nil && c.hinted()
	return m, nil
}

func (r *callRequest) callID() (string, *api.Problem) {
	id, header := r.params.callID, r.Request.Header[call.CallIDHeader]
	switch {
	case id.Type == gjson.Null:
		return "", nil
	case id.Str == "":
		return "", call.Problem(call.BadRequest, `The call ID is refused: _meta["`+metaCallID+`"] must be a string that is not empty.`)
	case header != nil && header[0] != id.Str:
		return "", call.Problem(call.BadRequest, "The call ID is refused: the header gives one, and _meta another. Send only one.")
	}
	return strings.Clone(id.Str), nil
}

func (r *callRequest) Revise(d *call.Draft) error {
	if err := r.continueRound(d); err != nil {
		return err
	}
	// If the server calls the tool read-only, the evidence shows that a person was asked all the same.
	// A condition on read_only is the operator's word that only some of its calls are.
	if d.Verdict.Approvals > 0 && !d.Verdict.ReadOnly && !d.Verdict.Conditional {
		d.Verdict.ReadOnly = r.hinted()
	}
	r.isTask = d.Verdict.Effect == evidence.Ask && r.takesTask() && !d.Binding.HasCredential()
	d.Task, d.Passed = r.isTask, r.unbound
	return nil
}

// readOthers passes messages that call no tool.
func (r *request) readOthers(messages []envelope) (call.Message, *api.Problem) {
	for _, e := range messages {
		if _, defined := definedMethods[e.method]; !defined && e.method != "" && !slices.Contains(r.config.PassMethods, e.method) {
			return r.malformed(r.statusOfUnknownMethod(),
				errorf(methodNotFound, "no MCP revision defines the method %.60q, and the gate has no pass_method for it", e.method))
		}
	}
	hooks := &passHooks{request: r}
	m := call.Message{Kind: call.Passthrough, Hooks: hooks}
	for _, e := range messages {
		switch e.method {
		case methodCancel:
			if id := idOf(e.params.Get("requestId")); id != "" {
				if p := r.cancel(id); p != nil {
					return m, p
				}
			}
		case methodList:
			hooks.lists = append(hooks.lists, idOf(e.id))
			if r.Gate.Options.Resume != "" && e.params.Get("cursor").Str == "" {
				hooks.firstPages = append(hooks.firstPages, idOf(e.id))
			}
		case methodDiscover:
			if r.offersTasks() {
				hooks.discoveries = append(hooks.discoveries, idOf(e.id))
			}
		case methodListen:
			m.Kind = call.Stream
		}
	}
	return m, nil
}

// statusOfUnknownMethod is 404, as 2026-07-28 demands, except in a session:
// there, 404 tells the client that the session has ended.
func (r *request) statusOfUnknownMethod() int {
	switch {
	case r.session() == "":
		return http.StatusNotFound
	case r.id.Exists():
		return http.StatusOK
	}
	return http.StatusBadRequest
}

func (r *request) session() string { return r.Header.Get(headerSession) }

// record names something that belongs to this agent at this gate. The name is
// a digest, since a session's ID or a server's state can be a secret.
func (r *request) record(kind string, parts ...string) store.Record {
	var name []byte
	for _, part := range append([]string{r.Gate.Name, r.Agent.Name}, parts...) {
		name = append(append(strconv.AppendInt(name, int64(len(part)), 10), ':'), part...)
	}
	return store.Record{Kind: kind, Name: approval.Sum(name).String()}
}
