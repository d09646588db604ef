package store

import (
	"context"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
)

// LogSize returns how many events have ever been appended.
func (s *Store) LogSize() (int64, error) {
	return read(s, func(t *txn) int64 { return t.head().tree.Size() })
}

// Activity is how much happened in a stretch of time.
type Activity struct {
	Calls    int // that were opened
	Refusals int // of requests
}

// Activity counts the events from since until until, other than those that were pruned.
func (s *Store) Activity(ctx context.Context, since, until time.Time) (a Activity, err error) {
	s.commitLazy()
	var from, to int64
	err = s.view(func(t *txn) (err error) {
		from, to, err = t.resolve(Range{Since: since, Until: until})
		return err
	})
	if err != nil {
		return a, err
	}
	err = s.eachEvent(ctx, from, to, func(_ int64, r eventRow) error {
		switch evidence.Type(gjson.GetBytes(r.line, "type").Str) {
		case evidence.Proposed:
			a.Calls++
		case evidence.Refused:
			a.Refusals += max(1, int(gjson.GetBytes(r.line, "count").Int()))
		}
		return nil
	})
	if errors.Is(err, ErrRange) {
		return s.Activity(ctx, since, until) // a prune overtook it
	}
	return a, err
}
