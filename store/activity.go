package store

import (
	"context"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
)

// LogSize returns how many events have ever been appended.
func (s *Store) LogSize() (size int64, err error) {
	err = s.view(func(t *txn) error {
		size = t.head().tree.Size()
		return nil
	})
	return size, err
}

// Activity is how much happened in a stretch of time.
type Activity struct {
	Calls    int // that were opened
	Refusals int // of requests
}

// activityPage bounds the events read in one transaction, since a long one stalls bbolt's writer.
const activityPage = 4096

// Activity counts the events from since until until, other than those that were pruned.
func (s *Store) Activity(ctx context.Context, since, until time.Time) (a Activity, err error) {
	s.commitLazy()
	var from, to int64
	err = s.view(func(t *txn) (err error) {
		from, to, err = t.resolve(Range{Since: since, Until: until})
		return err
	})
	for ; from < to && err == nil; from += activityPage {
		end := min(to, from+activityPage)
		err = s.view(func(t *txn) error {
			t.eventRows(from, func(seq int64, r eventRow) bool {
				if seq >= end {
					return false
				}
				switch evidence.Type(gjson.GetBytes(r.line, "type").Str) {
				case evidence.Proposed:
					a.Calls++
				case evidence.Refused:
					a.Refusals += max(1, int(gjson.GetBytes(r.line, "count").Int()))
				}
				return true
			})
			return ctx.Err()
		})
	}
	return a, err
}
