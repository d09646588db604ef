package evidence

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(w io.Writer) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(r)
}

// WriteText writes the report for a terminal, with the first findings of each check.
func (r *Report) WriteText(w io.Writer) error {
	const shown = 10
	out := bufio.NewWriter(w)
	wrap(out, r.Range.String(), "")
	fmt.Fprintln(out)
	for _, v := range r.verdicts() {
		fmt.Fprintf(out, "%-14s  %-21s  %s\n", v.Outcome, v.ID, v.Summary)
		listed := v.Findings[:min(len(v.Findings), shown)]
		for _, f := range listed {
			// A finding stays on one line, so that it can be searched for.
			fmt.Fprintf(out, "  - %s\n    expected: %s\n", f.located(), f.Expected)
		}
		if more := v.Failed + v.Unobserved - int64(len(listed)); more > 0 {
			fmt.Fprintf(out, "  - and %s more: --json and --html list up to %s of each outcome\n", number(more), number(maxFindings))
		}
		for _, note := range v.Notes {
			fmt.Fprintf(out, "  %s\n", note)
		}
	}

	fmt.Fprintln(out, "\nHow approvals are bound")
	for _, a := range r.Questions {
		fmt.Fprintf(out, "%-14s  %s  %s\n", a.Outcome, a.ID, a.Question)
		wrap(out, a.Answer, strings.Repeat(" ", 20))
	}
	if len(r.Approvers) > 0 {
		fmt.Fprintln(out, "\nWho approved")
		for _, a := range r.Approvers[:min(len(r.Approvers), 2*shown)] {
			fmt.Fprintf(out, "  %s: %s, %s\n", a.name(), plural(a.Approvals, "approval"), a.how())
		}
		if more := len(r.Approvers) - 2*shown; more > 0 {
			fmt.Fprintf(out, "  and %d more: --json and --html list them\n", more)
		}
	}
	for _, paragraph := range []string{r.Rubric, r.Caveat} {
		fmt.Fprintln(out)
		wrap(out, paragraph, "")
	}
	fmt.Fprintf(out, "\n%s: %s\n", r.Outcome, r.Summary())
	return out.Flush()
}

func wrap(out io.Writer, text, indent string) {
	const width = 90
	line := indent
	for word := range strings.FieldsSeq(text) {
		switch {
		case line == indent:
			line += word
		case utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width:
			fmt.Fprintln(out, line)
			line = indent + word
		default:
			line += " " + word
		}
	}
	fmt.Fprintln(out, line)
}
