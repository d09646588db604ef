package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// A Loss says why a replay may have missed the last records.
type Loss struct {
	Kind error // [kv.ErrDamaged] or [kv.ErrBehind]
	What string
}

func (l *Loss) Unwrap() error { return l.Kind }

func (l *Loss) Error() string {
	return fmt.Sprintf("%v: %s, so the last commits may be lost; run `countersign restore --in-place` to go on from what is left", l.Kind, l.What)
}

// Replay gives each whole record from that position on to apply, which reports
// whether it could read it. If the error is a [Loss], the records before the
// loss have been given.
func Replay(path string, from Position, apply func(record []byte) bool) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Loss{kv.ErrDamaged, path + " is missing, though the gate did not stop cleanly (put it back if you can)"}
	} else if err != nil {
		return err
	}
	defer f.Close()
	// A process that was killed may have left a record unflushed, which must not be
	// acted on and then lost. Not every system can flush a file that is open to read.
	_ = f.Sync()
	r := reader{from, make([]byte, from.Blocks*BlockSize)}
	n, readErr := io.ReadFull(f, r.data)
	r.data = r.data[:n]

	for record := r.record(); record != nil; record = r.record() {
		if !apply(record) {
			return &Loss{kv.ErrDamaged, path + " has an unreadable commit"}
		}
		r.Block += BlocksFor(len(record))
	}

	switch invalid, later := r.survey(); {
	case readErr != nil:
		return &Loss{kv.ErrDamaged, fmt.Sprintf("%s can't be read past byte %d (%v)", path, n, readErr)}
	case invalid >= 0:
		return &Loss{kv.ErrDamaged, fmt.Sprintf("%s is damaged at byte %d, or is not this store's, and has %d later commits that can't be used", path, invalid, later)}
	case later > 0:
		return &Loss{kv.ErrBehind, fmt.Sprintf("%s has %d commits that don't follow from the store's file", path, later)}
	}
	return nil
}

type reader struct {
	Position
	data []byte
}

// sector returns nil unless the sector is valid.
func (r *reader) sector(offset int) []byte {
	if offset+sectorSize > len(r.data) {
		return nil
	}
	sector := r.data[offset:][:sectorSize]
	if binary.BigEndian.Uint32(sector[sectorHead+sectorRoom:]) != r.checksum(offset, sector) {
		return nil
	}
	return sector
}

// record returns the record at the reader's position, or nil if it is not there whole.
func (r *reader) record() (record []byte) {
	for i := range int(r.Blocks) * sectorsPerBlock {
		sector := r.sector(r.offset(i))
		if sector == nil || binary.BigEndian.Uint64(sector) != r.Block {
			break
		}
		record = append(record, sector[sectorHead:][:sectorRoom]...)
		if length := int(binary.BigEndian.Uint32(sector[8:])); len(record) >= length {
			return record[:length]
		}
	}
	return nil
}

// survey returns the offset of the first invalid sector, or -1, and how many
// records come after the reader's position. A mere crash leaves neither.
func (r *reader) survey() (invalid, later int) {
	invalid, seen := -1, map[uint64]bool{}
	for offset := len(r.data)/sectorSize*sectorSize - sectorSize; offset >= 0; offset -= sectorSize {
		if sector := r.sector(offset); sector == nil {
			invalid = offset
		} else if block := binary.BigEndian.Uint64(sector); block > r.Block {
			seen[block] = true
		}
	}
	return invalid, len(seen)
}
