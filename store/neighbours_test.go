package store

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
)

func TestAFloodOfCallsNeitherGrowsNorCrowdsOutTheNeighbours(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		approved, ran := n.propose("approved", "a"), n.propose("ran", "r")
		check(t, errors.Join(n.approve(approved), n.approve(ran)))
		n.run(asked("ran", "r"))
		n.run(allowed("allowed", "x"))
		for _, elsewhere := range []func(*approval.Subject){func(s *approval.Subject) { s.Tool = "other" }, func(s *approval.Subject) { s.Agent = "other" }} {
			r := asked("elsewhere", "e")
			elsewhere(&r.Subject)
			n.spend(r, approval.Wait)
		}
		var flood []string
		for i := range 60 {
			flood = append(flood, n.propose(fmt.Sprint(i), fmt.Sprint(i%10)))
		}
		neighbours := func(ref string, total int64) (refs []string, read int, more bool) {
			found, more, err := n.Neighbours(n.call(ref), 1<<20, total)
			check(t, err)
			for _, f := range found {
				refs = append(refs, f.Ref)
				if f.Arguments != nil {
					read++
				}
			}
			slices.Sort(refs)
			return refs, read, more
		}

		refs, read, more := neighbours(flood[30], 1<<20)
		want := slices.Concat([]string{approved, ran}, flood[30-neighboursEachWay:30], flood[31:31+neighboursEachWay])
		equal(t, fmt.Sprint(refs, read, more), fmt.Sprint(want, len(want)-1, true))
		size, err := n.ArgumentsSize(approved)
		check(t, err)
		_, read, _ = neighbours(flood[30], 3*size)
		equal(t, read, 3)

		site.pass(2 * neighbourWindow)
		check(t, n.sweepCalls())
		refs, _, more = neighbours(n.propose("late", "l"), 1<<20)
		equal(t, fmt.Sprint(refs, more), "[] false")
	})
}

func TestADecisionAndThoseWithItCommitTogetherOrNotAtAll(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		own, first, second := n.propose("a", "1"), n.propose("b", "2"), n.propose("c", "3")
		revoke := func(step *approval.Step, c *approval.Call) error { return c.Revoke(step, dana, "") }
		refuse := func(*approval.Step, *approval.Call) error { return approval.ErrStale }
		decide := func(apply, last Transition, want error, state approval.State) {
			t.Helper()
			_, err := n.With(Also{first, revoke}, Also{second, last}).Update(own, nil, apply)
			is(t, err, want)
			for _, ref := range []string{own, first, second} {
				n.wantState(ref, state)
				events, err := n.Timeline(ref)
				check(t, err)
				equal(t, len(events) == 2, state == approval.Revoked)
			}
		}
		decide(revoke, refuse, approval.ErrStale, approval.Pending)
		decide(refuse, revoke, approval.ErrStale, approval.Pending)
		decide(revoke, revoke, nil, approval.Revoked)
	})
}
