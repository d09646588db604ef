package policy

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	waitOnApproval = "wait"
	runOnApproval  = "run"
)

// CheckOnApproval returns an error unless on_approval can have that value.
func CheckOnApproval(value string) error {
	if value != "" && value != waitOnApproval && value != runOnApproval {
		return fmt.Errorf("on_approval must be run or wait, not %q", value)
	}
	return nil
}

// RunsOnApproval reports whether the gate, or any of its tools, has on_approval run.
func (p *Policy) RunsOnApproval() bool { return p.runs(nil) || slices.ContainsFunc(p.tools, p.runs) }

// runs takes nil for a request that no tool matches.
func (p *Policy) runs(t *Tool) bool {
	if t == nil {
		return p.config.OnApproval == runOnApproval
	}
	return cmp.Or(t.OnApproval, p.config.OnApproval) == runOnApproval
}
