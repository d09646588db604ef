package evidence

import (
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/internal/text"
)

var csvColumns = []string{
	"ref", "agent", "call_id", "gate", "tool", "state", "effect", "rule", "approvals_needed",
	"approvers", "identity_sources", "edited", "stopped_by", "reason", "attempts", "refusals", "shadow", "status",
	"proposed_at", "approved_at", "started_at", "ended_at",
	"proposed_sha256", "sha256", "binding", "result_sha256", "first_seq", "last_seq",
}

// csvRow is one call. Its digests are the last that were approved or sent.
type csvRow struct {
	ref, agent, callID, gate, tool, state, effect, rule, by, reason string

	votes                                      []Approver
	needed, revision, attempts, refusals, code int
	shadow                                     bool
	proposedAt, approvedAt, startedAt, endedAt time.Time
	proposed, result                           digest
	digests
	firstSeq, lastSeq int64
}

// WriteCSV turns an export into a table with one row for each call, which is
// safe to open in a spreadsheet. The table is not evidence, as nothing signs it.
// If the export does not match its checkpoint, nothing is written.
func WriteCSV(w io.Writer, export io.Reader) error {
	var rows []*csvRow
	byRef := map[string]*csvRow{}
	s := newScan(&Options{})
	s.each = func(_ int, e *Event) {
		if e.Ref == "" || !e.Type.known() {
			return
		}
		row := byRef[e.Ref]
		if row == nil {
			row = &csvRow{ref: strings.Clone(e.Ref), revision: 1, firstSeq: e.Seq}
			byRef[row.ref], rows = row, append(rows, row)
		}
		row.add(e)
	}
	if err := s.readIntact(export); err != nil {
		return err
	}
	// Without a byte order mark, Excel reads UTF-8 as a legacy code page.
	if _, err := io.WriteString(w, "\ufeff"); err != nil {
		return err
	}
	out := csv.NewWriter(w)
	out.UseCRLF = true
	_ = out.Write(csvColumns) // Error reports any failed write
	for _, row := range rows {
		_ = out.Write(row.cells())
	}
	out.Flush()
	return out.Error()
}

func (r *csvRow) add(e *Event) {
	r.lastSeq, r.state = e.Seq, stateAfter(r.state, e)
	switch e.Type {
	case Proposed:
		r.agent, r.callID, r.gate, r.tool = strings.Clone(e.Agent), strings.Clone(e.CallID), strings.Clone(e.Gate), strings.Clone(e.Tool)
		r.proposedAt, r.digests = e.At, digestsOf(e)
		r.proposed = r.sha256
		fallthrough
	case Reassessed:
		r.effect, r.rule, r.needed = strings.Clone(string(e.Effect)), strings.Clone(e.Rule), e.ApprovalsNeeded
		r.votes = slices.DeleteFunc(r.votes, func(a Approver) bool { return slices.Contains(e.Voided, a.Name) })
	case Approved:
		if e.Revision > r.revision {
			r.revision, r.votes = e.Revision, nil
		}
		r.approvedAt, r.digests = e.At, digestsOf(e)
		if len(r.votes) < maxPending {
			r.votes = append(r.votes, Approver{Name: strings.Clone(e.Approver), IdentitySource: strings.Clone(e.IdentitySource), Delegate: strings.Clone(e.Delegate)})
		}
	case Rejected, Revoked, Expired:
		r.endedAt, r.by, r.reason = e.At, strings.Clone(e.By), strings.Clone(e.Reason)
	case Refused:
		r.refusals += max(e.Count, 1)
	case Started:
		r.attempts++
		r.startedAt, r.digests, r.shadow = e.At, digestsOf(e), r.shadow || e.Shadow
	case Finished:
		if e.Outcome.Ran() {
			r.endedAt, r.code, r.result = e.At, e.Status, parseDigest(e.ResultSHA256)
		}
	}
}

func (r *csvRow) cells() []string {
	var names, sources []string
	for _, a := range r.votes {
		source := a.IdentitySource
		if a.Delegate != "" {
			source = "asserted by " + a.Delegate
		}
		names, sources = append(names, a.Name), append(sources, source)
	}
	when := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return string(appendTime(nil, t))
	}
	state := cmp.Or(r.state, "began earlier")
	if state == notRun {
		state = "pending"
		if len(r.votes) >= max(r.needed, 1) || r.effect == string(Allow) {
			state = "approved"
		}
	}
	status := ""
	if r.code != 0 {
		status = strconv.Itoa(r.code)
	}
	cells := []string{
		r.ref, r.agent, r.callID, r.gate, r.tool, state, r.effect, r.rule, strconv.Itoa(r.needed),
		strings.Join(names, ", "), strings.Join(sources, ", "), strconv.FormatBool(r.revision > 1), r.by, r.reason,
		strconv.Itoa(r.attempts), strconv.Itoa(r.refusals), strconv.FormatBool(r.shadow), status,
		when(r.proposedAt), when(r.approvedAt), when(r.startedAt), when(r.endedAt),
		r.proposed.String(), r.sha256.String(), r.binding.String(), r.result.String(),
		strconv.FormatInt(r.firstSeq, 10), strconv.FormatInt(r.lastSeq, 10),
	}
	for i, cell := range cells {
		cells[i] = text.Cell(printable(cell))
	}
	return cells
}
