package store

import (
	"encoding/base32"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// An entry is a call and what the store keeps about it.
type entry struct {
	approval.Call
	lastEvent link
	refusals  int      // written one by one
	arguments presence // of its [Arguments]
	size      int64    // of those, in bytes, when they were last kept

	// As it was loaded; zero for a new call.
	was         approval.State
	wasRevision int
	wasSize     int64
	touched     bool // changed in a way that no event describes
}

type presence uint8

const (
	absent presence = iota
	withoutBody
	whole
)

func (e *entry) code(c *codec) {
	text(c, &e.State)
	c.texts(&e.Agent, &e.CallID, &e.Gate, &e.Tool, &e.Continues, &e.Method, &e.Host, &e.Path, &e.Twin)
	c.flag(&e.TLS)
	c.flag(&e.ReadOnly)
	c.flag(&e.NeedsPerson)
	number(c, &e.Revision)
	codeDigests(c, &e.Proposed)
	if e.Revision > 1 {
		codeDigests(c, &e.Current)
	} else if c.reading {
		e.Current = e.Proposed
	}
	codeRequirement(c, &e.Requirement)
	list(c, &e.Votes, func(c *codec, v *approval.Vote) {
		codePerson(c, &v.Person)
		c.time(&v.At)
		c.texts(&v.Reason, &v.Target)
	})
	list(c, &e.ShownTo, text)
	c.time(&e.OpenedAt)
	c.time(&e.ApprovedAt)
	c.time(&e.StartedAt)
	c.time(&e.EndedAt)

	number(c, &e.Attempts)
	list(c, &e.InFlight, func(c *codec, a *approval.Attempt) {
		number(c, &a.Number)
		c.time(&a.Deadline)
		text(c, &a.Node)
	})
	text(c, &e.Resume)
	text(c, &e.Outcome.Result)
	number(c, &e.Outcome.Status)
	c.digest(&e.Outcome.SHA256) // even when there is none, so that a finish hardly grows the row
	c.flag(&e.Outcome.IsError)
	c.flag(&e.Outcome.Accepted)
	text(c, &e.Stop.State)
	codePerson(c, &e.Stop.Person)
	text(c, &e.Stop.Reason)

	number(c, &e.lastEvent)
	number(c, &e.refusals)
	number(c, &e.arguments)
	number(c, &e.size)
}

func codeDigests(c *codec, d *approval.Digests) {
	c.digest(&d.SHA256)
	c.digest(&d.Binding)
}

func codeRequirement(c *codec, r *approval.Requirement) {
	text(c, &r.Effect)
	number(c, &r.Approvals)
	list(c, &r.From, text)
	list(c, &r.Notify, text)
	c.texts(&r.Excluded, &r.Rule)
	c.flag(&r.Provisional)
	number(c, &r.PendingTTL)
	number(c, &r.ApprovalTTL)
}

func codePerson(c *codec, p *approval.Person) {
	c.texts(&p.Name, &p.Source, &p.Delegate)
	list(c, &p.Claims, text)
}

// refEncoding sorts as the bytes do, and has no letters that are easily confused.
var refEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// A ref is the microsecond of opening and twelve more bits, raised if need be
// so that refs only ever grow.
const refRandomBits = 12

func formatRef(n uint64) string {
	return refEncoding.EncodeToString(binary.BigEndian.AppendUint64(make([]byte, 0, 8), n))
}

func refAt(t time.Time) uint64 { return uint64(min(max(t.UnixMicro(), 0), 1<<52-1)) << refRandomBits }

func (t *txn) newRef() string {
	h := t.head()
	h.lastRef = max(h.lastRef+1, refAt(t.step.Now)|rand.Uint64N(1<<refRandomBits))
	return formatRef(h.lastRef)
}

// load returns nil if there is no such call.
func (t *txn) load(ref string) *entry {
	if ref == "" {
		return nil
	}
	key := []byte(ref)
	if stored := t.get(kv.Calls, key); stored != nil {
		return t.parseEntry(key, stored)
	}
	return nil
}

func (t *txn) parseEntry(ref, stored []byte) *entry {
	e := new(entry)
	if !t.decoded(kv.Calls, ref, stored, e) {
		return nil
	}
	e.Ref, e.was, e.wasRevision, e.wasSize = string(ref), e.State, e.Revision, e.size
	return e
}

// save writes a call together with the step's events, and keeps its indexes true.
func (t *txn) save(e *entry) {
	for i := range t.step.Events {
		event := &t.step.Events[i]
		if event.Type == evidence.Refused && !event.Shadow && event.By == "" {
			if !t.store.floods.admit(event, e.refusals < maxCallRefusals, t.step.Now) {
				continue
			}
			e.refusals++
		}
		e.lastEvent, e.touched = t.append(event, e.lastEvent), true
	}
	t.step.Events = t.step.Events[:0]
	if !e.touched && e.State == e.was {
		return
	}
	if e.State.Ended() && !e.was.Ended() {
		t.retireArguments(e)
	}
	t.index(e)
	t.noteMove(e)
	t.buf.row = encode(t.buf.row[:0], e)
	t.put(kv.Calls, []byte(e.Ref), t.buf.row)
	if e.was.Unspent() {
		t.topics = append(t.topics, e.Ref)
	}
	e.was, e.wasRevision, e.wasSize, e.touched = e.State, e.Revision, e.size, false
}
