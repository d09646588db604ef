package wording

import (
	"cmp"
	"fmt"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
)

var matches = map[string]struct{ subject, note string }{
	api.Identical:  {"An identical call", ""},
	api.Equivalent: {"A call with the same values", "They are only spelled or ordered differently."},
	api.Unedited:   {"An edited call", "Before an approver edited it, it asked for the same as this one."},
	api.Similar:    {"A similar call", ""},
	api.SameBody:   {"A call with the same body", "Its host, query or headers differ. " + notCompared},
	api.Uncompared: {"A call to the same address", "It is not identical. " + notCompared},
}

const notCompared = "How it differs is not known: the arguments are not kept, or are too large to compare."

// Related says what another call is to this one, and what became of it.
func Related(r api.Related) Entry {
	match := matches[r.Match]
	e := Entry{Tone: "warn", What: cmp.Or(match.subject, "Another call"), Quote: r.Reason, At: r.CreatedAt}
	switch approval.State(r.State) {
	case approval.Pending:
		e.Tone, e.What = "info", e.What+" is also waiting for a decision"
	case approval.Approved:
		e.What += " is approved, and can still run"
	case approval.Running:
		e.What += " is running"
	case approval.Responded:
		e.What, e.Detail = e.What+" has already run", fmt.Sprintf("The tool answered %d.", r.Status)
	case approval.Unknown:
		e.What, e.Detail = e.What+" may have already run", "Nobody saw how it ended: it may have taken effect."
	default:
		e.What += " was " + r.State + " by " + r.By
	}
	if r.Match == api.Uncompared {
		e.Tone = "plain"
	}
	e.Detail = sentences(e.Detail, match.note)
	return e
}

// Place names where two calls differ. It quotes the agent.
func Place(d api.Difference) string {
	switch {
	case d.Name == "":
		return d.Part
	case d.Part == "url":
		return d.Name
	}
	return d.Part + " " + d.Name
}

// Sides returns the other call's value as a line that is removed, and this call's as one
// that is added. Either is nil if that call has no such value.
func Sides(d api.Difference) (sides struct{ Other, This *DiffLine }) {
	if d.Other != nil {
		sides.Other = &DiffLine{Sign: Removed, Runs: []Run{{Text: *d.Other}}}
	}
	if d.This != nil {
		sides.This = &DiffLine{Sign: Added, Runs: []Run{{Text: *d.This}}}
	}
	if d.Other != nil && d.This != nil {
		sides.Other.Runs, sides.This.Runs = Mark(*d.Other, *d.This)
	}
	return sides
}

// NotListed says what a call's list of related calls can't be taken to rule out. It may be empty.
func NotListed(c *api.Call) string {
	var uncompared, partial string
	if c.Uncompared > 0 {
		uncompared = Plural(c.Uncompared, "other recent call") + " by this agent to this tool could not be compared: the arguments are not kept, or are too large."
	}
	if c.RelatedPartial {
		partial = "The agent has more calls to this tool than are compared or listed here."
	}
	return sentences(uncompared, partial)
}

// Ended says what became of a call that a decision was to end too.
func Ended(e api.Ended) Entry {
	switch state := approval.State(e.State); {
	case state.Started():
		return Entry{Tone: "warn", What: "Call " + e.Ref + " had been sent to the tool, so it was not ended."}
	case state.Unspent():
		return Entry{Tone: "warn", What: "Call " + e.Ref + " was not ended, and is " + e.State + "."}
	}
	return Entry{Tone: "plain", What: "Call " + e.Ref + " is " + e.State + "."}
}
