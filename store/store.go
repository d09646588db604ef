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
//     because a failed commit may still be visible. A PostgreSQL store finds
//     out what became of that commit, and opens again by itself.
//   - Deleted arguments stay in the back end's free space, encrypted.
package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
)

// The errors that callers tell apart.
var (
	// ErrUnavailable is wrapped by every failure of the back end. The change
	// that met it may or may not have been committed.
	ErrUnavailable = errors.New("the store is unavailable")

	ErrDamaged  = errors.New("the store is damaged")
	ErrBehind   = errors.New("the store has been rolled back")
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

	origin  string   // names the log
	cluster *cluster // nil unless other nodes write too

	queue        queue
	watchers     watchers
	floods       floods
	control      atomic.Pointer[control]         // as last committed
	tip          atomic.Pointer[evidence.Tree]   // the log, as of the last commit that read it
	checkpointed atomic.Pointer[evidence.Tree]   // the log, as the checkpoint file has it
	gates        atomic.Pointer[map[string]Gate] // as this node was last configured
	lagging      atomic.Bool                     // as last logged
	failure      atomic.Pointer[error]           // of the last commit
	nextDue      atomic.Int64                    // no open call changes by itself before this Unix nanosecond

	stop    chan struct{}
	workers sync.WaitGroup
	closing sync.Once
}

// Open opens the store, making it and its keys if there are none. Calls that
// were running when it was last open become unknown.
func Open(opts Options) (*Store, error) {
	s, err := newStore(opts)
	if err != nil {
		return nil, err
	}
	if err := s.connect(); err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the store in %s: %w", s.place(), err), s.Close())
	}
	return s, nil
}

// newStore returns a store that has no back end yet.
func newStore(opts Options) (*Store, error) {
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
	s := &Store{opts: opts, node: randomName(), stop: make(chan struct{})}
	s.queue.init()
	return s, nil
}

func randomName() string { return strings.ToLower(rand.Text()[:12]) }

func (s *Store) path(name string) string { return filepath.Join(s.opts.Dir, name) }

func (s *Store) place() string {
	if s.opts.Postgres != "" {
		return "PostgreSQL"
	}
	return s.opts.Dir
}

func (s *Store) connect() (err error) {
	switch {
	case s.opts.Postgres == "":
		if err := s.checkFileIsThere(); err != nil {
			return err
		}
		s.db, err = openBolt(s.path(boltFile), s.opts.ReadOnly)
	case s.opts.ReadOnly:
		s.db, err = openPostgres(s.opts, s.node, nil)
	default:
		s.cluster = &cluster{changed: make(chan struct{}, 1)}
		s.cluster.init(s.now())
		s.db, err = openPostgres(s.opts, s.node, s.heard)
	}
	return err
}

func (s *Store) start() error {
	if s.opts.ReadOnly {
		s.queue.shut()
		return s.view(s.identify)
	}
	if err := s.alone(func(t *txn) error {
		if t.get(metaTable, movedKey) != nil {
			return errMoved
		}
		return s.identify(t)
	}); err != nil {
		s.queue.shut()
		return err
	}
	s.workers.Go(s.write)
	if s.cluster != nil {
		if err := s.attend(probe); err != nil {
			return err
		}
		s.workers.Go(s.follow)
	}
	if err := errors.Join(s.sweepCalls(), s.saveCheckpoint()); err != nil {
		return err
	}
	s.workers.Go(s.sweep)
	s.workers.Go(s.keepCheckpoint)
	return nil
}

// alone commits one transaction of a store whose writer is not running.
func (s *Store) alone(fn func(*txn) error) error {
	return s.db.update(func(kv tx) error {
		t := s.begin(kv)
		t.step.Now = s.now()
		err := fn(t)
		t.saveHead()
		return cmp.Or(t.err(), err)
	})
}

// identify checks the store's format, log and keys, or sets up a new store.
func (s *Store) identify(t *txn) error {
	fresh := t.get(metaTable, formatKey) == nil
	if fresh && (s.opts.ReadOnly || !t.empty()) {
		return cmp.Or(t.err(), fmt.Errorf("%w: it has no format version", ErrDamaged))
	}
	if err := t.err(); err != nil {
		return err
	}
	if fresh {
		if err := s.create(t); err != nil {
			return err
		}
	}
	if err := t.checkFormat(); err != nil {
		return err
	}
	s.origin = string(t.get(metaTable, originKey))
	s.control.Store(t.control())
	s.tip.Store(&t.head().tree)
	if !s.opts.ReadOnly {
		if err := s.checkCurrent(t); err != nil {
			return err
		}
	}
	var err error
	if s.keys, err = loadKeys(s.opts.Dir, false); err != nil {
		return err
	}
	return s.keys.check(t)
}

func (s *Store) create(t *txn) error {
	if err := s.checkUnused(); err != nil {
		return err
	}
	_, err := os.Stat(s.path(signingKeyFile))
	keyIsOld := err == nil
	keys, err := loadKeys(s.opts.Dir, true)
	if err != nil {
		return err
	}
	origin := keys.signer.Load().Name()
	if keyIsOld { // it may have signed another log
		origin = keys.newOrigin()
	}
	t.put(metaTable, formatKey, []byte(strconv.Itoa(format)))
	t.put(metaTable, originKey, []byte(origin))
	keys.claim(t)
	return nil
}

func (t *txn) checkFormat() error {
	switch stored := t.get(metaTable, formatKey); {
	case stored == nil:
		return fmt.Errorf("%w: it has no format version", ErrDamaged)
	case string(stored) != strconv.Itoa(format):
		return fmt.Errorf("it has format %s, %w; this one reads format %d, so upgrade it", stored, ErrNewer, format)
	}
	return nil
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
		if s.cluster != nil {
			_ = s.attend(leave) // if this fails, the others strike the node off
		}
		s.queue.shut()
		s.workers.Wait()
		if s.checkpointed.Load() != nil {
			err = s.saveCheckpoint()
		}
		err = errors.Join(err, s.db.close())
	})
	return err
}

// now is the time as it is stored, so that a call reads back as it was written.
func (s *Store) now() time.Time { return s.opts.Now().UTC().Truncate(time.Microsecond) }
