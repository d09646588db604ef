package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/disk"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// Migrate moves the bbolt store in opts.Dir into the empty database at
// opts.Postgres, and returns the checkpoint of its log, which goes on there.
//
// The bbolt file is marked before the copy commits and renamed afterwards, so
// that there are never two stores that could each spend an approval. If Migrate
// fails, it can be run again.
func Migrate(ctx context.Context, opts Options) (log evidence.Checkpoint, err error) {
	if opts.Postgres == "" {
		return log, errors.New("name the PostgreSQL database to migrate to")
	}
	file := opts
	file.Postgres = ""
	from, err := newStore(file)
	if err != nil {
		return log, err
	}
	if _, err := os.Stat(from.path(boltFile)); err != nil {
		return log, cmp.Or(from.checkFileIsThere(), fmt.Errorf("there is no store at %s", from.path(boltFile)))
	}
	if err := from.connect(); err != nil {
		return log, err
	}
	defer from.disconnect()
	var marked bool
	err = from.view(func(t *txn) error {
		log, marked = t.checkpoint(), t.get(kv.Meta, movedKey) != nil
		if err := t.checkFormat(); err != nil {
			return err
		}
		return from.identify(t)
	})
	if err == nil {
		err = from.Export(ctx, io.Discard, Range{}) // which hashes every event again
	}
	if err != nil {
		return log, err
	}

	to, err := newStore(opts)
	if err == nil {
		err = to.connectAlone()
	}
	if err != nil {
		return log, err
	}
	defer to.disconnect()
	err = to.updateNow(func(t *txn) error {
		if !t.empty() {
			if marked && t.checkpoint().Origin == log.Origin {
				return nil // an earlier run was cut short after its commit
			}
			return errors.New("the database already holds a store: migrate into an empty database or schema")
		}
		if err := from.copyTo(ctx, t); err != nil {
			return err
		}
		return from.updateNow(func(t *txn) error {
			t.put(kv.Meta, movedKey, []byte{1})
			return nil
		})
	})
	if err != nil {
		return log, err
	}
	from.disconnect()
	_ = os.Remove(from.path(journalFile)) // if a crash left one, the bbolt file now has all of it
	return log, cmp.Or(os.Rename(from.path(boltFile), from.path(movedFile)), disk.SyncDir(opts.Dir))
}
