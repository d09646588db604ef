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
	"time"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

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
	if opts.now == nil {
		opts.now = time.Now
	}
	opts.beat, opts.timeout = cmp.Or(opts.beat, time.Second), cmp.Or(opts.timeout, 10*time.Second)
	opts.recentCalls, opts.journalBlocks = cmp.Or(opts.recentCalls, recentCalls), cmp.Or(opts.journalBlocks, journalBlocks)
	opts.foldDelay = cmp.Or(opts.foldDelay, time.Second)
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if !opts.ReadOnly {
		if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
			return nil, fmt.Errorf("making the data directory: %w", err)
		}
	}
	s := &Store{opts: opts, node: randomName(), stop: make(chan struct{})}
	s.queue.overdue = s.writeOverdue
	s.readFailures.Interval = time.Minute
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
		err = s.connectFile()
	case s.opts.ReadOnly:
		err = s.connectAlone()
	default:
		s.cluster = &cluster{changed: make(chan struct{}, 1)}
		s.cluster.init(s.now())
		s.db, err = openPostgres(s.opts, s.node, s.heard)
	}
	return err
}

func (s *Store) connectFile() error {
	bolt, err := openBolt(s.path(boltFile), s.opts.ReadOnly)
	if err != nil {
		return err
	}
	db, err := withJournal(bolt, s.path(journalFile))
	if err != nil {
		return errors.Join(err, bolt.Close())
	}
	s.db = db
	return nil
}

// connectAlone connects to PostgreSQL without becoming a node. No request waits
// on it and it may copy a whole store, so it is given more time than a node is.
func (s *Store) connectAlone() error {
	patient := s.opts
	patient.timeout *= 12
	db, err := openPostgres(patient, s.node, nil)
	if err == nil {
		s.db = db
	}
	return err
}

func (s *Store) start() error {
	if s.opts.ReadOnly {
		s.stopWriting()
		return s.view(s.identify)
	}
	err := s.alone(func(t *txn) error {
		if t.get(kv.Meta, movedKey) != nil {
			return errMoved
		}
		err := s.identify(t)
		if err == nil && s.cluster == nil {
			s.loadRecent(t)
		}
		return err
	})
	if file, ok := s.db.(*journaled); ok && err == nil {
		// A commit learns of a failed fold, and shuts the store.
		err = file.begin(s.opts.journalBlocks, s.opts.foldDelay, func() { _ = s.do(nothing) })
	}
	if err != nil {
		s.stopWriting()
		return err
	}
	if s.cluster != nil {
		if err := s.attend(probe); err != nil {
			return err
		}
		s.workers.Go(s.follow)
	} else {
		s.workers.Go(s.keepIndexing)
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
	return s.db.Update(func(tx kv.Tx) error {
		t := s.begin(tx)
		t.step.Now = s.now()
		err := fn(t)
		t.saveHead()
		return cmp.Or(t.err(), err)
	})
}

// identify checks the store's format, log and keys, or sets up a new store.
func (s *Store) identify(t *txn) error {
	fresh := t.get(kv.Meta, formatKey) == nil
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
	s.origin = string(t.get(kv.Meta, originKey))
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
	t.put(kv.Meta, formatKey, []byte(strconv.Itoa(format)))
	t.put(kv.Meta, originKey, []byte(origin))
	keys.claim(t)
	return nil
}

func (t *txn) checkFormat() error {
	switch stored := t.get(kv.Meta, formatKey); {
	case stored == nil:
		return fmt.Errorf("%w: it has no format version", ErrDamaged)
	case string(stored) != strconv.Itoa(format):
		return fmt.Errorf("it has format %s, %w; this one reads format %d, so upgrade it", stored, ErrNewer, format)
	}
	return nil
}
