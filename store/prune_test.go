package store

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// prune drops all that can be, and returns its export.
func (n node) prune(until time.Time) (string, Pruned) {
	n.tb.Helper()
	p, err := n.Prunable(until)
	check(n.tb, err)
	export := n.exportOf(Range{From: p.From, Before: p.Before})
	pruned, err := n.pruneWith(export)
	check(n.tb, err)
	return export, pruned
}

func (n node) pruneWith(export string) (Pruned, error) {
	n.tb.Helper()
	signed, err := evidence.ReadCheckpoint(strings.NewReader(export))
	check(n.tb, err)
	header, _, _ := strings.Cut(export, "\n")
	return n.Prune(n.tb.Context(), header, signed, oncall)
}

func TestPruneKeepsTheLogVerifiableAndIDsSpent(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		named := n.run(allowed("a", "1"))
		n.approved("", "2")
		unnamed := n.run(asked("", "2"))
		for range 2*sweepPage + 5 {
			n.Record(evidence.Event{Type: evidence.Forwarded, ReadOnly: true})
		}
		n.commitLazy()
		site.pass(25 * time.Hour)
		recent := n.run(allowed("", "3"))
		open := n.approved("b", "1")
		n.run(allowed("c", "1"))

		p, err := n.Prunable(time.Time{})
		check(t, err)
		equal(t, p.HeldBy, open)
		first, pruned := n.prune(time.Time{})
		equal(t, pruned, Pruned{Events: p.Before, Calls: 1, FirstSeq: p.Before})
		equal(t, n.events()[0].Ref, open)
		is(t, second(n.Call(unnamed)), ErrNotFound)
		n.wantState(recent, approval.Responded)
		equal(t, n.rows(kv.Duplicates), 2) // the open call's binding, and its place on a shelf
		is(t, n.Receipt(io.Discard, named), ErrRange)

		n.run(asked("b", "1"))
		var receipt strings.Builder
		check(t, n.Receipt(&receipt, open))
		site.verify(receipt.String())
		equal(t, site.verify(n.exportOf(Range{})).Outcome, evidence.Pass)

		next, _ := n.prune(time.Time{})
		check(t, n.Close())
		n = site.open()
		for _, id := range []string{"a", "b", "c"} {
			n.spend(allowed(id, "1"), approval.AlreadyExecuted)
		}
		n.propose("", "2")
		whole := site.verify(first + next + n.exportOf(Range{}))
		equal(t, whole.Range.Whole, true)

		backup := n.backup()
		check(t, n.Close())
		site.loseDatabase()
		check(t, second(site.restore(backup)))
		site.openUnfrozen().spend(allowed("a", "1"), approval.AlreadyExecuted)
	})
}

func TestPruneUntilATime(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		n.wantState(n.run(allowed("a", "1")), approval.Responded)
		site.pass(time.Hour)
		kept := n.run(allowed("b", "1"))
		n.prune(n.now().Add(-30 * time.Minute))
		equal(t, n.events()[0].Ref, kept)
	})
}

func TestPruneNeedsAnExportOfAllThatItDrops(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ref := n.run(allowed("a", "1"))
		var receipt strings.Builder
		check(t, n.Receipt(&receipt, ref))
		good, tail := n.exportOf(Range{}), n.exportOf(Range{From: 2})
		open := n.propose("b", "1")

		for export, words := range map[string]string{
			tail:                                    "starts at seq 2",
			n.exportOf(Range{}):                     "open call " + open,
			receipt.String():                        "not those of one export",
			newSite(t, "").open().exportOf(Range{}): "does not verify",
		} {
			_, err := n.pruneWith(export)
			is(t, err, ErrNotPrunable)
			says(t, err, words)
		}
		header, _, _ := strings.Cut(good, "\n")
		signed, err := evidence.ReadCheckpoint(strings.NewReader(tail))
		check(t, err)
		says(t, second(n.Prune(t.Context(), header, signed, oncall)), "not those of one export")
		signed, err = evidence.ReadCheckpoint(strings.NewReader(good))
		check(t, err)
		padded := signed + "— stranger " + strings.Repeat("AAAA", evidence.MaxLine/4) + "\n"
		says(t, second(n.Prune(t.Context(), header, padded, oncall)), "longer than")
		equal(t, len(n.events()), 5)

		check(t, second(n.pruneWith(good)))
		says(t, second(n.pruneWith(good)), "gone already")
		equal(t, fmt.Sprint(len(n.events()), n.events(evidence.Pruned)[0].By), "2oncall")
	})
}
