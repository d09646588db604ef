package gate

import (
	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text/wording"
	"github.com/countersign-proxy/countersign/store"
)

// Present adds to out, which describes c, its arguments and what the config in force says of how
// to show them. An encoded body is decoded up to limit bytes.
func (rt *Runtime) Present(out *api.Call, c *approval.Call, args *store.Arguments, limit int64) {
	content := args.Body
	if content == nil && !args.Unseen {
		content = []byte{}
	}
	out.SetArguments(c, &args.Binding, content, limit)
	out.ProposedBody, out.Dropped = args.Proposed, args.Dropped

	g := rt.Config().Gates[c.Gate]
	if g == nil {
		return
	}
	out.MCP = g.IsMCP()
	out.Summary = wording.Summarize(out, g.Summarize)
}
