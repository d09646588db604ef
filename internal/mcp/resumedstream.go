package mcp

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/store"
)

// A server may end a call's stream early, and give the reply on a GET that
// resumes it from an event ID. The node that serves the GET stores the reply's
// outcome, and the node that sent the call picks it up.
//
// A reply counts only if its stream was resumed from one of the call's own events.
// Otherwise the answer to another request with the same id could pass as the call's.

// maxEventIDs is how many of a stream's latest event IDs a client can resume from and be matched.
const maxEventIDs = 256

// resumedReply is a stored reply from a resumed stream.
type resumedReply struct {
	Origin   string          `json:"origin"` // the ID of the event after which the first stream was left
	SHA256   approval.Digest `json:"sha256"`
	IsError  bool            `json:"is_error,omitempty"`
	Accepted bool            `json:"accepted,omitempty"`
}

func (r *request) resumedReply(id requestID) store.Record {
	return r.record("mcp-resumed-reply", r.session(), string(id))
}

// resumedEvent holds the origin of the stream on which an event came.
func (r *request) resumedEvent(id string) store.Record {
	return r.record("mcp-resumed-event", r.session(), id)
}

// observeResumed stores the replies on a resumed stream. It ignores the store's
// errors, which can only leave an outcome unknown.
func (r *request) observeResumed(res *http.Response) call.Observer {
	origin := r.Header.Get(headerResume)
	if earlier, err := r.Store.Get(r.resumedEvent(origin)); err == nil {
		origin = string(earlier)
	}
	// The records are needed only until each call that is running now has timed out.
	until := r.arrived.Add(time.Duration(r.Gate.Options.AnswerTimeout))
	put := func(record store.Record, value []byte) {
		if ttl := time.Until(until); ttl > 0 && len(origin) < maxEventField {
			_ = r.Store.Put(record, value, ttl)
		}
	}
	rr := newReplyReader(res, resultDepth, func(rep reply) {
		value, _ := json.Marshal(resumedReply{origin, rep.outcome.SHA256, rep.outcome.IsError, rep.outcome.Accepted}) // it can't fail
		put(r.resumedReply(rep.id), value)
	})
	rr.events.onID = func(id []byte) { put(r.resumedEvent(string(id)), []byte(origin)) }
	return rr
}

// resumption is an attempt's wait for its reply to come on another stream.
type resumption struct {
	stop chan struct{} // closed if the reply comes on the first stream after all

	mu     sync.Mutex
	events []string // the first stream's latest IDs
}

func (w *resumption) saw(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events[max(0, len(w.events)+1-maxEventIDs):], id)
}

func (w *resumption) last() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.events[len(w.events)-1]
}

func (w *resumption) began(origin string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.events, origin)
}

// awaitResumed starts while the first stream is still open, because a server
// whose client has resumed may leave that one open and silent.
func (r *request) awaitResumed(a *call.Attempt, id requestID, status int) *resumption {
	w := &resumption{stop: make(chan struct{})}
	s, record := r.Store, r.resumedReply(id) // not r, which holds the body
	watch := s.Watch(record.Topic())
	go func() {
		defer watch.Stop()
		deadline := time.NewTimer(time.Until(a.Deadline))
		defer deadline.Stop()
		for {
			select {
			case <-w.stop:
				return
			case <-deadline.C:
				a.Finish(approval.Outcome{Result: evidence.Unknown, Status: status}, nil)
				return
			case <-watch.C:
			}
			var rep resumedReply
			if value, err := s.Get(record); err == nil && json.Unmarshal(value, &rep) == nil && w.began(rep.Origin) {
				a.Finish(approval.Outcome{
					Result: evidence.Responded, Status: status, SHA256: rep.SHA256, IsError: rep.IsError, Accepted: rep.Accepted,
				}, nil)
				return
			}
		}
	}()
	return w
}
