package store

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

func TestAnApprovalIsSpentOnceAndOnlyOnItsBytes(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ref := n.approved("a", "ten")
		n.spend(asked("a", "ten thousand"), approval.DigestMismatch)

		arrived, err := n.Arrive(asked("a", "ten"))
		check(t, err)
		equal(t, arrived.Code, approval.Go)
		equal(t, arrived.Attempt, 0)
		n.wantState(ref, approval.Approved)

		a := n.spend(asked("a", "ten"), approval.Go)
		n.spend(asked("a", "ten"), approval.InProgress)
		n.Finish(ref, a.Attempt, responded, Reply{})
		n.Finish(ref, a.Attempt, approval.Outcome{Result: evidence.NotSent}, Reply{})
		equal(t, n.spend(asked("a", "ten"), approval.AlreadyExecuted).Call.Outcome, responded)
		n.wantTimeline(ref, "proposed approved refused started refused finished:responded refused")

		check(t, n.Close())
		site.open().spend(asked("a", "ten"), approval.AlreadyExecuted)
	})
}

func TestOfManyRacingRequestsOneGoes(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		n.approved("a", "ten")
		var went atomic.Int64
		var racers sync.WaitGroup
		for range 64 {
			racers.Go(func() {
				if a, err := n.Spend(asked("a", "ten")); err != nil {
					t.Error(err)
				} else if a.Attempt != 0 {
					went.Add(1)
				}
			})
		}
		racers.Wait()
		equal(t, went.Load(), 1)
		equal(t, len(n.events(evidence.Started)), 1)
	})
}

func TestCallIDsBelongToTheirAgent(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ref := n.approved("1", "ten")
		for _, other := range [][2]string{{"bot2", "1"}, {"bo", "t1"}} {
			r := asked(other[1], "ten")
			r.Subject.Agent = other[0]
			if n.spend(r, approval.Wait).Call.Ref == ref {
				t.Errorf("%v joined another agent's call", other)
			}
		}
	})
}

func TestNotSentGivesTheApprovalBack(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ref := n.approved("a", "ten")
		n.Finish(ref, n.spend(asked("a", "ten"), approval.Go).Attempt, approval.Outcome{Result: evidence.NotSent}, Reply{})
		equal(t, n.spend(asked("a", "ten"), approval.Go).Attempt, 2)

		is(t, n.reject(ref), approval.ErrTooLate)
		n.Finish(ref, 2, approval.Outcome{Result: evidence.NotSent}, Reply{})
		n.spend(asked("a", "ten"), approval.WasRejected)
	})
}

func TestRequestsWithoutAnID(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		t.Run("join the open call with their binding", func(t *testing.T) {
			n := node{n.Store, t}
			ref := n.propose("", "join")
			equal(t, n.propose("", "join"), ref)
			if n.propose("", "other") == ref || n.propose("named", "join") == ref {
				t.Fatal("another request joined the call")
			}
			check(t, n.approve(ref))
			equal(t, n.run(asked("", "join")), ref)
		})
		t.Run("do not take the approval of a call that has an ID", func(t *testing.T) {
			n := node{n.Store, t}
			ref := n.approved("mine", "take")
			n.propose("", "take")
			n.wantState(ref, approval.Approved)
		})
		t.Run("are a new call after a start, and its duplicate is known", func(t *testing.T) {
			n := node{n.Store, t}
			first := n.approved("", "twice")
			n.run(asked("", "twice"))
			twin, err := n.Twin(n.call(n.propose("", "twice")))
			check(t, err)
			equal(t, twin.Ref, first)

			held := asked("", "twice")
			held.Ref = first
			n.spend(held, approval.AlreadyExecuted)
		})
		t.Run("are rejected for ten minutes after a rejection", func(t *testing.T) {
			n := node{n.Store, t}
			ref := n.propose("", "nag")
			check(t, n.reject(ref))
			site.pass(9 * time.Minute)
			n.spend(asked("", "nag"), approval.WasRejected)
			site.pass(time.Minute)
			twin, err := n.Twin(n.call(n.propose("", "nag")))
			check(t, err)
			equal(t, twin, nil)
		})
		t.Run("join an edited call by either binding", func(t *testing.T) {
			n := node{n.Store, t}
			ref, edit := n.propose("", "too much"), asked("", "less")
			check(t, second(n.Update(ref, &edit.Arguments, func(s *approval.Step, c *approval.Call) error {
				return c.Edit(s, dana, c.Current.Binding, edit.Digests, "", &edit.Terms)
			})))
			equal(t, n.spend(asked("", "too much"), approval.Modified).Call.Ref, ref)
			args, err := n.Arguments(ref, 0)
			check(t, err)
			equal(t, string(args.Body), "less")
			equal(t, n.run(edit), ref)
		})
		t.Run("are each a call under allow, but the duplicate of an unknown needs a person", func(t *testing.T) {
			n := node{n.Store, t}
			if first := n.run(allowed("", "small")); first == n.run(allowed("", "small")) {
				t.Fatal("two requests shared a call")
			}
			a := n.spend(allowed("", "small"), approval.Go)
			n.Finish(a.Call.Ref, a.Attempt, approval.Outcome{Result: evidence.Unknown}, Reply{})
			waiting := n.spend(allowed("", "small"), approval.Wait).Call
			twin, err := n.Twin(waiting)
			check(t, err)
			equal(t, twin.Ref, a.Call.Ref)

			check(t, n.reject(waiting.Ref))
			site.pass(10 * time.Minute)
			n.run(allowed("", "small"))
		})
		t.Run("are a new call once theirs has expired", func(t *testing.T) {
			n := node{n.Store, t}
			ref := n.approved("", "late")
			site.pass(time.Hour)
			if n.propose("", "late") == ref {
				t.Fatal("it joined an expired call")
			}
		})
	})
}

