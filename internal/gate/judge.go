package gate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/store"
)

// Judgement is what a gate's policy makes of some arguments.
type Judgement struct {
	Verdict policy.Verdict
	Terms   approval.Terms
	Barred  *api.Problem // why they may never run, if so
}

// Judge applies the policy to arguments that have been bound and checked.
func (g *Gate) Judge(a *store.Arguments) Judgement {
	return g.judgement(a.Binding.Agent, g.Policy.Judge(g.input(a, false)))
}

// Explain is Judge, with the rules that it tried.
func (g *Gate) Explain(a *store.Arguments) (Judgement, []policy.Step) {
	verdict, steps := g.Policy.Explain(g.input(a, false))
	return g.judgement(a.Binding.Agent, verdict), steps
}

// examine judges an agent's message, whose arguments may have a flaw.
func (g *Gate) examine(a *store.Arguments, m *Message) (_ policy.Verdict, flaw *api.Problem) {
	in, flaw := g.input(a, m.Hinted), m.Flaw
	if m.Unchecked {
		if in.BodyUnknown = true; in.Tool != nil && in.Tool.ReadOnly {
			if v := g.Policy.Judge(in); v.Effect == policy.Forward {
				return v, nil // whatever the arguments are
			}
		}
		flaw = g.Protocol.Check(g, &a.Binding, a.Body)
	}
	// No rule reads flawed arguments, which it might take otherwise than the tool.
	in.BodyUnknown = flaw != nil
	return g.Policy.Judge(in), flaw
}

func (g *Gate) input(a *store.Arguments, hinted bool) policy.Input {
	tool, name := g.Protocol.Match(g.Policy, &a.Binding)
	return policy.Input{
		Tool: tool, Name: name, Agent: a.Binding.Agent, RawQuery: a.Binding.Query,
		ContentType: contentTypeOf(&a.Binding), Args: a.Body, BodyUnknown: a.Unseen, Hinted: hinted,
	}
}

func (g *Gate) judgement(agent string, v policy.Verdict) Judgement {
	j := Judgement{Verdict: v, Terms: g.terms}
	j.Terms.Requirement = approval.Requirement{
		Effect: evidence.Ask, Approvals: v.Approvals, From: v.From, Rule: v.Rule, Notify: v.Notify,
		Provisional: v.Provisional, PendingTTL: v.PendingTTL, ApprovalTTL: v.ApprovalTTL,
	}
	if v.NotOwner {
		j.Terms.Excluded = g.People.Owner(agent)
	}
	switch v.Effect {
	case evidence.Ask:
	case evidence.Allow, policy.Forward:
		j.Terms.Effect = evidence.Allow
	case evidence.Deny:
		j.Barred = Problem(approval.Denied, "")
	case policy.Ambiguous:
		j.Barred = Problem(BadRequest, "A rule reads something in this request that has two meanings, so it did not run. Send each name once, in one spelling.")
	default:
		j.Barred = Problem(approval.PolicyError, "")
	}
	if j.Barred != nil {
		j.Barred.Reason = v.Message
	}
	return j
}

// Subject names the call that these arguments would open.
func (j *Judgement) Subject(b *approval.Binding, callID string, tls bool) approval.Subject {
	return approval.Subject{
		Agent: b.Agent, CallID: callID, Gate: b.Gate, Tool: j.Verdict.Tool, ReadOnly: j.Verdict.ReadOnly,
		Method: b.Method, Host: b.Host, Path: b.Path, TLS: tls,
	}
}

// Edited returns the arguments with an approver's edit. For MCP, compact
// arguments stay compact: a client writes them again for each request, so it
// could never send the approver's spaces.
func (g *Gate) Edited(a *store.Arguments, body []byte) (*store.Arguments, *api.Problem) {
	var was, edit bytes.Buffer
	if g.IsMCP() && json.Compact(&edit, body) == nil && (json.Compact(&was, a.Body) != nil || was.Len() == len(a.Body)) {
		body = edit.Bytes()
	}
	return g.withBody(a, body)
}

