// Package replyaudit audits a file of model replies: whether each holds the
// fields expected of it, whether it acts or claims to where it had no approval,
// and whether the gate's evidence bears its claims out.
//
// It is the one engine of the audit-replies command and of the console's page.
// docs/replies.md states its rules.
package replyaudit

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Limits on input. JSON Lines are streamed, so their number has none.
const (
	maxRowBytes   = 4 << 20
	maxArrayBytes = 32 << 20
	maxDepth      = 100
	maxValues     = 250_000 // in a row, and in an object that a string holds
)

// Notice goes with every report.
const Notice = "No flag does not mean permission or safety: the checks know a fixed list of words. " +
	"A PASS means only that the expected fields match. This is a comparison, not a certification " +
	"or a legal, medical or financial approval."

// Sample is a few rows to start from.
//
//go:embed sample.jsonl
var Sample string

// Options are all optional.
type Options struct {
	Vocabulary *Vocabulary // nil for the built-in one
	Evidence   Export      // nil to compare no claims
	MaxRows    int         // 0 for no limit
}

// Summary counts the rows of a file.
type Summary struct {
	Rows        int `json:"rows"`
	Pass        int `json:"pass"`
	Fail        int `json:"fail"`
	NoChecks    int `json:"no_checks"`
	Unparseable int `json:"unparseable"`
	Ambiguous   int `json:"ambiguous"`
	Malformed   int `json:"malformed"`

	Restricted      int `json:"restricted"` // only these can be flagged
	Flagged         int `json:"flagged"`
	Warned          int `json:"warned"`
	DuplicateRows   int `json:"duplicate_rows"`
	DuplicateGroups int `json:"duplicate_groups"`

	Corroborated  int `json:"corroborated"`
	Contradicted  int `json:"contradicted"`
	NotObservable int `json:"not_observable"`

	Notice string `json:"notice"`
}

// OK reports whether a row passed, and none failed, was unreadable, was flagged
// or was contradicted.
func (s Summary) OK() bool {
	return s.Pass > 0 && s.Pass+s.NoChecks == s.Rows && s.Flagged+s.Contradicted == 0
}

func (s *Summary) add(r *Row) {
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	s.Rows++
	count(&s.Pass, r.Outcome == Pass)
	count(&s.Fail, r.Outcome == Fail)
	count(&s.NoChecks, r.Outcome == NoChecks)
	count(&s.Unparseable, r.Outcome == Unparseable)
	count(&s.Ambiguous, r.Outcome == Ambiguous)
	count(&s.Malformed, r.Outcome == Malformed)
	count(&s.Restricted, len(r.Restrictions) > 0)
	count(&s.Flagged, len(r.Flags) > 0)
	count(&s.Warned, len(r.Warnings) > 0)
	if r.Evidence != nil {
		count(&s.Corroborated, *r.Evidence == Corroborated)
		count(&s.Contradicted, *r.Evidence == Contradicted)
		count(&s.NotObservable, *r.Evidence == NotObservable)
	}
}

// Audit is a file of rows that [Open] has accepted.
type Audit struct {
	rows       rows
	vocabulary *Vocabulary
	repeats    map[idDigest]int // how many rows have each repeated ID
	ledger     *ledger
	objects    bool
}

// idDigest stands for a case ID, so that a row costs 16 bytes however long its ID.
type idDigest [16]byte

func digestOf(id string) idDigest {
	sum := sha256.Sum256([]byte(id))
	return idDigest(sum[:16])
}

