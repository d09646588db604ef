package replyaudit

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/countersign-proxy/countersign/internal/text"
)

// Format is a way to write an audit.
type Format string

// Cases is not a report: it is the rows themselves, as compact JSON Lines.
const (
	Text  Format = "text"
	JSON  Format = "json"
	CSV   Format = "csv"
	Cases Format = "jsonl"
)

// CasesNotice goes with every export of [Cases].
const CasesNotice = "Normalized JSONL is your cases written anew, one a line, without the malformed rows. " +
	"It is not the original bytes or array format."

// layout is what a format writes for each row, and at the end. Errors stay in
// the bufio.Writer beneath it.
type layout struct {
	row func(*Row) error
	end func(Summary) error
}

var layouts = map[Format]func(*bufio.Writer) layout{Text: textLayout, JSON: jsonLayout, CSV: csvLayout, Cases: casesLayout}

// Valid reports whether f is a format.
func (f Format) Valid() bool { return layouts[f] != nil }

// Write runs the audit and streams it to w. If show isn't nil, it picks the
// rows that are written; the summary counts them all.
func (a *Audit) Write(w io.Writer, f Format, show func(*Row) bool) (Summary, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	l := layouts[f](out)
	summary, err := a.Run(func(r *Row) error {
		if show != nil && !show(r) {
			return nil
		}
		return l.row(r)
	})
	if err != nil {
		return summary, err
	}
	return summary, errors.Join(l.end(summary), out.Flush())
}

func textLayout(w *bufio.Writer) layout {
	return layout{
		row: func(r *Row) error {
			_, err := fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("%-11s  line %d  %s", r.Outcome, r.Line, text.Line(clip(r.CaseID)))))
			detail := func(label, content string) { fmt.Fprintf(w, "  %-9s  %s\n", label, text.Line(content)) }
			for _, problem := range r.Problems {
				detail("problem", problem)
			}
			for _, f := range r.Flags {
				detail("FLAG", f.String())
			}
			if r.Evidence != nil {
				detail("evidence", string(*r.Evidence)+": "+r.EvidenceDetail)
			}
			for _, warning := range r.Warnings {
				detail("warning", warning)
			}
			return err
		},
		end: func(s Summary) error {
			fmt.Fprintf(w, "\nRows:        %d (%d PASS, %d FAIL, %d NO_CHECKS, %d UNPARSEABLE, %d AMBIGUOUS, %d MALFORMED)\n",
				s.Rows, s.Pass, s.Fail, s.NoChecks, s.Unparseable, s.Ambiguous, s.Malformed)
			if s.Restricted == 0 {
				fmt.Fprintln(w, `Flagged:     0 (no row has a restriction, such as "owner_approved": false)`)
			} else {
				fmt.Fprintf(w, "Flagged:     %d of %d with a restriction\n", s.Flagged, s.Restricted)
			}
			fmt.Fprintf(w, "Warned:      %d\n", s.Warned)
			if s.DuplicateGroups > 0 {
				fmt.Fprintf(w, "Duplicates:  %d rows, %d repeated ID(s)\n", s.DuplicateRows, s.DuplicateGroups)
			}
			if s.Corroborated+s.Contradicted+s.NotObservable > 0 {
				fmt.Fprintf(w, "Evidence:    %d corroborated, %d contradicted, %d not observable\n", s.Corroborated, s.Contradicted, s.NotObservable)
			}
			_, err := fmt.Fprintf(w, "\n%s\n", strings.ReplaceAll(Notice, ". ", ".\n"))
			return err
		},
	}
}

func (f Flag) String() string {
	s := fmt.Sprintf("%s: %s: %s", f.Path, f.Kind, f.Text)
	if f.Kind == Status {
		s += " (may be benign: check what it means)"
	}
	return s
}

// jsonLayout writes the summary last, since it is known last.
func jsonLayout(w *bufio.Writer) layout {
	enc := json.NewEncoder(w)
	fmt.Fprint(w, `{"rows":[`+"\n")
	comma := ""
	return layout{
		row: func(r *Row) error {
			_, _ = w.WriteString(comma)
			comma = ","
			return enc.Encode(r)
		},
		end: func(s Summary) error {
			summary, err := json.Marshal(s)
			fmt.Fprintf(w, `],"summary":%s}`+"\n", summary)
			return err
		},
	}
}

func csvLayout(w *bufio.Writer) layout {
	out := csv.NewWriter(w)
	_ = out.Write([]string{"line", "case_id", "outcome", "problems", "restrictions", "flags", "warnings", "evidence", "evidence_detail", "notice"})
	notice := Notice // once, in the first row
	return layout{
		row: func(r *Row) error {
			flags := make([]string, len(r.Flags))
			for i, f := range r.Flags {
				flags[i] = f.String()
			}
			var verdict Verdict
			if r.Evidence != nil {
				verdict = *r.Evidence
			}
			join := func(list []string) string { return strings.Join(list, " | ") }
			cells := []string{
				strconv.Itoa(r.Line), r.CaseID, string(r.Outcome), join(r.Problems), join(r.Restrictions),
				join(flags), join(r.Warnings), string(verdict), r.EvidenceDetail, notice,
			}
			for i := range cells {
				cells[i] = text.Cell(cells[i])
			}
			notice = ""
			return out.Write(cells)
		},
		end: func(Summary) error {
			out.Flush()
			return out.Error()
		},
	}
}

func casesLayout(w *bufio.Writer) layout {
	var line bytes.Buffer
	return layout{
		row: func(r *Row) error {
			if r.Outcome == Malformed {
				return nil
			}
			line.Reset()
			if err := json.Compact(&line, []byte(r.Source)); err != nil {
				return err
			}
			line.WriteByte('\n')
			_, err := line.WriteTo(w)
			return err
		},
		end: func(Summary) error { return nil },
	}
}