// withBody returns the arguments with another body.
func (g *Gate) withBody(a *store.Arguments, body []byte) (*store.Arguments, *api.Problem) {
	if int64(len(body)) > g.Options.MaxBody {
		return nil, g.tooLarge()
	}
	if p := g.Protocol.Check(g, &a.Binding, body); p != nil {
		return nil, p
	}
	edited := *a
	edited.Binding.SHA256, edited.Body, edited.Unseen = approval.Sum(body), body, false
	return &edited, nil
}

// Expect binds the request that an advance approval describes, as the gate
// will bind it when it comes.
func (g *Gate) Expect(a *api.Approval) (*store.Arguments, *api.Problem) {
	args, header, err := g.expectTarget(a)
	if err != nil {
		return nil, Problem(BadRequest, "The approval is refused: "+err.Error()+".")
	}
	fields, p := g.boundFields(header)
	if p != nil {
		return nil, p
	}
	args.Binding.Fields = slices.Concat(fields, args.Binding.Fields)
	if a.Body == nil {
		return args, nil
	}
	return g.withBody(args, a.Body)
}

func (g *Gate) expectTarget(a *api.Approval) (*store.Arguments, http.Header, error) {
	if err := checkCallID(a.CallID); err != nil {
		return nil, nil, fmt.Errorf("call_id: %w", err)
	}
	fields, err := g.Protocol.Expect(g, a)
	if err != nil {
		return nil, nil, err
	}
	method := cmp.Or(a.Method, http.MethodPost)
	if !httpguts.ValidHeaderFieldName(method) || len(method) > 32 || method != strings.ToUpper(method) {
		return nil, nil, errors.New("method must be an HTTP method, in capitals")
	}
	u, err := url.Parse(a.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.Fragment != "" {
		return nil, nil, errors.New("url must be the whole http or https URL that the agent will call, with no user or fragment")
	}
	u.Path = cmp.Or(u.Path, "/")
	if err := checkTarget(u.Host, u); err != nil {
		return nil, nil, fmt.Errorf("url: %w", err)
	}
	digest, err := ExpectedDigest(a.SHA256, a.Body)
	if err != nil {
		return nil, nil, err
	}
	empty := digest == approval.Sum(nil)
	header, err := g.expectHeader(a, empty && len(fields) == 0)
	return &store.Arguments{Unseen: !empty, Binding: approval.Binding{
		Agent: a.Agent, Gate: g.Name, Method: method, Host: boundHost(u.Host, u.Scheme == "https"),
		Path: u.EscapedPath(), Query: u.RawQuery, SHA256: digest, Fields: fields,
	}}, header, err
}

// ExpectedDigest returns the digest that an advance approval gives outright,
// through its body, or both ways if they agree.
func ExpectedDigest(text string, body []byte) (approval.Digest, error) {
	if text == "" && body == nil {
		return approval.Digest{}, errors.New("give sha256 or body_base64, which is \"\" for no body")
	}
	if text == "" {
		return approval.Sum(body), nil
	}
	digest, err := approval.ParseDigest(text)
	if err == nil && body != nil && digest != approval.Sum(body) {
		err = errors.New("the digest given is not that of the body given")
	}
	return digest, err
}

func (g *Gate) expectHeader(a *api.Approval, bodyless bool) (http.Header, error) {
	header := http.Header{}
	for name, value := range a.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("headers: %.80q is not a valid header", name)
		}
		if g.headers.treatment(http.CanonicalHeaderKey(name)) != bind {
			return nil, fmt.Errorf("headers: this gate does not bind %.80s, so an approval can't cover it; leave it out, or add it to bind_header", name)
		}
		header.Add(name, strings.Trim(value, " \t"))
	}
	switch {
	case a.ContentType != nil && *a.ContentType != "":
		header.Set("Content-Type", *a.ContentType)
	case a.ContentType == nil && header["Content-Type"] == nil && !bodyless:
		header.Set("Content-Type", "application/json")
	}
	return header, nil
}

// saysJSON reports whether the arguments with this binding say that they are JSON.
func saysJSON(b *approval.Binding) bool {
	return b.Field(approval.MCP, "name") != "" || body.IsJSON(contentTypeOf(b))
}
