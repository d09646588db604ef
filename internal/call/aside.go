package call

import (
	"context"
	"net/http"

	"github.com/countersign-proxy/countersign/approval"
)

// An Aside sends a request that calls no tool, such as a handshake, to the URL of
// the call that needs it. Only the hooks see the response.
type Aside func(ctx context.Context, method string, header http.Header, body []byte, hooks Hooks)

// Aside returns the request for an [Aside]. It is not gated, so the bytes must be the gate's own.
func (j *Judged) Aside(ctx context.Context, method string, header http.Header, body []byte, hooks Hooks) *Judged {
	in := *j.Inbound
	in.Request, in.Body, in.Edit = j.Request.WithContext(ctx), body, nil
	in.Request.Method = method
	b := &Bound{Inbound: &in, Message: Message{Kind: Passthrough, Hooks: hooks}, Header: header}
	b.headerFields, _ = j.Gate.boundFields(header) // if this fails, so does the last check
	b.arguments.Binding = approval.Binding{Method: method, Path: j.arguments.Binding.Path, Query: j.arguments.Binding.Query}
	return &Judged{Bound: b}
}
