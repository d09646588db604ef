package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// ErrMetaPage marks a file that bbolt can read, but perhaps without its last commit.
var ErrMetaPage = errors.New("one of its two meta pages is invalid, so its last commit may be lost")

// meta is the start of one of the two pages with which a bbolt file begins.
// Commits write them in turn.
type meta struct {
	PageHeader                      [16]byte
	Magic, Version, PageSize, Flags uint32
	Root, Sequence, Freelist        uint64
	Pages, Commit                   uint64
	Checksum                        uint64 // of the fields from Magic to Commit
}

func readMeta(f io.ReaderAt, offset int64) (m meta, valid bool) {
	raw := make([]byte, binary.Size(m))
	if _, err := f.ReadAt(raw, offset); err != nil {
		return m, false
	}
	_, _ = binary.Decode(raw, binary.NativeEndian, &m) // raw has the right size
	sum := fnv.New64a()
	_, _ = sum.Write(raw[len(m.PageHeader) : len(raw)-8])
	return m, sum.Sum64() == m.Checksum
}

// CheckFile finds the damage that bbolt would pass over or crash on. bbolt takes
// an empty file for a new store, and falls back silently to the older meta page:
// either would bring spent approvals back.
func CheckFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return fmt.Errorf("%w: %s is empty; restore a backup with `countersign restore FILE`", kv.ErrDamaged, path)
	}

	first, firstValid := readMeta(f, 0)
	pageSize := int64(os.Getpagesize())
	if firstValid {
		pageSize = int64(first.PageSize)
	}
	second, secondValid := readMeta(f, pageSize)
	newest := first
	if !firstValid || secondValid && second.Commit > first.Commit {
		newest = second
	}
	switch need := int64(newest.Pages) * pageSize; {
	case !firstValid && !secondValid:
		return fmt.Errorf("%w: %s has no valid meta page; restore a backup with `countersign restore FILE`", kv.ErrDamaged, path)
	case info.Size() < need:
		return fmt.Errorf("%w: %s is truncated, to %d of %d bytes; restore a backup with `countersign restore FILE`", kv.ErrDamaged, path, info.Size(), need)
	case !firstValid || !secondValid:
		return fmt.Errorf("%w: %s: %w; run `countersign restore --in-place` to go on from what is left", kv.ErrDamaged, path, ErrMetaPage)
	}
	return nil
}
