package store

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// crowd opens pending calls at the gate pay, between two at the gate mine, whose refs it returns, newest first.
func (n node) crowd(calls int) (mine []string) {
	both := gates("p1")
	both["mine"] = both["pay"]
	check(n.tb, n.Configure(both))
	own := func(id string) string {
		r := asked(id, id)
		r.Subject.Gate = "mine"
		return n.spend(r, approval.Wait).Call.Ref
	}
	oldest := own("oldest")
	const workers = 100
	var load sync.WaitGroup
	for worker := range workers {
		load.Go(func() {
			for i := worker; i < calls; i += workers {
				if _, err := n.Arrive(asked(fmt.Sprint(i), fmt.Sprint(i))); err != nil {
					n.tb.Error(err)
				}
			}
		})
	}
	load.Wait()
	return []string{own("newest"), oldest}
}

func TestListsAndCountsLeaveOutGates(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		n := s.open()
		const others = 2*sweepPage + 1
		mine := n.crowd(others)
		// One row is as an older release wrote it, without the gate.
		ref := n.propose("old", "old")
		due := n.call(ref).Due()
		check(t, n.do(func(t *txn) error {
			t.putRow(kv.Open, []byte(ref), &openCall{state: approval.Pending, due: due})
			return nil
		}))

		for gate, want := range map[string]int{"pay": 2, "mine": others + 1} {
			pending, err := n.PendingExcept(t.Context(), gate)
			check(t, err)
			equal(t, pending, want)
		}
		for _, state := range []approval.State{"", approval.Pending} {
			f := Filter{State: state, Limit: 1}
			for i, wantNext := range []string{mine[1], ""} {
				calls, next, err := n.CallsExcept(t.Context(), f, "pay")
				if err != nil || len(calls) != 1 || calls[0].Ref != mine[i] || next != wantNext {
					t.Fatalf("page %d of %q: got %v, %q, %v", i, state, calls, next, err)
				}
				f.Cursor = next
			}
		}
	})
}

func TestRestrictionsOutlastARestore(t *testing.T) {
	s := newSite(t, "")
	n := s.open()
	check(t, n.Restrict(func(r Restrictions) { r["gone"] = []string{"hr"} }))
	other := s.withSameKeys()
	check(t, second(other.restore(n.backup())))
	got, err := other.open().Restrictions()
	if err != nil || !slices.Equal(got["gone"], []string{"hr"}) {
		t.Errorf("got %v, %v", got, err)
	}
}

// BenchmarkExcept measures what a person waits for if 100,000 pending calls are hidden from them.
func BenchmarkExcept(b *testing.B) {
	n := newSite(b, "").open()
	n.crowd(100_000)
	b.Run("count", func(b *testing.B) {
		for b.Loop() {
			check(b, second(n.PendingExcept(b.Context(), "pay")))
		}
	})
	for name, state := range map[string]approval.State{"inbox": approval.Pending, "history": ""} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _, err := n.CallsExcept(b.Context(), Filter{State: state}, "pay")
				check(b, err)
			}
		})
	}
}
