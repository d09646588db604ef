package evidence

import (
	"iter"
	"sync"
)

// record is one line of an export, decoded.
type record struct {
	line    int
	raw     []byte
	kind    lineKind
	regular bool
	event   Event
	err     error // why it is malformed
}

// batch is a stretch of records that is decoded while the one before it is
// checked. The two jobs take about as long as each other.
type batch struct {
	records  []record
	text     []byte
	decoding sync.WaitGroup
}

const (
	batchRecords = 256
	batchBytes   = 512 << 10
)

// decoded yields each record in order, valid until the next. All reading is
// done on the caller's goroutine, and none after the loop ends.
func (r *records) decoded() iter.Seq[*record] {
	return func(yield func(*record) bool) {
		current, next := new(batch), new(batch)
		for more := current.fill(r); len(current.records) > 0; current, next = next, current {
			next.records = next.records[:0]
			more = more && next.fill(r)
			current.decoding.Wait()
			for i := range current.records {
				if !yield(&current.records[i]) {
					return
				}
			}
		}
	}
}

// fill reads records and starts to decode them. It reports whether there may be more.
func (b *batch) fill(r *records) (more bool) {
	b.text, more = b.text[:0], true
	for len(b.records) < batchRecords && len(b.text) < batchBytes {
		if !r.next() {
			more = false
			break
		}
		b.text = append(b.text, r.bytes...)
		b.records = append(b.records, record{line: r.line, raw: b.text[len(b.text)-len(r.bytes):]})
	}
	b.decoding.Go(func() {
		for i := range b.records {
			rec := &b.records[i]
			rec.kind, rec.regular, rec.err = decodeLine(rec.raw, &rec.event)
		}
	})
	return more
}
