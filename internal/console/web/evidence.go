package web

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
)

type evidenceData struct {
	Period  period
	Periods []link
	Chart   chart
	Events  int

	CanFreeze bool
	Gates     []string

	Since, Until string // as typed
	Report       *evidence.Report
	Verdicts     []verdictView
}

// verdictView is a check with the first of its findings.
type verdictView struct {
	evidence.Verdict
	More int
}

func (h *Handler) evidencePage(r *request) error { return h.renderEvidence(r, nil) }

// runCheck is a POST because it reads the whole range, which a link should not set off.
func (h *Handler) runCheck(r *request) error {
	span, err := timeRange(r)
	if err != nil {
		return err
	}
	if !h.checking.TryLock() {
		return problem(http.StatusTooManyRequests, "A check is already running. Try again when it has ended.")
	}
	defer h.checking.Unlock()
	report, err := h.service.Check(r.Context(), r.who, span)
	if err != nil {
		return err
	}
	return h.renderEvidence(r, report)
}

func (h *Handler) renderEvidence(r *request, report *evidence.Report) error {
	whole, err := h.service.SeesAllGates(r.who)
	if err != nil {
		return err
	}
	if !whole {
		return h.render(r, page{Template: "receipts", Title: "Evidence", Section: "Evidence"})
	}
	d := evidenceData{
		Period: periods[1], Report: report, Since: r.FormValue("since"), Until: r.FormValue("until"),
		CanFreeze: r.who.Role == identity.Operator,
		Gates:     slices.Sorted(maps.Keys(h.service.Config().Gates)),
	}
	if i := slices.IndexFunc(periods, func(p period) bool { return p.Key == r.FormValue("period") }); i >= 0 {
		d.Period = periods[i]
	}
	for _, p := range periods {
		d.Periods = append(d.Periods, link{p.Label, "/evidence?period=" + p.Key, p == d.Period})
	}
	start := d.Period.start(time.Now())
	series, err := h.past.series(r.Context(), h.service.Store, d.Period, start)
	if err != nil {
		return err
	}
	size, err := h.service.Store.LogSize()
	if err != nil {
		return err
	}
	d.Chart, d.Events = drawChart(d.Period, start, series), int(size)
	if report != nil {
		const findingsShown = 5
		for _, v := range append([]evidence.Verdict{report.Integrity}, report.Checks...) {
			v.Findings = v.Findings[:min(len(v.Findings), findingsShown)]
			d.Verdicts = append(d.Verdicts, verdictView{v, int(v.Failed+v.Unobserved) - len(v.Findings)})
		}
	}
	return h.render(r, page{Template: "evidence", Title: "Evidence", Section: "Evidence", Data: d})
}

func (h *Handler) freeze(r *request) error   { return h.setFreeze(r, h.service.Freeze) }
func (h *Handler) unfreeze(r *request) error { return h.setFreeze(r, h.service.Unfreeze) }

func (h *Handler) setFreeze(r *request, set func(identity.Principal, api.Freeze) (api.FreezeList, error)) error {
	if _, err := set(r.who, api.Freeze{Gate: r.words("gate"), Agent: r.words("agent"), Reason: r.words("reason")}); err != nil {
		return err
	}
	return h.redirect(r, "/evidence")
}
