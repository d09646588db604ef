package bolt

import (
	"bytes"
	"fmt"

	"github.com/tidwall/btree"
	"go.etcd.io/bbolt"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// A write sets one row or, with a nil value, deletes it.
type write struct {
	in kv.Table
	pair
}

type pair struct{ key, value []byte }

// A memtable is the last write to each of some rows, in order of key. A table that
// has none is nil. A memtable that readers can see is never changed.
type memtable [kv.TableCount]*btree.BTreeG[pair]

func (m *memtable) set(w write) {
	if m[w.in] == nil {
		byKey := func(a, b pair) bool { return bytes.Compare(a.key, b.key) < 0 }
		m[w.in] = btree.NewBTreeGOptions(byKey, btree.Options{Degree: 8, NoLocks: true}) // small nodes are cheap to copy
	}
	m[w.in].Set(w.pair)
}

func (m *memtable) writes(yield func(write) bool) {
	more := true
	for in, rows := range m {
		if rows != nil && more {
			rows.Scan(func(p pair) bool {
				more = yield(write{kv.Table(in), p})
				return more
			})
		}
	}
}

// An overlay reads a memtable as if it had been written to the tx beneath.
type overlay struct {
	kv.Tx
	rows memtable
}

func (o *overlay) Get(in kv.Table, key []byte) []byte {
	if rows := o.rows[in]; rows != nil {
		if p, ok := rows.Get(pair{key: key}); ok {
			return p.value
		}
	}
	return o.Tx.Get(in, key)
}

func (o *overlay) Scan(in kv.Table, from []byte, dir kv.Direction, visit func(key, value []byte) bool) {
	if o.rows[in] == nil {
		o.Tx.Scan(in, from, dir, visit)
		return
	}
	own := o.rows[in].Iter()
	defer own.Release()
	left, next, sign := own.Seek(pair{key: from}), own.Next, 1
	if dir == kv.Backward {
		next, sign = own.Prev, -1
		if from == nil || !left {
			left = own.Last()
		} else if !bytes.Equal(own.Item().key, from) {
			left = own.Prev()
		}
	}
	more := true
	visitOwn := func() {
		p := own.Item()
		more = p.value == nil || visit(p.key, p.value)
		left = next()
	}
	o.Tx.Scan(in, from, dir, func(key, value []byte) bool {
		for more && left && sign*bytes.Compare(own.Item().key, key) < 0 {
			visitOwn()
		}
		if more && left && bytes.Equal(own.Item().key, key) {
			visitOwn()
		} else if more {
			more = visit(key, value)
		}
		return more
	})
	for more && left {
		visitOwn()
	}
}

// A draftTx is an overlay that takes writes, into its own copy of the memtable.
type draftTx struct {
	overlay
	copied  [kv.TableCount]bool
	written []write
	failure error
}

func (d *draftTx) Put(in kv.Table, key, value []byte) {
	if len(key) == 0 || len(key) > bbolt.MaxKeySize {
		// Once in the log, it would fail each apply, and so each start.
		d.failure = fmt.Errorf("a key of %d bytes can't be stored", len(key))
	}
	if d.failure != nil {
		return
	}
	if !d.copied[in] && d.rows[in] != nil {
		d.rows[in] = d.rows[in].Copy()
	}
	d.copied[in] = true
	w := write{in, pair{key, value}}
	d.rows.set(w)
	d.written = append(d.written, w)
}

func (d *draftTx) Delete(in kv.Table, key []byte) { d.Put(in, bytes.Clone(key), nil) }

func (d *draftTx) Err() error {
	if d.failure != nil {
		return d.failure
	}
	return d.Tx.Err()
}
