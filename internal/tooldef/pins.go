package tooldef

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store"
)

// Pins are the definitions that a gate's people stand by. The first whole list is
// taken on trust. After it, only a person can pin a definition.
//
// They belong to the gate's name, so a new version of the server is compared with the old.
type Pins struct {
	Store *store.Store
	Gate  string
}

// Pin is where one tool stands. A digest is zero if there is no such definition, or none that can be read.
type Pin struct {
	Pinned approval.Digest `json:"pinned"`
	Latest approval.Digest `json:"latest"` // what the server last listed
	Since  time.Time       `json:"since"`  // when it first listed that
}

// Holds reports whether the server lists the tool as it is pinned.
func (p Pin) Holds() bool { return p.Latest == p.Pinned && p.Latest != approval.Digest{} }

// Board is all of a gate's pins. It holds only digests, since each call reads it.
type Board struct {
	Settled bool           `json:"settled"` // a whole list has been seen
	Tools   map[string]Pin `json:"tools"`
}

// A Page is a part of a server's list of tools.
type Page struct {
	Tools []Definition
	Last  bool   // no other follows
	Gone  string // a tool that was in none of the list's pages
}

// Digests returns what the page lists for each tool, as a [Pin] would have it.
func (p Page) Digests() map[string]approval.Digest {
	listed := map[string]approval.Digest{}
	for _, d := range p.Tools {
		earlier, repeated := listed[d.Name]
		if listed[d.Name] = d.Digest; d.JSON == nil || repeated && earlier != d.Digest {
			listed[d.Name] = approval.Digest{} // nobody could be shown what they would accept
		}
	}
	return listed
}

// ErrNotLatest is returned for a definition that the server does not list now.
var ErrNotLatest = errors.New("that is not the tool's latest definition")

func (p Pins) record() store.Record { return store.Record{Kind: "mcp-pins-1", Name: p.Gate} }

func (p Pins) text(d approval.Digest) store.Record {
	return store.Record{Kind: "mcp-pinned-1", Name: p.Gate + "/" + d.String()}
}

func decodeBoard(value []byte) (b Board, err error) {
	b.Tools = map[string]Pin{}
	if value != nil {
		err = json.Unmarshal(value, &b)
	}
	return b, err
}

// Board returns an empty one until the first list.
func (p Pins) Board() (Board, error) {
	value, err := p.Store.Get(p.record())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return Board{}, err
	}
	return decodeBoard(value)
}

// Definition returns the canonical form that has a digest of the board's, or nil for the zero digest.
func (p Pins) Definition(d approval.Digest) ([]byte, error) {
	if d == (approval.Digest{}) {
		return nil, nil
	}
	return p.Store.Get(p.text(d))
}

// See takes in a page, and reports whether the board has changed.
func (p Pins) See(page Page, now time.Time) (changed bool, _ error) {
	latest, texts := page.Digests(), map[approval.Digest][]byte{}
	for _, d := range page.Tools {
		texts[d.Digest] = d.JSON
	}
	change := func(b *Board) (events []evidence.Event) {
		if _, known := b.Tools[page.Gone]; known {
			latest[page.Gone] = approval.Digest{}
		}
		for _, name := range slices.Sorted(maps.Keys(latest)) {
			pin, known := b.Tools[name]
			if known && pin.Latest == latest[name] || !known && len(b.Tools) >= maxTools {
				continue
			}
			e := evidence.Event{Type: evidence.Redefined, Gate: p.Gate, Tool: name, DefinitionSHA256: latest[name].String()}
			pin.Latest, pin.Since = latest[name], now
			if !known && !b.Settled && e.DefinitionSHA256 != "" {
				pin.Pinned, e.Type = pin.Latest, evidence.Pinned
			}
			b.Tools[name], events = pin, append(events, e)
		}
		b.Settled = b.Settled || page.Last
		return events
	}

	// Most lists change nothing, and need not take a turn on the store's writer.
	trial, err := p.Board()
	settled := trial.Settled
	if err != nil {
		return false, err
	}
	events := change(&trial)
	if events == nil && trial.Settled == settled {
		return false, nil
	}
	var writes errgroup.Group // side by side, so that they share a commit
	for _, e := range events {
		if d := latest[e.Tool]; d != (approval.Digest{}) {
			writes.Go(func() error { return p.Store.Put(p.text(d), texts[d], 0) })
		}
	}
	if err := writes.Wait(); err != nil {
		return false, err
	}
	return true, p.update(func(b *Board) ([]evidence.Event, error) { return change(b), nil })
}

// Accept pins the definition that a person was shown.
func (p Pins) Accept(tool string, shown approval.Digest, who approval.Person, reason string) error {
	return p.update(func(b *Board) ([]evidence.Event, error) {
		pin := b.Tools[tool]
		switch {
		case pin.Latest != shown || shown == approval.Digest{}:
			return nil, ErrNotLatest
		case pin.Holds():
			return nil, nil // somebody has just accepted it
		}
		pin.Pinned = shown
		b.Tools[tool] = pin
		return []evidence.Event{{
			Type: evidence.Pinned, Gate: p.Gate, Tool: tool, DefinitionSHA256: shown.String(), By: who.Name, IdentitySource: who.Source, Reason: reason,
		}}, nil
	})
}

// update commits a change together with its events, and then drops the texts that the board no longer names.
func (p Pins) update(change func(*Board) ([]evidence.Event, error)) error {
	var unused []approval.Digest
	err := p.Store.SwapRecorded(p.record(), func(old []byte) ([]byte, []evidence.Event, error) {
		b, err := decodeBoard(old)
		if err != nil {
			return nil, nil, err
		}
		before := maps.Clone(b.Tools)
		events, err := change(&b)
		unused = nil
		for name, was := range before {
			for _, d := range slices.Compact([]approval.Digest{was.Pinned, was.Latest}) {
				if now := b.Tools[name]; d != now.Pinned && d != now.Latest {
					unused = append(unused, d)
				}
			}
		}
		value, badValue := json.Marshal(b)
		return value, events, errors.Join(err, badValue)
	})
	for _, d := range unused {
		if err == nil && d != (approval.Digest{}) {
			_ = p.Store.Put(p.text(d), nil, 0) // one that is left only takes room
		}
	}
	return err
}
