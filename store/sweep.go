package store

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

const (
	sweepEvery = time.Second
	sweepPage  = 1024 // rows in one transaction
	never      = math.MaxInt64
)

// sweep records what time alone brings about. No guarantee waits for it: each
// transition looks at the clock first.
func (s *Store) sweep() {
	sweeps, counts := time.NewTicker(sweepEvery), time.NewTicker(countEvery)
	defer sweeps.Stop()
	defer counts.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-counts.C:
			s.flushRefusals()
		case <-sweeps.C:
			if err := errors.Join(s.sweepCalls(), s.sweepRecords()); err != nil && s.Err() == nil && !errors.Is(err, errClosed) {
				s.opts.Logger.Warn("can't record expiries", "error", err)
			}
		}
	}
}

// expect notes that a call is due at that Unix nanosecond.
func (s *Store) expect(due int64) {
	for {
		if next := s.nextDue.Load(); next <= due || s.nextDue.CompareAndSwap(next, due) {
			return
		}
	}
}

// sweepCalls ends the calls that are past their time or whose node is gone.
func (s *Store) sweepCalls() (err error) {
	now := s.now()
	if !s.topology.mayBeDue(now) {
		return nil
	}
	s.nextDue.Store(never)
	for from := []byte{}; from != nil && err == nil; {
		var due []string
		due, from, err = s.dueCalls(from, now)
		if err == nil && len(due) > 0 {
			err = s.do(func(t *txn) error { return t.tick(due) })
		}
	}
	if err != nil {
		s.expect(0)
	}
	return err
}

// dueCalls reads one page of the open calls, and says where the next begins.
func (s *Store) dueCalls(from []byte, now time.Time) (due []string, next []byte, err error) {
	err = s.view(func(t *txn) error {
		next = t.page(kv.Open, from, func(ref, stored []byte) {
			var open openCall
			if !t.decode(kv.Open, ref, stored, &open) {
				return
			}
			if now.Before(open.due) && !slices.ContainsFunc(open.nodes, t.gone) {
				s.expect(open.due.UnixNano())
			} else {
				due = append(due, string(ref))
			}
		})
		return nil
	})
	return due, next, err
}

func (t *txn) gone(node string) bool { return t.store.topology.gone(t, node) }

func (t *txn) tick(refs []string) error {
	for _, ref := range refs {
		if e := t.load(ref); e != nil {
			e.Abandon(&t.step, func(a approval.Attempt) bool { return t.gone(a.Node) })
			e.Tick(&t.step)
			t.save(e)
		}
	}
	return nil
}

func (s *Store) sweepRecords() error {
	for {
		due, err := read(s, (*txn).dueRecords)
		if err != nil || len(due) == 0 {
			return err
		}
		err = s.do(func(t *txn) error {
			for _, key := range due {
				t.dropRecord(key)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}
