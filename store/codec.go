package store

import (
	"encoding/binary"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// A codec writes values as bytes, or reads them back. Each stored type has one
// method that names its fields in order and serves both ways, so the two can't
// drift apart. Changing that order is a change of format.
type codec struct {
	data    []byte // written so far, or left to read
	copied  string // all that is being read, if it is small, so that its texts take one allocation
	reading bool
	bad     bool
}

type codable interface{ code(*codec) }

func encode(dst []byte, v codable) []byte {
	c := codec{data: dst}
	v.code(&c)
	return c.data
}

// decode copies all that it keeps of data.
func decode(data []byte, v codable) bool {
	c := codec{data: data, reading: true}
	if len(data) <= 1<<10 {
		c.copied = string(data)
	}
	v.code(&c)
	return !c.bad && len(c.data) == 0
}

// fetch reads a row into v, and reports whether there was one.
func (t *txn) fetch(in kv.Table, key []byte, v codable) bool {
	stored := t.get(in, key)
	return stored != nil && t.decoded(in, key, stored, v)
}

func (t *txn) decoded(in kv.Table, key, stored []byte, v codable) bool {
	ok := decode(stored, v)
	if !ok {
		t.damaged(in, key)
	}
	return ok
}

func (c *codec) take(n int) []byte {
	if n < 0 || n > len(c.data) {
		c.bad, c.data = true, nil
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func number[N ~int | ~int64 | ~uint64 | ~uint32 | ~uint8](c *codec, v *N) {
	if !c.reading {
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

func text[S ~string | ~[]byte](c *codec, v *S) {
	n := len(*v)
	number(c, &n)
	if !c.reading {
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

func list[T any](c *codec, v *[]T, each func(*codec, *T)) {
	n := len(*v)
	number(c, &n)
	if c.reading && n != 0 {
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

func (c *codec) texts(vs ...*string) {
	for _, v := range vs {
		text(c, v)
	}
}

func (c *codec) flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n != 0
	}
}

func (c *codec) time(v *time.Time) {
	var micros int64
	if !v.IsZero() {
		micros = v.UnixMicro()
	}
	if number(c, &micros); c.reading && micros != 0 {
		*v = time.UnixMicro(micros).UTC()
	}
}

func (c *codec) digest(v *approval.Digest) {
	if c.reading {
		copy(v[:], c.take(len(v)))
	} else {
		c.data = append(c.data, v[:]...)
	}
}
