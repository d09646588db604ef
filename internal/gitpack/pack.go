// Package gitpack reads what a push's pack holds, for people. No rule reads it.
//
// It follows gitformat-pack(5). A pushed pack is usually thin: some of its objects
// are deltas against others that only the server has. Libraries refuse such a pack,
// or need the repository. This package reads what it can, and counts the rest.
//
// An object is known only by the ID that its content hashes to, so a pack can't
// pass one off as another.
package gitpack

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
)

// Limits on the work for one pack.
const (
	maxObjects  = 50_000
	maxInflated = 128 << 20 // bytes that are inflated or made from deltas, and bytes of the pack itself
	maxKept     = 32 << 20  // of those, bytes that are held
	maxObject   = 4 << 20   // a larger one is only hashed
)

// The reasons why a pack was not read to its end.
var (
	ErrDamaged  = errors.New("the pack is damaged")
	ErrTooLarge = errors.New("the pack holds more than the gate will unpack")
)

type kind byte

const (
	commitKind  kind = 1
	treeKind    kind = 2
	blobKind    kind = 3
	tagKind     kind = 4
	offsetDelta kind = 6
	refDelta    kind = 7
)

var kindNames = map[kind]string{commitKind: "commit", treeKind: "tree", blobKind: "blob", tagKind: "tag"}

type object struct {
	kind   kind
	offset int
	size   int
	data   []byte // nil if it was not kept
	id     string // in hex; empty for a delta that has not been applied
	named  bool   // a [File] has it
}

// Pack is the objects of one pack. It is not safe for concurrent use.
type Pack struct {
	Objects int   // as its header says
	Deltas  int   // that could not be applied
	Err     error // why some of it was not read

	newHash func() hash.Hash
	idSize  int
	all     []*object
	byID    map[string]*object
	waiting map[any][]*object // deltas, by the offset or the ID of their base

	inflateRoom, keepRoom, steps int
}

// Read reads a pack whose object IDs have that many hex digits. Empty data is a pack of nothing.
func Read(data []byte, idDigits int) *Pack {
	p := &Pack{
		newHash: sha1.New, idSize: sha1.Size, byID: map[string]*object{}, waiting: map[any][]*object{},
		inflateRoom: maxInflated, keepRoom: maxKept, steps: maxSteps,
	}
	if idDigits == 2*sha256.Size {
		p.newHash, p.idSize = sha256.New, sha256.Size
	}
	if len(data) > 0 {
		p.Err = p.readObjects(data)
		p.applyDeltas()
	}
	return p
}

func (p *Pack) readObjects(data []byte) error {
	const headerSize = 12
	if len(data) < headerSize+p.idSize || !bytes.HasPrefix(data, []byte("PACK\x00\x00\x00")) || data[7] != 2 && data[7] != 3 {
		return ErrDamaged
	}
	p.Objects = int(min(binary.BigEndian.Uint32(data[8:]), 1<<30))
	content, checksum := data[:len(data)-p.idSize], data[len(data)-p.idSize:]
	r := &objectReader{Reader: bytes.NewReader(content[:min(len(content), maxInflated)]), buffer: make([]byte, 32<<10)}
	_, _ = r.Seek(headerSize, io.SeekStart) // it can't fail
	for i := range p.Objects {
		err := p.readObject(r)
		switch {
		case i == maxObjects, errors.Is(err, ErrTooLarge), r.Len() == 0 && len(content) > maxInflated:
			return ErrTooLarge
		case err != nil:
			return ErrDamaged
		}
	}
	sum := p.newHash()
	sum.Write(content[:r.Size()])
	if r.Len() > 0 || !bytes.Equal(sum.Sum(nil), checksum) {
		return ErrDamaged
	}
	return nil
}

// objectReader is an io.ByteReader, so zlib reads nothing past the end of an object.
type objectReader struct {
	*bytes.Reader
	inflater io.ReadCloser
	buffer   []byte
}

func (p *Pack) readObject(r *objectReader) error {
	o := &object{offset: int(r.Size()) - r.Len()}
	base, err := p.readHeader(r, o)
	if err != nil {
		return err
	}
	sum := p.hasher(o)
	sink := io.Writer(sum)
	var kept *bytes.Buffer
	if p.keep(o.size) {
		kept = bytes.NewBuffer(make([]byte, 0, o.size))
		sink = io.MultiWriter(sum, kept)
	}
	if err := r.inflate(sink, o.size); err != nil {
		return err
	}
	if kept != nil {
		o.data = kept.Bytes()
	}
	p.all = append(p.all, o)
	if base == nil {
		p.identify(o, sum)
	} else {
		p.Deltas++
		p.waiting[base] = append(p.waiting[base], o)
	}
	return nil
}

// readHeader sets an object's kind and size, and returns its base if it is a delta.
func (p *Pack) readHeader(r *objectReader, o *object) (base any, err error) {
	first, err := r.ReadByte()
	var high uint64
	if err == nil && first&0x80 != 0 {
		high, err = binary.ReadUvarint(r)
	}
	if err != nil {
		return nil, err
	}
	o.kind, o.size = kind(first>>4&7), int(min(high, maxInflated>>4+1))<<4|int(first&0xf)
	if p.inflateRoom -= o.size; p.inflateRoom < 0 {
		return nil, ErrTooLarge
	}
	switch o.kind {
	case commitKind, treeKind, blobKind, tagKind:
		return nil, nil
	case refDelta:
		id := make([]byte, p.idSize)
		_, err = io.ReadFull(r, id)
		return hex.EncodeToString(id), err
	case offsetDelta:
		for back := int64(-1); back < int64(o.offset); {
			c, err := r.ReadByte()
			if back = (back+1)<<7 | int64(c&0x7f); c&0x80 == 0 && back < int64(o.offset) {
				return o.offset - int(back), err
			}
		}
	}
	return nil, ErrDamaged
}

// inflate fails unless the stream holds exactly size bytes.
func (r *objectReader) inflate(to io.Writer, size int) (err error) {
	if r.inflater == nil {
		r.inflater, err = zlib.NewReader(r.Reader)
	} else {
		err = r.inflater.(zlib.Resetter).Reset(r.Reader, nil)
	}
	if err != nil {
		return err
	}
	n, err := io.CopyBuffer(to, io.LimitReader(r.inflater, int64(size)+1), r.buffer)
	if err == nil && n != int64(size) {
		return ErrDamaged
	}
	return err
}

// keep reports whether there is room to hold an object, and takes it.
func (p *Pack) keep(size int) bool {
	if size > min(maxObject, p.keepRoom) {
		return false
	}
	p.keepRoom -= size
	return true
}

func (p *Pack) hasher(o *object) hash.Hash {
	sum := p.newHash()
	fmt.Fprintf(sum, "%s %d\x00", kindNames[o.kind], o.size)
	return sum
}

func (p *Pack) identify(o *object, sum hash.Hash) {
	if o.id = hex.EncodeToString(sum.Sum(nil)); p.byID[o.id] == nil {
		p.byID[o.id] = o
	}
}

// content returns nil unless the pack has that object, of that kind, and it was kept.
func (p *Pack) content(id string, k kind) []byte {
	if o := p.byID[id]; o != nil && o.kind == k {
		return o.data
	}
	return nil
}
