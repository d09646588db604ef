package call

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
	// BeforeAuth sees a request before its agent is known, and returns it or a
	// changed copy. If public is true, the request is forwarded with no agent,
	// and Read is not called.
	BeforeAuth(r *http.Request) (_ *http.Request, public bool)

	// Treats says what becomes of a header, given by its canonical name. If it
	// returns [Drop], the gate's options decide.
	Treats(header string) Treatment

	// Read finds the call in a request, of which the tool will get the given
	// headers. It changes those only together with [Message.Instead]. If it
	// returns a problem, the request is refused in the words of the message's hooks.
	Read(in *Inbound, header http.Header) (Message, *api.Problem)

	// Write is the reverse of Read. It returns the body of a request with these
	// arguments, and adds to header what the protocol requires. Live is the
	// body of the request that will get the reply, and is empty if there is none.
	Write(a *store.Arguments, header http.Header, live []byte) []byte

	// HowToResume says what an agent does to resume a call, as in "POST to resume_url".
	HowToResume(ref string) string

	// ByRef returns the hooks for a request under [CallsPath].
	ByRef() Hooks

	// Expect returns the fields, besides headers, of the call that an advance
	// approval describes.
	Expect(g *Gate, a *api.Approval) ([]approval.Field, error)

	// Check returns a problem if no agent could send these arguments.
	Check(g *Gate, b *approval.Binding, arguments []byte) *api.Problem

	// Match returns the tool that a binding calls, and the name that it is
	// called by if the protocol has names.
	Match(p *policy.Policy, b *approval.Binding) (tool *policy.Tool, name string)

	// DefaultHold is how long a pending request is held if the gate doesn't say.
	DefaultHold() time.Duration
}

// Kind says whether a message calls a tool.
type Kind uint8

// A message that calls no tool is forwarded as it is, and leaves no evidence.
const (
	ToolCall    Kind = iota
	Passthrough      // calls no tool
	Stream           // calls no tool, and its reply has no end, so a shutdown must not wait for it
	Resumption       // asks for the stored call that Ref names to be run in its place
	Inquiry          // asks where that call stands
	Withdrawal       // ends that call, if it is unspent
)

// Message is what a protocol found in a request.
type Message struct {
	Kind  Kind
	Hooks Hooks
	Ref   string // of a Resumption, an Inquiry or a Withdrawal

	// If Instead is set, the request stands for that one, which has another body.
	// The rest of the message was read from there.
	Instead *Inbound

	// The rest is set only for a ToolCall.
	Arguments []byte           // the bytes that are approved: the body, or a part of it
	Fields    []approval.Field // bound beside the headers
	CallID    string           // if the message carries one
	Hinted    bool             // see [policy.Input]
	Abortable bool             // if the agent hangs up on the running call, the gate hangs up on the tool

	// Invalid is why the call is refused, if it can be bound all the same.
	// A gate in shadow mode sends such a call.
	Invalid *api.Problem

	// If Unchecked is set, the gate calls [Protocol.Check], unless neither a
	// rule nor a person will read the arguments. If not, Read has checked them.
	Unchecked bool
}

// Hooks is a protocol's part in what follows the reading of one message. Embed
// [PlainHooks] for the parts that are as in plain HTTP.
type Hooks interface {
	// Revise may change a call that the policy asks about or allows. It returns
	// an error only if the store fails.
	Revise(*Draft) error

	// Cancellation is called before the request first waits for a decision. The
	// gate calls cancelled whenever one of those topics of the store changes, and
	// again just before the spend. If it reports true, the request is never sent.
	Cancellation() (topics []string, cancelled func() bool)

	// Connect comes before the spend of a call that is [Inbound.Alone], and may add
	// unbound headers to it. Unless it fails, disconnect is called after the reply.
	Connect(Aside) (disconnect func(), _ *api.Problem)

	// Relist asks the server for the called tool's definition, at a gate that pins tools.
	// It returns the digest of what it was told, which is zero if the tool is not listed.
	Relist(Aside) (approval.Digest, *api.Problem)

	// Observe sees the tool's response before the agent does. If the request is
	// gated, the observer must finish the attempt. Otherwise the attempt is nil,
	// and the observer may be nil too.
	Observe(*http.Response, *Attempt) Observer

	// Amend may add the gate's own part to a response that has been observed.
	Amend(*http.Response)

	// Describe words the answer to an Inquiry or a Withdrawal.
	Describe(*api.Status) api.Response

	// Refusal words one of the gate's own answers.
	Refusal(*api.Problem) api.Response

	// Replay answers with a reply that an observer gave to [Attempt.Finish].
	Replay(reply []byte) api.Response
}

// Draft is a gated request that has been bound and judged, and has no call yet.
type Draft struct {
	Binding   *approval.Binding // must not be changed
	Terms     approval.Terms    // what the policy requires; to change that, change Verdict
	Verdict   policy.Verdict
	CallID    string
	Continues string // the ref of the round before this one
	Task      bool   // see [approval.Subject]

	// Passed is kept with the arguments, for [Protocol.Write], if the call may run from the store.
	Passed func() []approval.Field
}

// An Observer is written a response's body, each part before the agent gets it.
type Observer interface {
	io.Writer
	// End is called once, with whether the whole body came.
	End(complete bool)
}

// A Scrubber is an [Observer] that stores text from a reply. Before its first
// write, it is given a function that takes the gate's credentials out of a text.
type Scrubber interface {
	ScrubWith(func(string) string)
}
