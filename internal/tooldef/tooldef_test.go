package tooldef

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/store"
)

func read(name, raw string) Definition {
	return Read(name, []byte(raw), strings.NewReplacer("hunter22", "[redacted]").Replace)
}

func TestTheDigestIsOfWhatADefinitionSays(t *testing.T) {
	d := read("t", `{ "b": [9007199254740993], "a": "\u0068unter22" }`)
	if string(d.JSON) != `{"a":"[redacted]","b":[9007199254740993]}` || d.Digest != read("t", string(d.JSON)).Digest {
		t.Errorf("got %s", d.JSON)
	}
	for _, raw := range []string{`{"a":1,"a":2}`, `{"a":{]}`, strings.Repeat("[", 1<<20)} {
		if d := read("t", raw); d.Status != api.DefinitionUnreadable || d.JSON != nil {
			t.Errorf("%.20s is %s", raw, d.Status)
		}
	}
}

func TestACatalogIsBoundedAndWrittenOnlyWhenItChanges(t *testing.T) {
	s, err := store.Open(store.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	c, now := Catalog{s, "tools", "upstream"}, time.Unix(1, 0)
	keep := func(page ...Definition) (stored []byte) {
		now = now.Add(time.Second)
		if err := c.Keep(page, now); err != nil {
			t.Fatal(err)
		}
		stored, _ = s.Get(c.record())
		return stored
	}
	want := func(name string, status api.DefinitionStatus) {
		t.Helper()
		if e, err := c.Find(name); err != nil || e.Status != status || (e.JSON != nil) != (status == api.DefinitionListed) {
			t.Errorf("%s is %s, want %s: %v", name, e.Status, status, err)
		}
	}
	sized := func(name string, n int) Definition { return read(name, `{"d":"`+strings.Repeat("x", n)+`"}`) }

	want("a", api.DefinitionNoList)
	keep()
	want("a", api.DefinitionNotListed)
	keep(sized("a", 1), sized("b", 1), sized("c", 1))
	keep(sized("b", maxDefinition), sized("c", 1), sized("c", 2), sized("c", 1))
	want("a", api.DefinitionListed)
	want("b", api.DefinitionTooLarge)
	want("c", api.DefinitionUnreadable)

	var page []Definition
	for i := range maxTools + 1 {
		page = append(page, sized(fmt.Sprintf("t%04d", i), 1000))
	}
	stored := keep(page...)
	if len(stored) > maxBytes+maxTools*200 {
		t.Errorf("the record has %d bytes", len(stored))
	}
	// A map is encoded in a random order, so a second write would show.
	if !bytes.Equal(stored, keep(page...)) {
		t.Error("the same list was written again")
	}
	want("t0000", api.DefinitionListed)
	want("t4999", api.DefinitionTooLarge)
	want("a", api.DefinitionTooLarge)
	keep(sized("a", 2000))
	want("a", api.DefinitionListed)
}

func TestArgumentsAreLookedUpThroughReferencesAndArrays(t *testing.T) {
	d := read("t", `{"inputSchema":{"$defs":{
		"E":{"properties":{"old":{"description":"To find"},"next":{"$ref":"#/$defs/E"}}},"L":{"$ref":"#/$defs/L"}},
		"properties":{"edits":{"description":"Changes","anyOf":[{"type":"null"},{"items":{"$ref":"#/$defs/E"}}]},
		"loop":{"$ref":"#/$defs/L"},"a.*":{"description":"Odd"},"far":{"$ref":"other.json"}}}}`)
	got := Entry{Definition: d}.Claims([]byte(`{"edits":[{"old":1,"x":1},{"old":2,"next":{"old":3}}],"loop":{},"a.*":1,"far":1,"*":1}`))
	want := []api.ArgumentClaim{
		{Path: "edits", Description: "Changes"}, {Path: "edits[].old", Description: "To find"}, {Path: "edits[].next.old", Description: "To find"},
		{Path: "a.*", Description: "Odd"}, {Path: "*", Undeclared: true},
	}
	if diff := cmp.Diff(want, got.Arguments); diff != "" || got.ArgumentsPartial || got.Destructive != nil {
		t.Errorf("%+v\n%s", got, diff)
	}

	many := []byte("{")
	for i := range 50_000 {
		many = fmt.Appendf(many, `"k%d":1,`, i)
	}
	if got := (Entry{Definition: d}).Claims(append(many, `"edits":1}`...)); len(got.Arguments) != maxArguments || !got.ArgumentsPartial {
		t.Errorf("got %d arguments", len(got.Arguments))
	}
}
