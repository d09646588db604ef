package tooldef

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/store"
)

// Limits on what is kept for one gate.
const (
	maxTools = 5000
	maxBytes = 4 << 20
)

// Catalog is the definitions that one gate has seen from its upstream. The latest
// of each name counts, whichever agent asked for the list.
type Catalog struct {
	Store  *store.Store
	Gate   string
	Target string // names the upstream; what another one has said does not count
}

// Entry is a definition as a catalog keeps it.
type Entry struct {
	Definition
	Since    time.Time // when the gate first saw it
	Replaced bool      // the tool had another definition before
}

// contents is the value of a catalog's record.
type contents struct {
	Target  approval.Digest
	Entries map[string]Entry
	Full    bool // some tool has been left out
}

// The kind names the format of the value, so another format takes another kind.
func (c Catalog) record() store.Record { return store.Record{Kind: "mcp-tools-1", Name: c.Gate} }

// decode reports false if the value is not from a list of this upstream's.
func (c Catalog) decode(value []byte) (_ contents, ok bool) {
	var stored contents
	target := approval.Sum([]byte(c.Target))
	if gob.NewDecoder(bytes.NewReader(value)).Decode(&stored) != nil || stored.Target != target {
		return contents{Target: target}, false
	}
	return stored, true
}

// Find returns a tool's entry. If there is none, its status says why.
func (c Catalog) Find(name string) (Entry, error) {
	value, err := c.Store.Get(c.record())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return Entry{}, err
	}
	stored, seen := c.decode(value)
	e, listed := stored.Entries[name]
	switch {
	case listed:
	case !seen:
		e.Status = api.DefinitionNoList
	case stored.Full:
		e.Status = api.DefinitionTooLarge
	default:
		e.Status = api.DefinitionNotListed
	}
	return e, nil
}

// Keep takes in one page of a list, which says nothing of the tools that it leaves
// out. It writes only if something has changed.
func (c Catalog) Keep(page []Definition, now time.Time) error {
	errUnchanged := errors.New("unchanged")
	change := func(old []byte) ([]byte, error) {
		before, seen := c.decode(old)
		after := before.with(page, now)
		if seen && before.Full == after.Full && maps.EqualFunc(before.Entries, after.Entries, Entry.same) {
			return nil, errUnchanged
		}
		var value bytes.Buffer
		err := gob.NewEncoder(&value).Encode(after)
		return value.Bytes(), err
	}
	// Most lists change nothing, and need not take a turn on the store's writer.
	old, _ := c.Store.Get(c.record())
	_, err := change(old)
	if err == nil {
		err = c.Store.Swap(c.record(), 0, change)
	}
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

func (e Entry) same(other Entry) bool { return e.Status == other.Status && e.Digest == other.Digest }

// with returns the contents after a page. If not all fits, the page comes first, and then the newest.
func (c contents) with(page []Definition, now time.Time) contents {
	listed := map[string]Entry{}
	for _, d := range page {
		e := Entry{Definition: d, Since: now}
		if first, repeated := listed[d.Name]; repeated && !first.same(e) {
			e.Definition = Definition{Name: d.Name, Status: api.DefinitionUnreadable} // clients may take either
		}
		listed[d.Name] = e
	}
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		e := listed[name]
		old, known := c.Entries[name]
		if e.Replaced = known; known && old.Digest == e.Digest {
			e.Since, e.Replaced = old.Since, old.Replaced
		}
		entries = append(entries, e)
	}
	newestFirst := func(a, b Entry) int { return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(a.Name, b.Name)) }
	for _, e := range slices.SortedFunc(maps.Values(c.Entries), newestFirst) {
		if _, replaced := listed[e.Name]; !replaced {
			entries = append(entries, e)
		}
	}

	next := contents{Target: c.Target, Entries: map[string]Entry{}, Full: c.Full || len(entries) > maxTools}
	room := maxBytes
	for _, e := range entries[:min(len(entries), maxTools)] {
		if len(e.JSON) > room {
			e.Status, e.JSON = api.DefinitionTooLarge, nil
		}
		room -= len(e.JSON)
		next.Entries[e.Name] = e
	}
	return next
}
