package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// The journal is a ring of blocks in a file of fixed size, so a commit is one
// write and one flush, and changes nothing that the file system must record. A
// commit takes whole blocks, so writing it endangers no other. Blocks are
// numbered from 1, and go on counting around the ring.
//
// Each sector of a block holds the number of its commit's first block (8 bytes),
// the commit's length (4), a part of the commit, and a checksum (4) that also
// covers the journal's ID and the sector's place. A disk writes a sector whole
// or not at all. So a commit that a crash cut short, which nobody was told of,
// leaves only valid sectors, and can be told from one that was damaged later.
const (
	journalFile   = "countersign.journal"
	journalFormat = 1
	journalBlocks = 2048

	blockSize       = 4096
	sectorSize      = 512
	sectorHead      = 12
	sectorRoom      = sectorSize - sectorHead - crc32.Size
	sectorsPerBlock = blockSize / sectorSize
	blockRoom       = sectorsPerBlock * sectorRoom
)

// A journalFault is why a store can be read, but perhaps without its last commits.
type journalFault struct {
	kind error
	what string
}

func (f *journalFault) Unwrap() error { return f.kind }

func (f *journalFault) Error() string {
	return fmt.Sprintf("%v: %s, so the last commits may be lost; run `countersign restore --in-place` to go on from what is left", f.kind, f.what)
}

// A mark is a place in one journal. The bbolt file keeps the mark of the first
// commit that it lacks, for as long as there is a journal.
type mark struct {
	format int
	id     uint32
	blocks uint64 // in the ring
	next   uint64
}

func (m *mark) code(c *codec) {
	number(c, &m.format)
	number(c, &m.id)
	number(c, &m.blocks)
	number(c, &m.next)
}

// offset is where in the file that sector of the commit at m lies.
func (m *mark) offset(sector int) int {
	return (int(m.next%m.blocks)*blockSize + sector*sectorSize) % (int(m.blocks) * blockSize)
}

func (m *mark) checksum(offset int, sector []byte) uint32 {
	return crc32.Update(m.id+uint32(offset), castagnoli, sector[:sectorSize-crc32.Size])
}

// A batch is the writes of one commit.
type batch []write

func (b *batch) code(c *codec) {
	list(c, (*[]write)(b), func(c *codec, w *write) {
		number(c, &w.in)
		text(c, &w.key)
		text(c, &w.value) // never empty, but for a deletion: it ends with a checksum
		c.bad = c.bad || w.in >= kv.TableCount
	})
}

// size is at least that of the batch when encoded.
func (b batch) size() int {
	size := binary.MaxVarintLen32
	for _, w := range b {
		size += 1 + 2*binary.MaxVarintLen32 + len(w.key) + len(w.value)
	}
	return size
}

func blocksFor(length int) uint64 { return uint64(length+blockRoom-1) / blockRoom }

type journal struct {
	mark    // of the next commit
	file    *os.File
	sectors []byte // a buffer
}

// createJournal overwrites any journal that is there.
func createJournal(path string, blocks uint64) (*journal, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	j := &journal{mark: mark{format: journalFormat, id: rand.Uint32(), blocks: blocks}, file: f}
	// Block by block, or the kernel may cache it in larger pages, which cost more to flush.
	for block := 0; block < int(blocks) && err == nil; block++ {
		_, err = f.Write(j.frame(block*sectorsPerBlock, sectorsPerBlock, nil))
	}
	j.next = 1
	if err := cmp.Or(err, f.Truncate(int64(blocks)*blockSize), f.Sync(), syncDir(filepath.Dir(path))); err != nil {
		return nil, cmp.Or(err, f.Close(), os.Remove(path)) // it may be what filled the disk
	}
	return j, nil
}

