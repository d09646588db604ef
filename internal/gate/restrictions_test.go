package gate

import (
	"maps"
	"slices"
	"testing"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/store"
)

func TestAConfigThatIsNotInForceOnlyAddsRestrictions(t *testing.T) {
	c := &Config{Gates: map[string]*Gate{}}
	for name, groups := range map[string][]string{"lifted": nil, "changed": {"staff"}, "added": {"staff"}} {
		c.Gates[name] = &Gate{Gate: &call.Gate{}}
		c.Gates[name].Options.Approvers = groups
	}
	for _, test := range []struct {
		notInForce []string
		want       store.Restrictions
	}{
		{nil, store.Restrictions{"changed": {"staff"}, "added": {"staff"}, "removed": {"hr"}}},
		{[]string{"lifted", "changed", "added"}, store.Restrictions{"lifted": {"hr"}, "changed": {"hr"}, "added": {"staff"}, "removed": {"hr"}}},
	} {
		got := store.Restrictions{"lifted": {"hr"}, "changed": {"hr"}, "removed": {"hr"}}
		c.restrict(test.notInForce)(got)
		if !maps.EqualFunc(got, test.want, slices.Equal) {
			t.Errorf("with %v not in force: got %v", test.notInForce, got)
		}
	}
}
