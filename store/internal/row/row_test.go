package row

import (
	"bytes"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// pet is one type as each of three releases knows it.
type pet struct {
	Release int
	Name    string
	Born    time.Time
	Tricks  []string
	Owner   string // from release 2
	Age     int    // from release 3
	Newer   string
}

func (p *pet) Code(c *Codec) {
	Text(c, &p.Name)
	c.Time(&p.Born)
	List(c, &p.Tricks, Text)
	if p.Release >= 2 && c.Tagged(1, p.Owner != "") {
		Text(c, &p.Owner)
	}
	if p.Release >= 3 && c.Tagged(2, p.Age != 0) {
		Number(c, &p.Age)
	}
	c.Rest(&p.Newer)
}

func decode(t *testing.T, release int, data []byte) *pet {
	t.Helper()
	p := &pet{Release: release}
	if !Decode(data, p) {
		t.Fatalf("release %d can't read %q", release, data)
	}
	return p
}

func TestARowWithNoTaggedFieldIsTheSameInEveryRelease(t *testing.T) {
	for release := 1; release <= 3; release++ {
		data, hasTail := Encode(nil, &pet{Release: release, Name: "rex", Born: time.UnixMicro(5), Tricks: []string{"sit"}})
		if string(data) != "\x03rex\x05\x01\x03sit" || hasTail {
			t.Errorf("release %d wrote %q, with a tail: %v", release, data, hasTail)
		}
	}
}

func TestAnOlderReleaseKeepsTheFieldsThatItDoesNotKnow(t *testing.T) {
	for _, want := range []pet{{Owner: "dana"}, {Age: 300}, {Owner: "dana", Age: 1}} {
		for older := 1; older <= 3; older++ {
			want.Release, want.Name = 3, "rex"
			data, _ := Encode(nil, &want)
			p := decode(t, older, data)
			p.Name, want.Name = "fido", "fido"
			data, hasTail := Encode(nil, p)
			if diff := cmp.Diff(&want, decode(t, 3, data)); diff != "" || !hasTail {
				t.Errorf("after release %d changed it, with a tail: %v\n%s", older, hasTail, diff)
			}
		}
	}
}

func TestAMalformedRowIsRefused(t *testing.T) {
	for name, data := range map[string]string{
		"empty":                "",
		"a text cut short":     "\x03re",
		"a list that is huge":  "\x00\x00\xff\xff\xff\xff\x0f",
		"a tag with no value":  "\x00\x00\x00\x01",
		"tag zero":             "\x00\x00\x00\x00",
		"a tag twice":          "\x00\x00\x00\x02\x01\x02\x01",
		"tags that descend":    "\x00\x00\x00\x02\x01\x01\x00",
		"a number with no end": "\x00\x80",
	} {
		if Decode([]byte(data), &pet{Release: 3}) {
			t.Errorf("%s was read", name)
		}
	}
}

func TestAChecksumCoversKeyAndValue(t *testing.T) {
	key := []byte("key")
	stored := AppendChecksum(key, []byte("value"))
	if value, intact := CutChecksum(key, stored); !intact || string(value) != "value" {
		t.Fatalf("got %q, %v", value, intact)
	}
	if _, intact := CutChecksum([]byte("kez"), stored); intact {
		t.Error("the value passed under another key")
	}
	for i := range stored {
		flipped := bytes.Clone(stored)
		flipped[i] ^= 1
		_, intact := CutChecksum(key, flipped)
		_, intactWhenCut := CutChecksum(key, stored[:i])
		if intact || intactWhenCut {
			t.Errorf("damage at byte %d passed", i)
		}
	}
}
