package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
)

// A table is one ordered set of keys and values.
type table uint8

const (
	metaTable    table = iota // the keys below
	eventsTable               // seq → link, hashes and line
	callsTable                // ref → entry
	idsTable                  // digest of agent and call ID → ref
	twinsTable                // binding → twins
	openTable                 // ref → openCall, for each call that has not ended
	pendingTable              // agent → backlog
	recordsTable              // kind and name → expiry and sealed value
	expiryTable               // expiry and record key → nothing
	nodesTable                // node → nodeRow, in a shared store
	tableCount
)

// maxKey fits an index of either back end.
const maxKey = 2048

var tableNames = [tableCount]string{"meta", "events", "calls", "ids", "twins", "open", "pending", "records", "expiry", "nodes"}

var (
	formatKey  = []byte("format")
	originKey  = []byte("origin")
	headKey    = []byte("head")
	prunedKey  = []byte("pruned") // the tree of the events that were dropped
	controlKey = []byte("control")
	signerKey  = []byte("signer") // the public key that signs the log
	sealerKey  = []byte("sealer") // a value sealed with the arguments key

	supersededKey = []byte("superseded") // fingerprints of gates that are no longer in force
	replacesKey   = []byte("replaces")   // the origins of the logs that restores ended, one a line
	indexedKey    = []byte("indexed")    // the ids table is whole up to this ref; if absent, it is whole
	movedKey      = []byte("moved")      // present in a bbolt file that was migrated
)

// A backend keeps tables and knows nothing of what is in them.
type backend interface {
	// view runs fn on one consistent snapshot.
	view(fn func(tx) error) error
	// update runs fn as the only writer of any node, and commits durably if it returns nil.
	update(fn func(tx) error) error
	close() error
}

// A tx is one transaction. After a failure its methods do nothing, and err says
// why. What it returns is valid until it ends. What put is given must never change.
type tx interface {
	get(t table, key []byte) []byte
	// want says that a row will probably be read, so that it can be fetched with others.
	want(t table, key []byte)
	// scan visits keys from the given one, or from the nearer end if that is
	// nil, until visit returns false. Visit must not write.
	scan(t table, from []byte, dir direction, visit func(key, value []byte) bool)
	put(t table, key, value []byte)
	delete(t table, key []byte)
	// announce tells other nodes of these topics when the transaction commits.
	announce(topics []string)
	err() error
}

type direction bool

const (
	forward  direction = false
	backward direction = true
)

// A txn is a tx that checksums every value: bbolt does not notice a flipped
// byte, and one in the wrong place could revive a spent approval.
type txn struct {
	store   *Store
	kv      tx
	failure error
	dirty   bool
	buf     buffers

	// For writers:
	step   approval.Step
	log    *head
	ctl    *control
	topics []string // to wake after the commit
	moves  []Move
	due    int64 // the earliest Unix nanosecond at which a call written here is due

	// For writers of a shared store, so that a failure can be made good:
	starts     []start
	caughtUp   bool // the backlog was run
	committing bool // all was run, and the commit was asked for
}

// buffers pass from each of the writer's transactions to the next.
type buffers struct {
	arena     []byte // what has been put; only ever added to
	line, row []byte
	hashes    []tlog.Hash
	events    []evidence.Event
}

func (s *Store) begin(kv tx) *txn { return &txn{store: s, kv: kv, due: never} }

// view runs fn on a snapshot. Keep it short: a long read stalls bbolt's writer.
func (s *Store) view(fn func(*txn) error) error {
	var refusal error
	err := s.db.view(func(kv tx) error {
		t := s.begin(kv)
		refusal = fn(t)
		return t.err()
	})
	if err != nil {
		s.readFailures.Do(func() { s.opts.Logger.Error("the store can't be read", "error", err) })
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return refusal
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// cutChecksum returns a stored value without its checksum, if that is right.
func cutChecksum(key, stored []byte) (value []byte, intact bool) {
	n := len(stored) - crc32.Size
	if n < 0 || binary.BigEndian.Uint32(stored[n:]) != checksum(key, stored[:n]) {
		return nil, false
	}
	return stored[:n:n], true
}

func (t *txn) get(in table, key []byte) []byte {
	if stored := t.kv.get(in, key); stored != nil {
		return t.verified(in, key, stored)
	}
	return nil
}

func (t *txn) scan(in table, from []byte, dir direction, visit func(key, value []byte) bool) {
	t.kv.scan(in, from, dir, func(key, stored []byte) bool {
		value := t.verified(in, key, stored)
		return value != nil && visit(key, value)
	})
}

// page visits a bounded number of rows, and returns the key of the next, or nil.
func (t *txn) page(in table, from []byte, visit func(key, value []byte)) (next []byte) {
	read := 0
	t.scan(in, from, forward, func(key, value []byte) bool {
		if read++; read > sweepPage {
			next = bytes.Clone(key)
			return false
		}
		visit(key, value)
		return true
	})
	return next
}

func (t *txn) verified(in table, key, stored []byte) []byte {
	value, intact := cutChecksum(key, stored)
	if !intact {
		t.damaged(in, key)
	}
	return value
}

// put copies key and value, so callers may use their buffers again.
func (t *txn) put(in table, key, value []byte) {
	size := len(key) + len(value) + crc32.Size
	if cap(t.buf.arena)-len(t.buf.arena) < size {
		t.buf.arena = make([]byte, 0, max(size, min(2*cap(t.buf.arena), 64<<10), 2<<10))
	}
	row := append(append(t.buf.arena[len(t.buf.arena):], key...), value...)
	row = binary.BigEndian.AppendUint32(row, checksum(key, value))
	t.buf.arena = t.buf.arena[:len(t.buf.arena)+size]
	t.kv.put(in, row[:len(key):len(key)], row[len(key):size:size])
	t.dirty = true
}

func (t *txn) delete(in table, key []byte) {
	t.kv.delete(in, key)
	t.dirty = true
}

func (t *txn) empty() bool {
	empty := true
	for in := range tableCount {
		t.kv.scan(in, nil, forward, func(_, _ []byte) bool { empty = false; return false })
	}
	return empty
}

// damaged fails the whole transaction. Once the back end has failed, every row
// seems to be missing, which is no sign of damage.
func (t *txn) damaged(in table, key []byte) {
	if t.err() == nil {
		t.failure = fmt.Errorf("%w: row %q of %s is missing or unreadable; restore a backup", ErrDamaged, key, tableNames[in])
	}
}

func (t *txn) err() error { return errors.Join(t.kv.err(), t.failure) }