// frame lays a commit out in sectors.
func (j *journal) frame(first, count int, commit []byte) []byte {
	j.sectors = append(j.sectors[:0], make([]byte, count*sectorSize)...)
	for i, rest := 0, commit; i < count; i++ {
		sector := j.sectors[i*sectorSize:][:sectorSize]
		binary.BigEndian.PutUint64(sector, j.next)
		binary.BigEndian.PutUint32(sector[8:], uint32(len(commit)))
		rest = rest[copy(sector[sectorHead:][:sectorRoom], rest):]
		binary.BigEndian.PutUint32(sector[sectorHead+sectorRoom:], j.checksum(j.offset(first+i), sector))
	}
	return j.sectors
}

// append makes a commit durable. The caller sees to it that there is room.
func (j *journal) append(commit []byte) error {
	blocks, at := blocksFor(len(commit)), j.offset(0)
	sectors := j.frame(0, int(blocks)*sectorsPerBlock, commit)
	untilEnd := min(len(sectors), int(j.blocks)*blockSize-at)
	_, err := j.file.WriteAt(sectors[:untilEnd], int64(at))
	if err == nil && untilEnd < len(sectors) {
		_, err = j.file.WriteAt(sectors[untilEnd:], 0)
	}
	if err != nil {
		return err
	}
	j.next += blocks
	return syncData(j.file)
}

// readJournal gives the writes of each whole commit from the mark on. It does so
// even if it then returns a [journalFault].
func readJournal(path string, from mark, each func(write)) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &journalFault{ErrDamaged, path + " is missing, though the gate did not stop cleanly (put it back if you can)"}
	} else if err != nil {
		return err
	}
	defer f.Close()
	// A process that was killed may have left a commit unflushed, which must not be
	// acted on and then lost. Not every system can flush a file that is open to read.
	_ = f.Sync()
	r := journalReader{from, make([]byte, from.blocks*blockSize)}
	n, readErr := io.ReadFull(f, r.data)
	r.data = r.data[:n]

	for commit := r.commit(); commit != nil; commit = r.commit() {
		var writes batch
		if !decode(commit, &writes) {
			return &journalFault{ErrDamaged, path + " has an unreadable commit"}
		}
		for _, w := range writes {
			each(w)
		}
		r.next += blocksFor(len(commit))
	}

	switch invalid, later := r.survey(); {
	case readErr != nil:
		return &journalFault{ErrDamaged, fmt.Sprintf("%s can't be read past byte %d (%v)", path, n, readErr)}
	case invalid >= 0:
		return &journalFault{ErrDamaged, fmt.Sprintf("%s is damaged at byte %d, or is not this store's, and has %d later commits that can't be used", path, invalid, later)}
	case later > 0:
		return &journalFault{ErrBehind, fmt.Sprintf("%s has %d commits that don't follow from %s", path, later, boltFile)}
	}
	return nil
}

type journalReader struct {
	mark
	data []byte
}

// sector returns nil unless the sector is valid.
func (r *journalReader) sector(offset int) []byte {
	if offset+sectorSize > len(r.data) {
		return nil
	}
	sector := r.data[offset:][:sectorSize]
	if binary.BigEndian.Uint32(sector[sectorHead+sectorRoom:]) != r.checksum(offset, sector) {
		return nil
	}
	return sector
}

// commit returns the commit at the mark, or nil if it is not there whole.
func (r *journalReader) commit() (commit []byte) {
	for i := range int(r.blocks) * sectorsPerBlock {
		sector := r.sector(r.offset(i))
		if sector == nil || binary.BigEndian.Uint64(sector) != r.next {
			break
		}
		commit = append(commit, sector[sectorHead:][:sectorRoom]...)
		if length := int(binary.BigEndian.Uint32(sector[8:])); len(commit) >= length {
			return commit[:length]
		}
	}
	return nil
}

// survey returns the offset of the first invalid sector, or -1, and how many
// commits come after the one at the mark. After a mere crash there are neither.
func (r *journalReader) survey() (invalid, later int) {
	invalid, seen := -1, map[uint64]bool{}
	for offset := len(r.data)/sectorSize*sectorSize - sectorSize; offset >= 0; offset -= sectorSize {
		if sector := r.sector(offset); sector == nil {
			invalid = offset
		} else if number := binary.BigEndian.Uint64(sector); number > r.next {
			seen[number] = true
		}
	}
	return invalid, len(seen)
}
