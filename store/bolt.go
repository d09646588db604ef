package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

const (
	boltFile  = "countersign.db"
	movedFile = boltFile + ".migrated"
)

type boltBackend struct {
	db *bbolt.DB
}

func openBolt(path string, readOnly bool) (*boltBackend, error) {
	switch err := checkBoltFile(path); {
	case errors.Is(err, fs.ErrNotExist) && readOnly:
		return nil, fmt.Errorf("there is no store at %s", path)
	case errors.Is(err, fs.ErrNotExist):
		b, err := openBoltUnchecked(path, false)
		if err != nil && !errors.Is(err, ErrLocked) {
			_ = os.Remove(path) // or what a full disk left would pass for a damaged store
		}
		return b, err
	case err != nil:
		return nil, err
	}
	return openBoltUnchecked(path, readOnly)
}

func openBoltUnchecked(path string, readOnly bool) (*boltBackend, error) {
	opts := &bbolt.Options{Timeout: time.Second, ReadOnly: readOnly, FreelistType: bbolt.FreelistMapType, NoStatistics: true}
	if runtime.GOOS != "windows" && strconv.IntSize == 64 {
		opts.InitialMmapSize = 1 << 30 // growing the map stalls every reader
	}
	b := &boltBackend{}
	err := guarded(func() (err error) {
		b.db, err = bbolt.Open(path, 0o600, opts)
		return err
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%w: stop the server that has %s open", ErrLocked, path)
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		return nil, fmt.Errorf("%w: %s: %w; restore a backup", ErrDamaged, path, err)
	case err != nil:
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return b, nil
}

// guarded turns bbolt's panics and faults on a damaged file into errors.
func guarded(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v; restore a backup", ErrDamaged, cause)
		}
	}()
	return fn()
}

func (b *boltBackend) View(fn func(kv.Tx) error) error {
	return guarded(func() error {
		return b.db.View(func(t *bbolt.Tx) error { return fn(&boltTx{tx: t}) })
	})
}

func (b *boltBackend) Update(fn func(kv.Tx) error) error {
	return guarded(func() error {
		return b.db.Update(func(t *bbolt.Tx) error { return fn(&boltTx{tx: t}) })
	})
}

// The journal's mark is no row of any table, since it belongs in no copy of the store.
var markKey = []byte("journal")

// mark returns nil if the file is the whole store.
func (b *boltBackend) mark() (m *mark, err error) {
	err = b.View(func(tx kv.Tx) error {
		bucket := tx.(*boltTx).tx.Bucket(markKey)
		if bucket == nil {
			return nil
		}
		value, intact := cutChecksum(markKey, bucket.Get(markKey))
		m = new(mark)
		whole := decode(value, m)
		switch {
		case intact && m.format > journalFormat:
			return fmt.Errorf("its journal has format %d, %w; this one reads format %d, so upgrade it", m.format, ErrNewer, journalFormat)
		case !intact || !whole || m.blocks == 0:
			return &journalFault{ErrDamaged, boltFile + " does not say where its journal begins"}
		}
		return nil
	})
	return m, err
}

// apply commits writes together with the mark of the first commit after them.
func (b *boltBackend) apply(writes iter.Seq[write], next *mark) error {
	return b.Update(func(tx kv.Tx) error {
		for w := range writes {
			if w.value == nil {
				tx.Delete(w.in, w.key)
			} else {
				tx.Put(w.in, w.key, w.value)
			}
		}
		t := tx.(*boltTx).tx
		bucket, err := t.CreateBucketIfNotExists(markKey)
		if err = cmp.Or(tx.Err(), err); err != nil {
			return err
		}
		if next == nil {
			return t.DeleteBucket(markKey)
		}
		value := encode(nil, next)
		return bucket.Put(markKey, binary.BigEndian.AppendUint32(value, checksum(markKey, value)))
	})
}

func (b *boltBackend) Close() error { return b.db.Close() }

type boltTx struct {
	tx      *bbolt.Tx
	buckets [kv.TableCount]*bbolt.Bucket
	failure error
}

// bucket returns nil for a table that has never been written, unless it is about to be.
func (b *boltTx) bucket(t kv.Table, create bool) *bbolt.Bucket {
	if b.failure != nil {
		return nil
	}
	if b.buckets[t] == nil {
		name := []byte(t.String())
		bucket := b.tx.Bucket(name)
		if bucket == nil && create {
			bucket, b.failure = b.tx.CreateBucket(name)
		}
		if bucket != nil && t.AppendOnly() {
			bucket.FillPercent = 0.9
		}
		b.buckets[t] = bucket
	}
	return b.buckets[t]
}

func (b *boltTx) Get(t kv.Table, key []byte) []byte {
	if bucket := b.bucket(t, false); bucket != nil {
		return bucket.Get(key)
	}
	return nil
}

func (b *boltTx) Scan(t kv.Table, from []byte, dir kv.Direction, visit func(key, value []byte) bool) {
	bucket := b.bucket(t, false)
	if bucket == nil {
		return
	}
	c := bucket.Cursor()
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
	for key != nil && visit(key, value) {
		key, value = next()
	}
}

func (b *boltTx) Put(t kv.Table, key, value []byte) {
	if bucket := b.bucket(t, true); bucket != nil {
		b.failure = bucket.Put(key, value)
	}
}

func (b *boltTx) Delete(t kv.Table, key []byte) {
	if bucket := b.bucket(t, false); bucket != nil {
		b.failure = bucket.Delete(key)
	}
}

// drop deletes all that a table holds, without reading it.
func (b *boltTx) drop(t kv.Table) {
	if b.bucket(t, false) != nil {
		b.buckets[t], b.failure = nil, b.tx.DeleteBucket([]byte(t.String()))
	}
}

func (b *boltTx) Prefetch(kv.Table, []byte) {}
func (b *boltTx) Announce([]string)         {}
func (b *boltTx) Err() error                { return b.failure }
