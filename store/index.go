package store

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// twinWindow is how long a rejection, or an unknown outcome, also covers an
// identical request that has no call ID.
const twinWindow = 10 * time.Minute

// twins names calls that share a binding. A call that a rule allows is entered
// only if it ends unknown, which keeps this table's random keys off that path.
type twins struct {
	last     string // the latest
	joinable string // the latest with no call ID that needed a person
	unknown  string // the latest to end unknown
}

func (w *twins) code(c *codec) { c.texts(&w.last, &w.joinable, &w.unknown) }

// openCall is what the sweeper needs of a call that has not ended.
type openCall struct {
	state approval.State
	due   time.Time
	nodes []string // of its attempts in flight
}

func (o *openCall) code(c *codec) {
	text(c, &o.state)
	c.time(&o.due)
	list(c, &o.nodes, text)
}

// idKey is cut to 128 bits. A collision could only make one call ID pass for
// another that was used before, which shuts the gate.
func idKey(agent, callID string) []byte {
	text := binary.AppendUvarint(make([]byte, 0, 256), uint64(len(agent)))
	sum := sha256.Sum256(append(append(text, agent...), callID...))
	return sum[:16]
}

func (t *txn) byID(agent, callID string) *entry {
	ref := t.refOf(idKey(agent, callID))
	if ref == "" {
		return nil
	}
	e := t.load(ref)
	if e == nil && t.store.recent != nil && ref > formatRef(t.head().lastRef) {
		return nil // the recent IDs are ahead of this snapshot
	}
	if e == nil || e.Agent != agent || e.CallID != callID {
		t.damaged(kv.Calls, []byte(ref))
		return nil
	}
	return e
}

func (t *txn) twins(binding approval.Digest) (w twins) {
	t.fetch(kv.Duplicates, binding[:], &w)
	return w
}

// A backlog is one agent's pending calls.
type backlog struct {
	calls int
	bytes int64 // of their arguments
}

func (b *backlog) code(c *codec) {
	number(c, &b.calls)
	number(c, &b.bytes)
}

func (t *txn) pending(agent string) (b backlog) {
	t.fetch(kv.Pending, []byte(agent), &b)
	return b
}

func (t *txn) indexPending(e *entry) {
	now, before := e.State == approval.Pending, e.was == approval.Pending
	if now == before && (!now || e.size == e.wasSize) {
		return
	}
	b := t.pending(e.Agent)
	if before {
		b = backlog{b.calls - 1, b.bytes - e.wasSize}
	}
	if now {
		b = backlog{b.calls + 1, b.bytes + e.size}
	}
	if b.calls > 0 {
		t.put(kv.Pending, []byte(e.Agent), encode(nil, &b))
	} else {
		t.delete(kv.Pending, []byte(e.Agent))
	}
}

// index brings the other tables in line with a call that is about to be saved.
func (t *txn) index(e *entry) {
	if e.was == "" {
		t.enterID(e)
	}
	t.indexTwins(e)
	t.indexPending(e)

	if !e.State.Ended() {
		open := openCall{state: e.State, due: e.Due()}
		for _, a := range e.InFlight {
			open.nodes = append(open.nodes, a.Node)
		}
		t.buf.row = encode(t.buf.row[:0], &open)
		t.put(kv.Open, []byte(e.Ref), t.buf.row)
		t.due = min(t.due, open.due.UnixNano())
	} else if !e.was.Ended() {
		t.delete(kv.Open, []byte(e.Ref))
	}
}

func (t *txn) indexTwins(e *entry) {
	asks := e.Requirement.Effect == evidence.Ask &&
		(e.Revision != e.wasRevision || e.CallID == "" && e.State == approval.Pending && e.was != approval.Pending)
	lost := e.State == approval.Unknown && e.was != approval.Unknown
	if !asks && !lost {
		return
	}
	w := t.twins(e.Current.Binding)
	if asks && w.last < e.Ref {
		e.Twin = w.last
	}
	if w.last = max(w.last, e.Ref); lost {
		w.unknown = e.Ref
	} else if e.CallID == "" {
		w.joinable = e.Ref
	}
	t.put(kv.Duplicates, e.Current.Binding[:], encode(nil, &w))
}
