package call

import (
	"github.com/countersign-proxy/countersign/internal/tooldef"
	"github.com/countersign-proxy/countersign/store"
)

// Catalog returns the definitions that an MCP gate has seen of its server's tools.
func (g *Gate) Catalog(s *store.Store) tooldef.Catalog {
	return tooldef.Catalog{Store: s, Gate: g.Name, Target: g.Target}
}
