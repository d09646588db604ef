package mcp

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/gate"
	"github.com/countersign-proxy/countersign/store"
)

// request is one HTTP request to an MCP gate.
type request struct {
	*gate.Inbound
	config  *Config
	arrived time.Time

	id    gjson.Result // of the message, unless it is a notification or a batch
	call  toolCall
	draft *gate.Draft // once the call is known to be gated
	round round
}

// Read decides from the body, whatever the content type says.
func (p *protocol) Read(in *gate.Inbound) (gate.Message, *api.Problem) {
	if in.Agent == "" {
		return gate.Message{Pass: true}, nil // discovery
	}
	r := &request{Inbound: in, config: &p.Config, arrived: time.Now()}
	// The transport still asks for gzip, and decodes the reply before it is read here.
	delete(in.Header, "Accept-Encoding")

	if in.Request.URL.EscapedPath() != p.Path {
		return r.malformed(http.StatusNotFound, faultf(invalidRequest, "this gate serves MCP at %s, and nothing else", p.Path))
	}
	switch in.Request.Method {
	case http.MethodPost:
		return r.readPost()
	case http.MethodGet, http.MethodDelete:
		return r.readBodyless()
	}
	return r.malformed(http.StatusMethodNotAllowed, faultf(invalidRequest, "MCP uses POST, GET and DELETE"))
}

func (r *request) readBodyless() (gate.Message, *api.Problem) {
	if len(r.Body) > 0 {
		return r.malformed(http.StatusBadRequest, faultf(invalidRequest, "only a POST may have a body"))
	}
	if f := checkMirrors(r.Header, &envelope{}); f != nil {
		return r.malformed(http.StatusBadRequest, f)
	}
	m := gate.Message{Pass: true, Endless: r.Request.Method == http.MethodGet}
	switch {
	case m.Endless && r.Header.Get(headerResume) != "":
		m.Observe = r.observeResumed
	case !m.Endless && r.session() != "":
		return m, r.cancel(wholeSession)
	}
	return m, nil
}

func (r *request) readPost() (gate.Message, *api.Problem) {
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
	if messages[0].method == methodCall {
		return r.readToolCall(messages[0].params)
	}
	return r.readOthers(messages)
}

func (r *request) readToolCall(params gjson.Result) (gate.Message, *api.Problem) {
	var f *fault
	if r.call, f = readCall(params, r.config.BindMeta); f != nil {
		return r.malformed(http.StatusBadRequest, f)
	}
	m := gate.Message{
		Arguments: within(r.Body, r.call.arguments), Fields: r.call.fields,
		Revise: r.revise, Hold: r.hold, Refuse: r.refuse, Observe: r.observeCall, Replay: r.replay,
	}
	m.CallID, m.Flaw = r.callID()
	if r.config.TrustReadOnlyHints && r.Gate.Policy.MatchName(r.call.name) == nil {
		m.Hinted = r.hinted()
	}
	return m, nil
}

func (r *request) callID() (string, *api.Problem) {
	id, header := r.call.callID, r.Request.Header["Countersign-Call-Id"]
	switch {
	case id.Type == gjson.Null:
		return "", nil
	case id.Str == "":
		return "", gate.Problem(gate.BadRequest, `The call ID is refused: _meta["`+metaCallID+`"] must be a string that is not empty.`)
	case header != nil && header[0] != id.Str:
		return "", gate.Problem(gate.BadRequest, "The call ID is refused: the header gives one, and _meta another. Send only one.")
	}
	return strings.Clone(id.Str), nil
}

func (r *request) revise(d *gate.Draft) error {
	r.draft = d
	if err := r.continueRound(d); err != nil {
		return err
	}
	// The evidence then shows that a person was asked about a read-only tool.
	if d.Verdict.Approvals > 0 && !d.Verdict.ReadOnly {
		d.Verdict.ReadOnly = r.hinted()
	}
	return nil
}

// readOthers passes messages that call no tool.
func (r *request) readOthers(messages []envelope) (gate.Message, *api.Problem) {
	for _, e := range messages {
		if _, defined := definedMethods[e.method]; !defined && e.method != "" && !slices.Contains(r.config.PassMethods, e.method) {
			return r.malformed(r.statusOfUnknownMethod(),
				faultf(methodNotFound, "no MCP revision defines the method %.60q, and the gate has no pass_method for it", e.method))
		}
	}
	m := gate.Message{Pass: true}
	var lists []requestID
	for _, e := range messages {
		switch e.method {
		case methodCancel:
			if id := idOf(e.params.Get("requestId")); id != "" {
				if p := r.cancel(id); p != nil {
					return m, p
				}
			}
		case methodList:
			lists = append(lists, idOf(e.id))
		case methodListen:
			m.Endless = true
		}
	}
	if lists != nil {
		m.Observe = func(res *http.Response, _ *gate.Attempt) gate.Observer { return r.observeLists(res, lists) }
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
	for _, part := range append([]string{r.Gate.Name, r.Agent}, parts...) {
		name = append(append(strconv.AppendInt(name, int64(len(part)), 10), ':'), part...)
	}
	return store.Record{Kind: kind, Name: approval.Sum(name).String()}
}
