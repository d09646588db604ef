package evidence

import (
	"bufio"
	_ "embed" // for the page
	"errors"
	"html/template"
	"io"
	"sync"
)

//go:embed report.html
var pageSource string

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("report").Funcs(template.FuncMap{
		"text":   printable,
		"number": number,
		"name":   Approver.name,
		"how":    Approver.how,
		"where":  Finding.where,
	}).Parse(pageSource))
})

// WriteHTML writes one page that needs no other file and runs no script, with a
// timeline for each call. The report must have been made with Options.Timelines.
func (r *Report) WriteHTML(w io.Writer) error {
	t := r.timelines
	if t == nil {
		return errors.New("the report was made without timelines")
	}
	for _, call := range t.Calls {
		call.Findings = nil
	}
	for _, v := range r.verdicts() {
		for _, f := range v.Findings {
			if call := t.byRef[f.Ref]; call != nil {
				f.Message = v.ID + ": " + f.Message
				call.Findings = append(call.Findings, f)
			}
		}
	}
	out := bufio.NewWriter(w)
	err := page().Execute(out, struct {
		*Report
		Verdicts  []Verdict
		Timelines *timelines
		ByRef     map[string]*timeline
	}{r, r.verdicts(), t, t.byRef})
	return errors.Join(err, out.Flush())
}
