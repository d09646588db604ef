// Package store keeps calls and their evidence, and commits each change of
// state together with the events that describe it.
//
// The state machine is in package approval. A [Store] runs its transitions one
// at a time on a single writer, which commits whatever has queued in one
// transaction, on a back end that is only an ordered set of keys and values.
//
// Caveats:
//   - [Store.Finish], [Store.Record] and [Store.Refuse] return before they are
//     durable. They ride the next commit, within 100 ms. A crash in between
//     leaves a started call unknown.
//   - After an I/O error a bbolt store stays shut until it is opened again,
//     because a failed commit may still be visible.
//   - Deleted arguments stay in the back end's free space, encrypted.
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The errors that callers tell apart.
var (
	// ErrUnavailable is wrapped by every failure of the back end. The change
	// that met it may or may not have been committed.
	ErrUnavailable = errors.New("the store is unavailable")

	ErrDamaged  = errors.New("the store is damaged")
	ErrLocked   = errors.New("the store is in use by another process")
	ErrNewer    = errors.New("written by a newer version of Countersign")
	ErrNotFound = errors.New("not found")
	ErrTooLarge = errors.New("larger than was asked for")

	ErrFrozen         = errors.New("the gate is frozen")
	ErrPolicyChanged  = errors.New("the gate's policy is not the one in force")
	ErrTooManyPending = errors.New("the agent has too many pending calls")
)

// format is the version of everything that the back end holds.
const format = 1

// Options says where a store is and how to open it.
type Options struct {
	Dir      string           // holds the keys and the bbolt file; made if missing
	Postgres string           // a connection string: keep the store there, and share it with other nodes
	ReadOnly bool             // open an existing store and change nothing in it
	Logger   *slog.Logger     // nil discards
	Now      func() time.Time // nil is time.Now
}

// Store is safe for concurrent use.
type Store struct {
	opts Options
	db   backend
	keys *keyring
	node string // this opening of the store, as named in the attempts it starts

	queue    queue
	watchers watchers
	floods   floods
	control  atomic.Pointer[control] // as last committed
	failure  atomic.Pointer[error]   // of the last commit
	nextDue  atomic.Int64            // no open call changes by itself before this Unix nanosecond

	stop    chan struct{}
	workers sync.WaitGroup
	closing sync.Once
}

// Open opens the store, making it and its keys if there are none. Calls that
// were running when it was last open become unknown.
func Open(opts Options) (*Store, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if !opts.ReadOnly {
		if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
			return nil, fmt.Errorf("making the data directory: %w", err)
		}
	}
	s := &Store{opts: opts, node: rand.Text()[:12], stop: make(chan struct{})}
	s.queue.init()
	if opts.Postgres != "" {
		return nil, errors.New("this build has no PostgreSQL back end")
	}

	var err error
	if s.db, err = openBolt(opts.Dir, opts.ReadOnly, s.node); err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the store in %s: %w", opts.Dir, err), s.Close())
	}
	return s, nil
}

func (s *Store) start() error {
	if s.opts.ReadOnly {
		s.queue.shut()
		return s.view(s.identify)
	}
	if err := s.db.update(func(kv tx) error {
		t := s.begin(kv)
		return errors.Join(s.identify(t), t.err())
	}); err != nil {
		return err
	}
	s.workers.Go(s.write)
	if err := s.sweepCalls(); err != nil {
		return err
	}
	s.workers.Go(s.sweep)
	return nil
}

// identify checks the store's format and keys, or sets up a new store.
func (s *Store) identify(t *txn) (err error) {
	stored := t.get(metaTable, formatKey)
	if err := t.err(); err != nil {
		return err
	}
	fresh := stored == nil
	if fresh && (s.opts.ReadOnly || !t.empty()) {
		return fmt.Errorf("%w: it has no format version", ErrDamaged)
	}
	if version, _ := strconv.Atoi(string(stored)); !fresh && version != format {
		return fmt.Errorf("it has format %s, %w; this one reads format %d, so upgrade it", stored, ErrNewer, format)
	}
	if s.keys, err = loadKeys(s.opts.Dir, fresh); err != nil {
		return err
	}
	if fresh {
		t.put(metaTable, formatKey, []byte(strconv.Itoa(format)))
		t.put(metaTable, originKey, []byte(s.keys.signer.Load().Name()))
		s.keys.claim(t)
	}
	s.control.Store(t.control())
	return s.keys.check(t)
}

// Err says why the store can't write, or is nil if its last commit succeeded.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close commits what has queued and releases the store.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		close(s.stop)
		s.flushRefusals()
		s.queue.shut()
		s.workers.Wait()
		err = s.db.close()
	})
	return err
}

// now is the time as it is stored, so that a call reads back as it was written.
func (s *Store) now() time.Time { return s.opts.Now().UTC().Truncate(time.Microsecond) }
