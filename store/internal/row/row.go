// Package row encodes the values that the store keeps.
//
// A row is its fixed fields in order, and then a tail. The fixed fields of a
// released type never change. To add a field, put it in the tail:
//
//	if c.Tagged(1, v.owner != "") {
//		row.Text(c, &v.owner)
//	}
//	c.Rest(&v.newer)
//
// A tagged field is one byte of tag and then its value. Tags ascend, and a new
// field takes the next number. So the fields that a reader does not know all
// come last, and it writes them back unchanged.
package row

import (
	"encoding/binary"
	"time"
)

// A Value names its fields in order. One method both encodes and decodes, so
// the two can't drift apart.
type Value interface{ Code(*Codec) }

// A Codec encodes or decodes one row.
type Codec struct {
	data     []byte // encoded so far, or left to decode
	copied   string // all of a small row, so that its texts take one allocation
	decoding bool
	bad      bool
	lastTag  byte
	hasTail  bool
}

// Encode appends v to dst, and reports whether the row has a tail.
func Encode(dst []byte, v Value) (encoded []byte, hasTail bool) {
	c := Codec{data: dst}
	v.Code(&c)
	return c.data, c.hasTail
}

// Decode reports whether data is exactly one row of v's type. It copies all that v keeps.
func Decode(data []byte, v Value) bool {
	c := Codec{data: data, decoding: true}
	if len(data) <= 1<<10 {
		c.copied = string(data)
	}
	v.Code(&c)
	return !c.bad && len(c.data) == 0
}

// Decoding reports whether the codec fills a value in.
func (c *Codec) Decoding() bool { return c.decoding }

// Tagged reports whether the row has the field with that tag. If it does, the
// caller must code that field next. Present matters only when encoding.
func (c *Codec) Tagged(tag byte, present bool) bool {
	if tag <= c.lastTag {
		panic("row: tags must ascend from 1")
	}
	c.lastTag = tag
	if c.decoding {
		return len(c.data) > 0 && c.data[0] == tag && c.take(1) != nil
	}
	if present {
		c.data, c.hasTail = append(c.data, tag), true
	}
	return present
}

// Rest ends a row. It carries the fields that a newer release added.
func (c *Codec) Rest(v *string) {
	switch {
	case !c.decoding:
		c.data, c.hasTail = append(c.data, *v...), c.hasTail || *v != ""
	case len(c.data) > 0 && c.data[0] > c.lastTag:
		*v = string(c.take(len(c.data)))
	}
}

func (c *Codec) take(n int) []byte {
	if n < 0 || n > len(c.data) {
		c.bad, c.data = true, nil
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

// Number codes a uvarint.
func Number[N ~int | ~int64 | ~uint64 | ~uint32 | ~uint8](c *Codec, v *N) {
	if !c.decoding {
		c.data = binary.AppendUvarint(c.data, uint64(*v))
		return
	}
	u, n := binary.Uvarint(c.data)
	if n == 0 {
		n = -1
	}
	c.take(n)
	*v = N(u)
}

// Text codes a length and then that many bytes.
func Text[S ~string | ~[]byte](c *Codec, v *S) {
	n := len(*v)
	Number(c, &n)
	if !c.decoding {
		c.data = append(c.data, *v...)
		return
	}
	at := len(c.copied) - len(c.data)
	switch taken := c.take(n); {
	case len(taken) == 0:
	case c.copied != "":
		*v = S(c.copied[at:][:n])
	default:
		*v = S(string(taken))
	}
}

// List codes a count and then each item.
func List[T any](c *Codec, v *[]T, each func(*Codec, *T)) {
	n := len(*v)
	Number(c, &n)
	if c.decoding && n != 0 {
		if n < 0 || n > len(c.data) {
			c.bad = true
			return
		}
		*v = make([]T, n)
	}
	for i := range *v {
		each(c, &(*v)[i])
	}
}

// Texts codes each string as [Text] does.
func (c *Codec) Texts(vs ...*string) {
	for _, v := range vs {
		Text(c, v)
	}
}

// Flag codes 0 or 1.
func (c *Codec) Flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	Number(c, &n)
	if c.decoding {
		*v = n != 0
	}
}

// Time codes Unix microseconds, or 0 for the zero time.
func (c *Codec) Time(v *time.Time) {
	var micros int64
	if !v.IsZero() {
		micros = v.UnixMicro()
	}
	Number(c, &micros)
	if c.decoding && micros != 0 {
		*v = time.UnixMicro(micros).UTC()
	}
}

// Array codes bytes whose length is fixed.
func (c *Codec) Array(v []byte) {
	if c.decoding {
		copy(v, c.take(len(v)))
	} else {
		c.data = append(c.data, v...)
	}
}
