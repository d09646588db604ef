package bolt

import (
	"bytes"

	"go.etcd.io/bbolt"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

type tx struct {
	bolt     *bbolt.Tx
	buckets  [kv.TableCount]*bbolt.Bucket
	inCaller bool // the caller's code is running, and not bbolt
	failure  error
}

// lend runs the caller's code.
func (t *tx) lend(fn func(kv.Tx) error) error {
	t.inCaller = true
	err := fn(t)
	t.inCaller = false
	return err
}

// use gives fn a table's bucket. If the table has never been written and create
// is false, or the transaction has failed, fn does not run.
func (t *tx) use(table kv.Table, create bool, fn func(*bbolt.Bucket)) {
	if t.failure != nil {
		return
	}
	was := t.inCaller
	t.inCaller = false
	if t.buckets[table] == nil {
		name := []byte(table.String())
		bucket := t.bolt.Bucket(name)
		if bucket == nil && create {
			bucket, t.failure = t.bolt.CreateBucket(name)
		}
		if bucket != nil && table.AppendOnly() {
			bucket.FillPercent = 0.9
		}
		t.buckets[table] = bucket
	}
	if t.buckets[table] != nil {
		fn(t.buckets[table])
	}
	t.inCaller = was // not deferred, since guard reads it after a panic
}

func (t *tx) Get(table kv.Table, key []byte) (value []byte) {
	t.use(table, false, func(b *bbolt.Bucket) { value = b.Get(key) })
	return value
}

func (t *tx) Scan(table kv.Table, from []byte, dir kv.Direction, visit func(key, value []byte) bool) {
	t.use(table, false, func(b *bbolt.Bucket) {
		c := b.Cursor()
		key, value := c.Seek(from)
		next := c.Next
		if dir == kv.Backward {
			next = c.Prev
			if from == nil || key == nil {
				key, value = c.Last()
			} else if !bytes.Equal(key, from) {
				key, value = c.Prev()
			}
		}
		for ; key != nil; key, value = next() {
			t.inCaller = true
			if !visit(key, value) {
				return
			}
			t.inCaller = false
		}
	})
}

func (t *tx) Put(table kv.Table, key, value []byte) {
	t.use(table, true, func(b *bbolt.Bucket) { t.failure = b.Put(key, value) })
}

func (t *tx) Delete(table kv.Table, key []byte) {
	t.use(table, false, func(b *bbolt.Bucket) { t.failure = b.Delete(key) })
}

func (t *tx) Prefetch(kv.Table, []byte) {}
func (t *tx) Announce([]string)         {}
func (t *tx) Err() error                { return t.failure }
