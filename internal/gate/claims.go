package gate

import (
	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
)

// Claims returns what an MCP server says of the tool of an open call, and of these
// arguments. For any other call it returns nil: today's definition may not be the one it ran under.
func (rt *Runtime) Claims(c *approval.Call, arguments []byte) (*api.ToolDefinition, error) {
	g := rt.Config().Gates[c.Gate]
	if g == nil || !g.IsMCP() || !c.State.Unspent() {
		return nil, nil
	}
	e, err := g.Catalog(rt.Store).Find(c.Tool)
	if err != nil {
		return nil, err
	}
	return e.Claims(arguments), nil
}
