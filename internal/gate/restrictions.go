package gate

import (
	"slices"

	"github.com/countersign-proxy/countersign/store"
)

// Restrictions says which groups may see the calls of each gate that has approvers.
// The store answers for a gate that has been removed, or that this node has out of date.
func (rt *Runtime) Restrictions() (store.Restrictions, error) {
	all, err := rt.Store.Restrictions()
	if err != nil {
		return nil, err
	}
	rt.Config().restrict(rt.Store.Lagging())(all)
	return all, nil
}

// restrict returns the change that a config makes to the restrictions. For the gates
// in notInForce it only adds what is missing, so an old file can't lift or widen one.
func (c *Config) restrict(notInForce []string) func(store.Restrictions) {
	return func(all store.Restrictions) {
		for name, g := range c.Gates {
			switch groups := g.Options.Approvers; {
			case all[name] != nil && slices.Contains(notInForce, name):
			case groups == nil:
				delete(all, name)
			default:
				all[name] = groups
			}
		}
	}
}
