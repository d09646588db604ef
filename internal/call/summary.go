package call

import (
	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/store"
)

// Summarize fills in the summary of the tool that the binding names. Content is
// the body with any Content-Encoding undone, or nil if that is not known.
func (g *Gate) Summarize(b *approval.Binding, content []byte) []policy.SummaryPart {
	return g.Policy.Summarize(g.input(&store.Arguments{Binding: *b, Body: content, Unseen: content == nil}))
}

// Display returns what the policy says of how to show the request with that binding.
func (g *Gate) Display(b *approval.Binding) policy.Display {
	tool, _ := g.Protocol.Match(g.Policy, b)
	return g.Policy.Display(tool)
}
