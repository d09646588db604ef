package store

import (
	"github.com/countersign-proxy/countersign/evidence"
)

// Page is what [Store.Follow] found in one stretch of the log.
type Page struct {
	Events []evidence.Event
	Pruned int64 // how many events before the stretch were asked for and are gone
	Next   int64 // the seq to read from next
	More   bool  // the log went on past Next
}

// followPage bounds the events read in one transaction, since a long one stalls bbolt's writer.
const followPage = 1024

// Follow reads a bounded stretch of the log from a seq on, and decodes only the
// events whose line keep accepts. The line is valid until keep returns. Follow
// sees what has been committed, and causes no commit.
func (s *Store) Follow(from int64, keep func(line []byte) bool) (p Page, err error) {
	err = s.view(func(t *txn) error {
		size := t.head().tree.Size()
		p = Page{Next: max(from, t.pruned().Size())}
		p.Pruned = p.Next - from
		end := min(size, p.Next+followPage)
		p.More = end < size
		t.eventRows(p.Next, end, func(seq int64, r eventRow) bool {
			if keep(r.line) {
				p.Events = append(p.Events, t.event(seq, r))
			}
			p.Next++
			return true
		})
		return nil
	})
	return p, err
}