func TestTimeEndsCalls(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		pending, approved, unwatched := n.propose("p", "1"), n.approved("a", "2"), n.approved("u", "3")
		running := n.spend(allowed("r", "4"), approval.Go).Call.Ref
		w := n.Watch(unwatched)
		defer w.Stop()

		site.pass(time.Hour)
		n.spend(asked("a", "2"), approval.WasExpired)
		n.wantTimeline(approved, "proposed approved expired refused")
		n.Finish(n.call(running).Ref, 1, responded, Reply{})
		n.wantTimeline(running, "proposed started finished:unknown")
		n.wantState(pending, approval.Pending)
		awaken(t, w, func() bool { return len(n.events(evidence.Expired)) == 2 }) // with nobody asking

		site.pass(23 * time.Hour)
		is(t, n.approve(pending), approval.ErrTooLate)
		equal(t, n.rows(kv.Open)+n.rows(kv.Pending)+n.rows(kv.Records), 0)
	})
}

func TestACallRunningAtCloseIsUnknownAtTheNextOpen(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ref := n.spend(allowed("a", "1"), approval.Go).Call.Ref
		finished := n.run(allowed("b", "1"))
		check(t, n.Close())
		is(t, second(n.Spend(allowed("c", "1"))), ErrUnavailable)

		n = site.open()
		n.wantState(ref, approval.Unknown)
		n.wantState(finished, approval.Responded)
		n.spend(allowed("a", "1"), approval.OutcomeUnknown)
	})
}

func TestPendingCallsAreLimitedForEachAgent(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		limited := func(r *Request) *Request { r.MaxPending = 2; return r }
		first := n.spend(limited(asked("1", "x")), approval.Wait).Call.Ref
		n.spend(limited(asked("2", "x")), approval.Wait)
		is(t, second(n.Spend(limited(asked("3", "x")))), ErrTooManyPending)
		equal(t, len(n.events(evidence.Proposed)), 2)

		n.spend(limited(asked("1", "x")), approval.Wait)
		n.run(limited(allowed("4", "x")))
		other := limited(asked("3", "x"))
		other.Subject.Agent = "bot2"
		n.spend(other, approval.Wait)

		check(t, n.approve(first))
		n.spend(limited(asked("3", "x")), approval.Wait)
		counts, err := n.Pending()
		check(t, err)
		equal(t, fmt.Sprint(counts), "map[bot:2 bot2:1]")
	})
}

func TestPendingBytesFollowEditsAndDecisions(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		sized := func(id string, size int) *Request {
			r := asked(id, strings.Repeat("x", size))
			r.MaxPendingBytes, r.Terms.Approvals = 10_000, 2
			return r
		}
		first := n.spend(sized("1", 6000), approval.Wait).Call.Ref
		is(t, second(n.Spend(sized("2", 6000))), ErrTooManyPending)

		edit := sized("1", 2000)
		check(t, second(n.Update(first, &edit.Arguments, func(s *approval.Step, c *approval.Call) error {
			return c.Edit(s, dana, c.Current.Binding, edit.Digests, "less", &edit.Terms)
		})))
		n.wantState(first, approval.Pending)
		n.spend(sized("2", 6000), approval.Wait)
		is(t, second(n.Spend(sized("3", 3000))), ErrTooManyPending)

		check(t, n.reject(first))
		n.spend(sized("3", 3000), approval.Wait)
	})
}

