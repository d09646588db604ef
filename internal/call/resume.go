package call

import (
	"errors"
	"net/http"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/store"
)

// CallsPath is where a gate with resume serves an agent's own calls. It may
// follow any prefix, since a gate may be mounted under one.
const CallsPath = "/.countersign/calls/"

// Resolve binds and judges the request or, if that names a stored call, the call.
func (in *Inbound) Resolve() (*Judged, *Answer) {
	if in.Gate.Options.Resume != "" && !in.Public {
		if _, rest, found := strings.Cut(in.Request.URL.Path, CallsPath); found {
			return in.unread().route(rest)
		}
	}
	b, answer := in.Bind()
	switch {
	case answer != nil:
		return nil, answer
	case b.Message.Kind == Resumption:
		return b.resume(b.Message.Ref)
	case b.Message.Kind == Inquiry:
		return nil, b.status(b.Message.Ref)
	case b.Message.Kind == Withdrawal:
		return nil, b.withdraw(b.Message.Ref)
	}
	return b.Judge()
}

func (b *Bound) route(path string) (*Judged, *Answer) {
	ref, resumes := strings.CutSuffix(path, "/resume")
	switch method := b.Request.Method; {
	case len(b.Body) > 0, b.Upload != nil:
		return nil, b.Refuse(Problem(BadRequest, "This request takes no body: the gate has the call's bytes. To run other bytes, ask for them as a new call."))
	case resumes && method == http.MethodPost:
		return b.resume(ref)
	case !resumes && (method == http.MethodGet || method == http.MethodHead):
		return nil, b.status(ref)
	case !resumes && method == http.MethodDelete:
		return nil, b.withdraw(ref)
	}
	return nil, b.Refuse(Problem(BadRequest, "Use POST "+CallsPath+"REF/resume to run a call, and GET or DELETE "+CallsPath+"REF to read or withdraw it."))
}

// Own returns a call of this agent at this gate. It tells no other call from none.
func (in *Inbound) Own(ref string) (*approval.Call, *api.Problem) {
	const maxRef = 64
	var c *approval.Call
	err := store.ErrNotFound
	if len(ref) <= maxRef {
		c, err = in.Store.Call(ref)
	}
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && (c.Agent != in.Agent.Name || c.Gate != in.Gate.Name):
		return nil, Problem(NotFound, "")
	case err != nil:
		return nil, storeProblem(err)
	}
	return c, nil
}

func (b *Bound) resume(ref string) (*Judged, *Answer) {
	c, p := b.Own(ref)
	if p != nil {
		return nil, b.Refuse(p)
	}
	b.Ref = c.Ref
	if c.State.Ended() {
		return nil, b.recall(c)
	}
	j, answer := b.fromStore(c, evidence.ViaResume)
	if answer == nil {
		return j, nil
	}
	// The arguments may be missing because the call has moved on.
	switch now, _ := b.Own(ref); {
	case now == nil, now.State.Unspent():
		return nil, answer
	case now.State == approval.Running:
		return nil, b.Refuse(Problem(approval.InProgress, ""))
	default:
		return nil, b.recall(now)
	}
}

// recall answers for a call that has ended, with its stored reply if there is one.
// An end is final, so the store needs neither the call's arguments nor a verdict.
func (b *Bound) recall(c *approval.Call) *Answer {
	j := &Judged{Bound: b, Gated: true}
	j.request = store.Request{
		Request: approval.Request{Digests: c.Current, Terms: b.Gate.terms, Via: evidence.ViaResume, TraceID: traceID(b.Request.Header)},
		Subject: c.Subject, Replay: b.Gate.replaysByRef(),
	}
	b.Edit = b.EditOf(c)
	return j.Arrive()
}

// An Edit is what an approver put in place of the arguments that the agent sent.
type Edit struct {
	SHA256 approval.Digest
	Body   []byte // nil if the gate does not have it
}

// EditOf returns nil unless an edit of the call was approved.
func (in *Inbound) EditOf(c *approval.Call) *Edit {
	if c.Current.SHA256 == c.Proposed.SHA256 || c.State != approval.Approved && !c.State.Started() {
		return nil
	}
	edit := &Edit{SHA256: c.Current.SHA256}
	if args, p := in.load(c.Ref); p == nil && args.Binding.SHA256 == edit.SHA256 {
		edit.Body = append([]byte{}, args.Body...) // not nil, even if it is empty
	}
	return edit
}

func (b *Bound) status(ref string) *Answer {
	c, p := b.Own(ref)
	if p != nil {
		return b.Refuse(p)
	}
	return b.describe(c)
}

// Withdraw ends an unspent call of this agent. If the call is running, it ends
// only if nothing reaches the tool.
func (in *Inbound) Withdraw(ref string) (*approval.Call, *api.Problem) {
	if _, p := in.Own(ref); p != nil {
		return nil, p
	}
	c, err := in.Store.Update(ref, nil, func(step *approval.Step, c *approval.Call) error {
		return c.Withdraw(step, in.Agent.Source)
	})
	switch {
	case errors.Is(err, approval.ErrTooLate) && c.State.Started():
		return c, Problem(c.State.Code(), "It is too late to withdraw this call: it has been sent to the tool.")
	case err != nil && !errors.Is(err, approval.ErrTooLate): // a call that has ended unsent is as good as withdrawn
		return nil, storeProblem(err)
	}
	return c, nil
}

func (b *Bound) withdraw(ref string) *Answer {
	c, p := b.Withdraw(ref)
	if c != nil {
		b.Ref = c.Ref
	}
	if p != nil {
		return b.Refuse(p)
	}
	return b.describe(c)
}

func (b *Bound) describe(c *approval.Call) *Answer {
	b.Ref = c.Ref
	s := &api.Status{Ref: c.Ref, State: string(c.State), SHA256: c.Proposed.SHA256.String(), RunsOnApproval: c.RunsOnApproval(), ResumeURL: b.resumeURL()}
	if edit := b.EditOf(c); edit != nil {
		s.ApprovedSHA256, s.ApprovedBody = edit.SHA256.String(), edit.Body
	}
	switch {
	case c.State.Unspent():
		s.ExpiresAt, s.Barred = c.Due(), b.barred(c)
	case c.State == approval.Responded:
		s.ToolStatus = c.Outcome.Status
	case c.State == c.Stop.State:
		s.Reason = c.Stop.Reason
	}
	return &Answer{Labels: b.Labels(Described), hooks: b.Message.Hooks, status: s}
}

// resumeURL is empty unless the gate has resume, and the request has joined a call.
func (in *Inbound) resumeURL() string {
	if in.Gate.Options.Resume == "" || in.Ref == "" || in.Root == nil {
		return ""
	}
	return in.Root() + CallsPath + in.Ref + "/resume"
}
