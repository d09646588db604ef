// Package wal is a write-ahead log: a ring of blocks in a file of fixed size.
//
// An append is one write and one flush, and changes nothing that the file system
// must record. A record takes whole blocks, so writing it endangers no other.
// Blocks are numbered from 1, and the numbers go on around the ring.
//
// Each sector of a block holds the number of its record's first block (8 bytes),
// the record's length (4), a part of the record, and a checksum (4) that also
// covers the log's ID and the sector's offset. A disk writes a sector whole or
// not at all. So an append that a crash cut short leaves only valid sectors,
// and [Replay] can tell it from a record that was damaged later.
//
// The log does not know which records are still needed. Its user keeps the
// [Position] of the first such record, and must not append past it.
package wal

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/countersign-proxy/countersign/internal/disk"
)

// BlockSize is the unit of a log's size.
const BlockSize = 4096

const (
	sectorSize      = 512
	sectorHead      = 12
	sectorRoom      = sectorSize - sectorHead - crc32.Size
	sectorsPerBlock = BlockSize / sectorSize
	blockRoom       = sectorsPerBlock * sectorRoom
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Position is where a record begins.
type Position struct {
	ID     uint32 // of the log
	Blocks uint64 // in its ring
	Block  uint64
}

// offset is where in the file that sector of the record at p lies.
func (p *Position) offset(sector int) int {
	return (int(p.Block%p.Blocks)*BlockSize + sector*sectorSize) % (int(p.Blocks) * BlockSize)
}

func (p *Position) checksum(offset int, sector []byte) uint32 {
	return crc32.Update(p.ID+uint32(offset), castagnoli, sector[:sectorSize-crc32.Size])
}

// BlocksFor returns how many blocks a record of that length takes.
func BlocksFor(length int) uint64 { return uint64(length+blockRoom-1) / blockRoom }

// A Log is open for appending. It is not safe for concurrent use.
type Log struct {
	Next    Position // of the next record
	file    *os.File
	sectors []byte // a buffer
}

// Create makes an empty log of that many blocks, in place of any at that path.
func Create(path string, blocks uint64) (*Log, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	l := &Log{Next: Position{ID: rand.Uint32(), Blocks: blocks}, file: f}
	// Block by block, or the kernel may cache it in larger pages, which cost more to flush.
	for block := 0; block < int(blocks) && err == nil; block++ {
		_, err = f.Write(l.frame(block*sectorsPerBlock, sectorsPerBlock, nil))
	}
	l.Next.Block = 1
	if err := cmp.Or(err, f.Truncate(int64(blocks)*BlockSize), f.Sync(), disk.SyncDir(filepath.Dir(path))); err != nil {
		return nil, cmp.Or(err, f.Close(), os.Remove(path)) // it may be what filled the disk
	}
	return l, nil
}

// frame lays a record out in sectors.
func (l *Log) frame(first, count int, record []byte) []byte {
	l.sectors = append(l.sectors[:0], make([]byte, count*sectorSize)...)
	for i, rest := 0, record; i < count; i++ {
		sector := l.sectors[i*sectorSize:][:sectorSize]
		binary.BigEndian.PutUint64(sector, l.Next.Block)
		binary.BigEndian.PutUint32(sector[8:], uint32(len(record)))
		rest = rest[copy(sector[sectorHead:][:sectorRoom], rest):]
		binary.BigEndian.PutUint32(sector[sectorHead+sectorRoom:], l.Next.checksum(l.Next.offset(first+i), sector))
	}
	return l.sectors
}

// Append adds a record, which must not be empty. If it returns nil, the record is durable.
func (l *Log) Append(record []byte) error {
	blocks, at := BlocksFor(len(record)), l.Next.offset(0)
	sectors := l.frame(0, int(blocks)*sectorsPerBlock, record)
	untilEnd := min(len(sectors), int(l.Next.Blocks)*BlockSize-at)
	_, err := l.file.WriteAt(sectors[:untilEnd], int64(at))
	if err == nil && untilEnd < len(sectors) {
		_, err = l.file.WriteAt(sectors[untilEnd:], 0)
	}
	if err != nil {
		return err
	}
	l.Next.Block += blocks
	return disk.SyncData(l.file)
}

// Skip leaves a gap, which a replay from an earlier position reports if a record follows it.
func (l *Log) Skip() { l.Next.Block++ }

// Close leaves the file in place.
func (l *Log) Close() error { return l.file.Close() }
