// Package disk writes files so that they outlast a power cut.
package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// ErrUnsynced means that a file is in place, but that its name might not outlast a power cut.
var ErrUnsynced = errors.New("its directory could not be flushed")

// Replace writes a file durably. After a crash or an error it is the old one or the new, whole.
func Replace(path string, mode os.FileMode, write func(io.Writer) error) error {
	partial := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"."+rand.Text()[:8])
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(partial)
	if err := errors.Join(write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	if err := SyncDir(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsynced, err)
	}
	return nil
}

// WriteFile is [Replace] for content that is at hand.
func WriteFile(path string, data []byte, mode os.FileMode) error {
	return Replace(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Scratch returns a temporary file in dir. The caller must call done. Except on
// Windows the file has no name, so not even a kill leaves it behind.
func Scratch(dir string) (f *os.File, done func() error, err error) {
	f, err = os.CreateTemp(dir, ".countersign-*")
	if err != nil {
		return nil, nil, err
	}
	if os.Remove(f.Name()) != nil {
		return f, func() error { return errors.Join(f.Close(), os.Remove(f.Name())) }, nil
	}
	return f, f.Close, nil
}

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // directories can't be synced there
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