func TestASnapshotDoesNotTakeANewerCallForDamage(t *testing.T) {
	n := newSite(t, "").open()
	check(t, n.view(func(tx *txn) error {
		n.propose("a", "1")
		equal(t, tx.byID("bot", "a") == nil, true)
		return nil
	}))
}

func TestABarredRequestOpensNoCall(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		r := asked("a", "1")
		r.Barred = approval.Denied
		equal(t, n.spend(r, approval.Denied).Call, nil)
		equal(t, n.events(evidence.Refused)[0].Code, "denied")
		equal(t, n.rows(kv.Calls), 0)
	})
}

func TestFloodsOfRefusalsAreCounted(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		stopped := time.Now()
		n := site.open(func(o *Options) { o.now = func() time.Time { return stopped } })
		tally := func(code string) (lines, requests int) {
			for _, e := range n.events(evidence.Refused) {
				if e.Code == code {
					lines, requests = lines+1, requests+max(e.Count, 1)
				}
			}
			return lines, requests
		}
		const slack = 10 // lines of counts
		for range 20_000 {
			n.Refuse(evidence.Event{Gate: "pay", Code: "unauthenticated"})
		}
		if lines, requests := tally("unauthenticated"); lines > refusalBurst+slack || requests != 20_000 {
			t.Errorf("%d lines stand for %d requests", lines, requests)
		}

		n.approved("a", "ten")
		var flood sync.WaitGroup
		for range 400 {
			flood.Go(func() { _, _ = n.Spend(asked("a", "other")) })
		}
		flood.Wait()
		if lines, requests := tally("digest_mismatch"); lines < maxCallRefusals || lines > maxCallRefusals+slack || requests != 400 {
			t.Errorf("%d lines stand for %d requests of one call", lines, requests)
		}
		n.run(asked("a", "ten"))
	})
}

func TestAStoredReplyIsReplayedUntilItExpires(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		replayable := func(body string) *Request { r := allowed("a", body); r.Replay = true; return r }
		a := n.spend(replayable("1"), approval.Go)
		n.Finish(a.Call.Ref, a.Attempt, responded, Reply{[]byte("done"), time.Minute})
		equal(t, string(n.spend(replayable("1"), approval.AlreadyExecuted).Reply), "done")
		equal(t, len(n.spend(replayable("2"), approval.AlreadyExecuted).Reply), 0)
		site.pass(time.Minute)
		equal(t, len(n.spend(replayable("1"), approval.AlreadyExecuted).Reply), 0)
	})
}

func TestArgumentsAreEncryptedAndEndWithTheirCall(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		secret := "card 4111-" + string(bytes.Repeat([]byte{0, 0xff}, 5<<20))
		ref := n.approved("a", secret)
		args, err := n.Arguments(ref, 0)
		check(t, err)
		equal(t, string(args.Body) == secret, true)
		is(t, second(n.Arguments(ref, 1<<20)), ErrTooLarge)
		check(t, n.view(func(tx *txn) error {
			for in := range kv.TableCount {
				tx.scan(in, nil, kv.Forward, func(key, value []byte) bool {
					if bytes.Contains(value, []byte("card 4111")) {
						t.Errorf("row %q of %s holds the arguments", key, in.String())
					}
					return true
				})
			}
			return nil
		}))
		n.wantState(n.run(asked("a", secret)), approval.Responded)
		is(t, second(n.Arguments(ref, 0)), ErrNotFound)

		check(t, n.Configure(map[string]Gate{"pay": {Policy: policyDigest("p1"), Keep: time.Hour}}))
		kept := n.run(allowed("b", "small"))
		n.wantState(kept, approval.Responded)
		check(t, second(n.Arguments(kept, 0)))
		site.pass(time.Hour)
		is(t, second(n.Arguments(kept, 0)), ErrNotFound)
		eventually(t, "the arguments are deleted", func() bool { return n.rows(kv.Records)+n.rows(kv.Expiry) == 0 })
	})
}

func TestADecisionInAdvance(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		r := asked("a", "ten")
		advance := func(seen approval.Digest) (*approval.Call, error) {
			return n.Advance(&approval.Proposal{Subject: r.Subject, Digests: r.Digests}, r.Terms.Requirement, &r.Arguments,
				func(s *approval.Step, c *approval.Call) error { return c.Approve(s, dana, seen, "", &r.Terms) })
		}
		is(t, second(advance(approval.Digest{1})), approval.ErrStale)
		equal(t, n.rows(kv.Calls)+len(n.events(evidence.Proposed)), 0)

		check(t, second(advance(r.Binding)))
		check(t, second(advance(r.Binding)))
		n.wantTimeline(n.run(r), "proposed approved started finished:responded")
	})
}
