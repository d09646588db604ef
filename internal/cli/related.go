package cli

import (
	"fmt"
	"slices"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// related lists the related calls, with their values behind the margin.
func (d *description) related(c *api.Call) {
	for _, r := range c.Related {
		e, when := wording.Related(r), "opened at "+timestamp(r.CreatedAt)
		if !r.StartedAt.IsZero() {
			when = "sent at " + timestamp(r.StartedAt)
		}
		d.row("Related", fmt.Sprintf("%s (%s, %s).", e.What, r.Ref, when))
		d.row("", e.Detail)
		if e.Quote != "" {
			d.row("", "Reason: "+e.Quote)
		}
		for _, difference := range r.Differences {
			d.quoted(text.Line(wording.Place(difference)))
			sides := wording.Sides(difference)
			d.quoted("  that call" + sideOf(sides.Other))
			d.quoted("  this call" + sideOf(sides.This))
		}
	}
	if slices.ContainsFunc(c.Related, func(r api.Related) bool { return approval.State(r.State).Unspent() }) {
		d.row("Related", "To end an open one together with your decision, add --end and its ref.")
	}
	d.row("Related", wording.NotListed(c))
}

func sideOf(value *wording.DiffLine) string {
	if value == nil {
		return " has none"
	}
	return ": " + wording.Marked(value.Sign, value.Runs)
}

// bindEndings ties each call that a decision ends to the binding that was shown for it, if one was.
func bindEndings(d *api.Decision, shown *api.Call) {
	for i, e := range d.End {
		if at := slices.IndexFunc(shown.Related, func(r api.Related) bool { return r.Ref == e.Ref }); at >= 0 {
			d.End[i].Binding = shown.Related[at].Binding
		}
	}
}