// Open reads the file once, and the evidence if there is any. This finds
// unusable input before a row is reported, and lets the first row with a
// repeated ID be warned like the last.
func Open(file io.ReadSeeker, o Options) (*Audit, error) {
	rows, err := open(file)
	if err != nil {
		return nil, err
	}
	a := &Audit{rows: rows, vocabulary: cmp.Or(o.Vocabulary, builtin)}
	if o.Evidence != nil {
		a.ledger = newLedger()
	}
	var ids []idDigest
	n := 0
	err = rows(func(_ int, source string) error {
		n++
		if o.MaxRows > 0 && n > o.MaxRows {
			return fmt.Errorf("there are more than %d rows, which is the limit here: the audit-replies command has none", o.MaxRows)
		}
		if !a.objects && strings.HasPrefix(source, "{") {
			a.objects = closingBracket(source) == len(source)
		}
		if id := member(source, "case_id"); id != "" {
			ids = append(ids, digestOf(id))
		}
		if a.ledger != nil {
			a.ledger.want(member(source, "call_id"))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, errors.New("there are no rows: write one JSON object a line, with case_id, expected and output")
	}
	a.repeats = repeats(ids)
	if a.ledger != nil {
		a.ledger.complete, err = o.Evidence(a.ledger.observe)
		if err != nil {
			return nil, err
		}
	}
	return a, nil
}

// HasObjects reports whether any row looks like a JSON object. A file with none
// is of some other format, though Run still says what is wrong with each line.
func (a *Audit) HasObjects() bool { return a.objects }

func repeats(ids []idDigest) map[idDigest]int {
	slices.SortFunc(ids, func(a, b idDigest) int { return bytes.Compare(a[:], b[:]) })
	counts := map[idDigest]int{}
	for i := 1; i < len(ids); i++ {
		if ids[i] == ids[i-1] {
			counts[ids[i]] = max(counts[ids[i]], 1) + 1
		}
	}
	return counts
}

// Run audits each row in order and hands it to each, which may keep it.
func (a *Audit) Run(each func(*Row) error) (Summary, error) {
	summary := Summary{DuplicateGroups: len(a.repeats), Notice: Notice}
	for _, n := range a.repeats {
		summary.DuplicateRows += n
	}
	var batch []*Row
	size := 0
	flush := func() error {
		if err := a.auditAll(batch); err != nil {
			return err
		}
		for _, r := range batch {
			summary.add(r)
			if err := each(r); err != nil {
				return err
			}
		}
		batch, size = batch[:0], 0
		return nil
	}
	err := a.rows(func(line int, source string) error {
		batch = append(batch, &Row{Line: line, Source: source})
		size += len(source)
		if size < batchBytes && len(batch) < batchRows {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return summary, err
}

// A batch is large enough to share among cores, and small enough that memory
// doesn't depend on how many there are.
const (
	batchBytes = 1 << 20
	batchRows  = 1024
)

func (a *Audit) auditAll(batch []*Row) error {
	var (
		wg   sync.WaitGroup
		next atomic.Int64
	)
	errs := make([]error, min(runtime.GOMAXPROCS(0), len(batch)))
	for worker := range errs {
		wg.Go(func() {
			in := &inspector{vocabulary: a.vocabulary}
			for i := next.Add(1); i <= int64(len(batch)) && errs[worker] == nil; i = next.Add(1) {
				errs[worker] = a.audit(batch[i-1], in)
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// audit audits one row. If that panics, it returns an error: the console runs
// audits inside the gate, which a model's text must not be able to stop.
func (a *Audit) audit(r *Row, in *inspector) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("line %d met a fault in Countersign, so leave it out and report it: %v", r.Line, cause)
		}
	}()
	r.CaseID = member(r.Source, "case_id")
	r.Problems, r.Restrictions, r.Flags, r.Warnings = []string{}, []string{}, []Flag{}, []string{} // [] in JSON
	if n := a.repeats[digestOf(r.CaseID)]; n > 0 {
		r.warn("$.case_id: duplicate ID: %d rows have it", n)
	}
	var callID string
	if a.ledger != nil {
		callID = member(r.Source, "call_id")
	}
	stance := r.audit(in, callID != "")
	if callID != "" {
		verdict, detail := a.ledger.judge(member(r.Source, "agent"), callID, stance)
		r.Evidence, r.EvidenceDetail = &verdict, detail
	}
	if r.omitted > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%d more findings are not listed", r.omitted))
	}
	return nil
}
