package store

import (
	"context"
	"errors"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
	"github.com/countersign-proxy/countersign/store/internal/row"
)

// A span holds every event that needs version 2 of the export format. It is [from, to).
type span struct {
	from, to int64
	newer    string
}

func (s *span) Code(c *row.Codec) {
	row.Number(c, &s.from)
	row.Number(c, &s.to)
	c.Rest(&s.newer)
}

// noteVersion follows the appending of an event that needs version 2.
func (t *txn) noteVersion(seq int64) {
	s := span{from: seq}
	t.fetch(kv.Meta, secondKey, &s)
	s.to = seq + 1
	t.putRow(kv.Meta, secondKey, &s)
	t.requireReader(formatTails) // an older release would export it as version 1
}

// exportVersion returns the oldest version of the export format that can hold
// the events [from, to). It reads events only if the span leaves that open.
func (s *Store) exportVersion(ctx context.Context, from, to int64) (int, error) {
	second, err := read(s, func(t *txn) (second span) {
		t.fetch(kv.Meta, secondKey, &second)
		return second
	})
	if err != nil {
		return 0, err
	}
	found := errors.New("found")
	err = s.eachEvent(ctx, max(from, second.from), min(to, second.to), func(_ int64, r eventRow) error {
		if evidence.Version(r.line) > 1 {
			return found
		}
		return nil
	})
	if errors.Is(err, found) {
		return 2, nil
	}
	return 1, err
}
