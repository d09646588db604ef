package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/countersign-proxy/countersign/store"
)

// openStopped opens the file store of a stopped gate to read it. If the gate's
// console is the way, it says so; verb is what the command does there.
func openStopped(dir, verb string) (*store.Store, error) {
	s, err := store.Open(store.Options{Dir: dir, ReadOnly: true})
	switch {
	case err == nil:
		return s, nil
	case errors.Is(err, store.ErrLocked):
		return nil, fmt.Errorf("%w\nWhile the gate runs, %s through its console: leave out --data-dir", err, verb)
	case !missing(dir, "countersign.db"):
		return nil, err
	case missing(dir, "log.key"):
		return nil, fmt.Errorf("%w\n--data-dir must be the data_dir of the gate's config", err)
	}
	return nil, fmt.Errorf("%w\nIf this gate keeps its store in PostgreSQL, start a node and %s through its console: give --url in place of --data-dir. "+
		"If not, its file is lost: see `countersign restore --help`", err, verb)
}

func missing(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return errors.Is(err, fs.ErrNotExist)
}
