package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/disk"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// The checkpoint file says how far the log has come. It is kept outside the
// back end, so that one which has gone back in time, and would let spent
// approvals be spent again, is noticed.
const (
	checkpointFile  = "checkpoint"
	checkpointEvery = time.Second
)

// maxCheckpoint bounds the bytes of a signed checkpoint that comes from outside.
const maxCheckpoint = 16 << 10

func (s *Store) keepCheckpoint() {
	ticks := time.NewTicker(checkpointEvery)
	defer ticks.Stop()
	for failing := false; ; {
		select {
		case <-s.stop:
			return
		case <-ticks.C:
			err := s.saveCheckpoint()
			if err != nil && !failing {
				s.opts.Logger.Warn("a rollback of the store might go unnoticed", "error", err)
			}
			failing = err != nil
		}
	}
}

// saveCheckpoint writes the file if the log has grown.
func (s *Store) saveCheckpoint() error {
	log := s.confirmed.Load()
	if saved := s.checkpointed.Load(); saved != nil && saved.Size() == log.Size() {
		return nil
	}
	signed, err := s.keys.signer.Load().Sign(evidence.Checkpoint{Origin: s.origin, Size: log.Size(), Root: log.Root()})
	if err == nil {
		err = disk.WriteFile(s.path(checkpointFile), []byte(signed), 0o644)
	}
	if err != nil {
		return fmt.Errorf("saving the checkpoint: %w", err)
	}
	s.checkpointed.Store(log)
	return nil
}

// lastCheckpoint reads the file, and returns the zero value if there is none.
// Its signature is not checked: all that it can do is keep the store shut.
func (s *Store) lastCheckpoint() (evidence.Checkpoint, error) {
	text, err := os.ReadFile(s.path(checkpointFile))
	if errors.Is(err, fs.ErrNotExist) {
		return evidence.Checkpoint{}, nil
	} else if err != nil {
		return evidence.Checkpoint{}, err
	}
	clean := strings.TrimSpace(strings.NewReplacer("\ufeff", "", "\r\n", "\n").Replace(string(text)))
	c, err := evidence.ParseCheckpoint(clean + "\n")
	if err != nil {
		return c, fmt.Errorf("%w: %s is not a checkpoint, so a rollback can't be ruled out; run `countersign restore --in-place`", ErrDamaged, s.path(checkpointFile))
	}
	return c, nil
}

// checkFileIsThere keeps bbolt from making a new file in place of a lost one.
func (s *Store) checkFileIsThere() error {
	if _, err := os.Stat(s.path(boltFile)); s.opts.ReadOnly || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := os.Stat(s.path(movedFile)); err == nil {
		return errMoved
	}
	return s.checkUnused()
}

var errMoved = errors.New("this store was moved to PostgreSQL by `countersign migrate`: set `postgres` in the configuration, or run that command again if it failed")

// checkUnused refuses to begin a store in a data directory that has had one.
func (s *Store) checkUnused() error {
	if _, err := os.Stat(s.path(boltFile)); err == nil && s.opts.Postgres != "" {
		return fmt.Errorf("the database is empty, and %s holds a store: move it there with `countersign migrate`", s.path(boltFile))
	}
	last, err := s.lastCheckpoint()
	if err == nil && last.Size > 0 {
		err = fmt.Errorf("%w: there is no store in %s, but %s says that its log had %d events; "+
			"check the configuration, or restore a backup with `countersign restore FILE`", ErrBehind, s.place(), s.path(checkpointFile), last.Size)
	}
	return err
}

// checkCurrent refuses a store that does not hold all that its last checkpoint covers.
func (s *Store) checkCurrent(t *txn) error {
	last, err := s.lastCheckpoint()
	if err != nil {
		return err
	}
	const advice = "it may have forgotten that approvals were spent, so run `countersign restore --in-place`"
	switch size := t.head().tree.Size(); {
	case last.Size == 0, slices.Contains(t.replaced(), last.Origin):
	case last.Origin != s.origin:
		return fmt.Errorf("%w, or is another one: it holds the log %s, but %s is of %s; %s", ErrBehind, s.origin, s.path(checkpointFile), last.Origin, advice)
	case last.Size > size:
		return fmt.Errorf("%w: it has %d events, but its last checkpoint has %d; %s", ErrBehind, size, last.Size, advice)
	case last.Size >= t.pruned().Size() && t.treeAt(last.Size).Root() != last.Root:
		return fmt.Errorf("%w: its first %d events are not those of its last checkpoint; %s", ErrBehind, last.Size, advice)
	}
	return nil
}

// replaced returns the origins of the logs that came before this one.
func (t *txn) replaced() []string {
	return strings.FieldsFunc(string(t.get(kv.Meta, replacesKey)), func(r rune) bool { return r == '\n' })
}
