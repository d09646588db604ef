package gate

import (
	"io"
	"net/http"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/store"
)

// Protocol is all that differs between an HTTP gate and an MCP gate: how a
// request becomes a binding, and how an answer is read and worded.
type Protocol interface {
	// Greet sees a request before its agent is known, and returns it or a copy
	// to go on with. A public request needs no agent, and Read must pass it.
	Greet(r *http.Request) (_ *http.Request, public bool)

	// Read makes sense of a request. With a problem, the request is refused:
	// by the message's Refuse, if it has one.
	Read(in *Inbound) (Message, *api.Problem)

	// Expect returns the fields, besides headers, of the call that an advance
	// approval describes.
	Expect(g *Gate, a *api.Approval) ([]approval.Field, error)

	// Check refuses arguments from an approver that no agent could send.
	Check(g *Gate, b *approval.Binding, arguments []byte) *api.Problem

	// Match returns the tool that a binding calls, and the name that it is
	// called by if the protocol has names.
	Match(p *policy.Policy, b *approval.Binding) (tool *policy.Tool, name string)

	// Passes reports whether a header, by its canonical name, is the
	// protocol's own and reaches the tool. Of those, only Authorization is bound.
	Passes(header string) bool

	// DefaultHold is how long a pending request is held if the gate doesn't say.
	DefaultHold() time.Duration
}

// Inbound is an authenticated request whose body has been read.
type Inbound struct {
	Request *http.Request // as it came: don't change it
	Header  http.Header   // those that the tool will get; unbound ones may be changed
	Body    []byte
	Agent   string // empty if the request is public
	Gate    *Gate
	Store   *store.Store
}

// Message is what a protocol made of a request. Each nil function leaves that
// part as it is for plain HTTP.
type Message struct {
	// Pass says that the request calls no tool. It is forwarded as it is, and
	// leaves no evidence.
	Pass bool

	// Endless says that the reply to a passed request is a stream with no end
	// of its own, so a shutdown must not wait for it.
	Endless bool

	Arguments []byte           // the bytes that are approved: the body, or a part of it
	Fields    []approval.Field // bound beside the headers
	CallID    string           // if the message carries one
	Hinted    bool             // see [policy.Input]

	// Flaw refuses a call that can still be bound, so shadow mode can send it.
	Flaw *api.Problem

	// Unchecked leaves it to the gate to call [Protocol.Check], which it does
	// unless no rule and no person will read the arguments.
	Unchecked bool

	// Revise may change a call that the policy asks about or allows. Its error is the store's.
	Revise func(*Draft) error

	// Hold is called before the request first waits for a decision. Cancelled
	// is asked when one of the store's topics changes, and again just before
	// the spend. Once it says yes, the request is never sent.
	Hold func() (topics []string, cancelled func() bool)

	// Refuse words one of the gate's own answers. Countersign-* headers are set already.
	Refuse func(http.ResponseWriter, *api.Problem)

	// Observe is given the tool's response before the agent is, for any
	// message. The attempt is nil unless the request is a gated call, which the
	// observer must then finish. It may return nil if there is no attempt.
	Observe func(*http.Response, *Attempt) Observer

	// Replay answers with a reply that the observer gave to [Attempt.Finish].
	Replay func(w http.ResponseWriter, reply []byte)
}

// Draft is a gated request that has been bound and judged, and has no call yet.
type Draft struct {
	Binding   *approval.Binding // don't change it
	Verdict   policy.Verdict
	CallID    string
	Continues string // the ref of the round before this one
}

// An Observer is written a response's body, each part before the agent gets it.
type Observer interface {
	io.Writer
	// End is called once, with whether the whole body came.
	End(complete bool)
}

// Attempt is a spent approval whose outcome has yet to be recorded. If nothing
// finishes it by its deadline, it is unknown.
type Attempt struct {
	Ref       string
	Number    int
	Deadline  time.Time
	MaxReplay int64 // the largest reply worth giving to Finish; zero if none is kept

	store *store.Store
	keep  time.Duration
}

// Finish records the outcome, and keeps reply for replay unless that is nil.
func (a *Attempt) Finish(o approval.Outcome, reply []byte) {
	a.store.Finish(a.Ref, a.Number, o, store.Reply{Bytes: reply, Keep: a.keep})
}
