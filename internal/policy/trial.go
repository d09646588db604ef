package policy

import (
	"errors"
	"fmt"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/body"
)

// An unclearError says that a function has no sure answer for its arguments. Unlike
// other errors it does not refuse a request in an allow rule: a person decides.
type unclearError struct{ error }

func (e unclearError) Unwrap() error { return e.error }

// A trial takes one request through the rules of one tool.
type trial struct {
	policy *Policy
	tool   *Tool
	in     *Input
	steps  *[]Step    // nil unless they are wanted
	vars   *variables // nil until a condition needs them

	doubt error // once it is set, the request can be neither read-only nor allowed
}

// MayForward reports whether a match, which may be nil, could be read-only.
func (t *Tool) MayForward() bool { return t != nil && (t.ReadOnly || t.readOnlyIf != nil) }

// decide tries the rules that have a condition, then read_only, then the rule that has none.
// The verdict that it is given stands if nothing matches.
func (j *trial) decide(v Verdict) Verdict {
	rules := j.tool.Rules
	for ; len(rules) > 0 && rules[0].condition != nil; rules = rules[1:] {
		if j.tryRule(&rules[0], &v) {
			return v
		}
	}
	if !j.tryReadOnly(&v) && len(rules) > 0 {
		j.tryRule(&rules[0], &v)
	}
	return v
}

// tryRule reports whether the rule decides the request.
func (j *trial) tryRule(r *Rule, v *Verdict) bool {
	allows := r.Effect == evidence.Allow
	if allows && j.tool.oddPath {
		v.Rule = OddPathRule
		return false
	}
	matched, err := j.evaluate(r.condition)
	if matched && allows && j.doubt != nil {
		matched, err = false, unclearError{j.doubt}
	}
	j.note(r, matched, err)
	if err == nil {
		if matched {
			*v = v.apply(r)
		}
		return matched
	}
	if _, unclear := errors.AsType[unclearError](err); unclear && allows {
		j.setDoubt(v, err)
		return false
	}
	v.Rule = r.Name
	switch {
	case errors.Is(err, errBodyUnknown):
		v.Provisional = true
	case errors.Is(err, body.ErrAmbiguous):
		*v = v.refuse(Ambiguous, err.Error())
	default:
		*v = v.refuse(Failed, fmt.Sprintf("rule %s could not be evaluated: %.300s", r.Name, err))
	}
	return true
}

// tryReadOnly reports whether read_only decides the request. If its condition
// can't be evaluated, it does not hold: no rule that is stricter is skipped by that.
func (j *trial) tryReadOnly(v *Verdict) bool {
	t := j.tool
	if !t.MayForward() {
		return false
	}
	if t.oddPath {
		v.Rule = OddPathRule
		return false
	}
	holds, err := j.evaluate(t.readOnlyIf)
	if t.readOnlyIf != nil && j.vars.readUnknown {
		err = errBodyUnknown // or a body that no rule could read would be forwarded unread
	}
	if holds && err == nil {
		err = j.doubt
	}
	holds = holds && err == nil
	if t.readOnlyIf != nil {
		j.note(&Rule{Name: string(Forward), Effect: Forward, If: t.ReadOnlyIf}, holds, err)
	}
	switch {
	case errors.Is(err, errBodyUnknown):
		v.Rule, v.Provisional = UnclearRule, true
		return true
	case err != nil:
		j.setDoubt(v, err)
	case holds:
		v.Effect, v.Approvals, v.ReadOnly = Forward, 0, true
	}
	return holds
}

// evaluate takes nil for a condition that always holds.
func (j *trial) evaluate(c *condition) (bool, error) {
	if c == nil {
		return true, nil
	}
	if j.vars == nil {
		j.vars = &variables{in: *j.in, policy: j.policy, tool: j.tool}
	}
	return c.eval(j.vars)
}

func (j *trial) setDoubt(v *Verdict, err error) {
	if j.doubt == nil {
		j.doubt = err
	}
	v.Rule, v.Doubt = UnclearRule, fmt.Sprintf("%.300s", j.doubt)
}

func (j *trial) note(r *Rule, matched bool, err error) {
	if j.steps != nil {
		*j.steps = append(*j.steps, Step{*r, matched, err})
	}
}
