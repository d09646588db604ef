package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// writeFile replaces a file durably: after a crash it is either the old or the new.
func writeFile(path string, data []byte, mode os.FileMode) error {
	return replaceFile(path, mode, func(w io.Writer) error { return second(w.Write(data)) })
}

// replaceFile is writeFile for content that is streamed.
func replaceFile(path string, mode os.FileMode, write func(io.Writer) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f), f.Chmod(mode), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // directories can't be synced there
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
