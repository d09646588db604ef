package gate

import (
	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text/wording"
	"github.com/countersign-proxy/countersign/store"
)

// Present is [Runtime.Attach], and adds the call's summary.
func (rt *Runtime) Present(out *api.Call, c *approval.Call, args *store.Arguments, limit int64) {
	rt.Attach(out, c, args, limit)
	if g := rt.Config().Gates[c.Gate]; g != nil && g.Display(&args.Binding).HasSummary {
		out.Summary = wording.Read(out).Summarize(g.Summarize)
	}
}

// Attach adds to out, which describes c, its arguments and what the config in force says of how
// to show them. An encoded body is decoded up to limit bytes.
func (rt *Runtime) Attach(out *api.Call, c *approval.Call, args *store.Arguments, limit int64) {
	content := args.Body
	if content == nil && !args.Unseen {
		content = []byte{}
	}
	out.SetArguments(c, &args.Binding, content, limit)
	out.ProposedBody, out.Dropped = args.Proposed, args.Dropped
	if g := rt.Config().Gates[c.Gate]; g != nil {
		display := g.Display(&args.Binding)
		out.Diffs = display.Diffs
		out.MCP, out.Secrets = g.IsMCP(), display.Secrets
		out.BodyFormat = string(g.BodyFormat(&args.Binding))
	}
}
