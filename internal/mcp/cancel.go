package mcp

import (
	"errors"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/store"
)

// wholeSession stands for every request of a session that the client has ended.
const wholeSession requestID = "*"

// maxEarly is how far a cancellation may arrive ahead of its request, which
// travels on another connection.
const maxEarly = 5 * time.Second

// cancellation names the record that holds when a request was last cancelled.
// Without a session, several held requests can share it. Then all are answered
// as pending, since the gate can't tell which was meant, and a retry is cheap.
func (r *request) cancellation(id requestID) store.Record {
	return r.record("mcp-cancelled", r.session(), string(id))
}

// cancel returns once no held request with that id can be sent, on any node.
func (r *request) cancel(id requestID) *api.Problem {
	ttl := time.Duration(r.Gate.Options.MaxHold) + time.Minute
	if r.Store.Put(r.cancellation(id), r.arrived.AppendFormat(nil, time.RFC3339Nano), ttl) != nil {
		return call.Problem(call.StoreUnavailable, "")
	}
	return nil
}

// Cancellation watches for the client to cancel this request. If a cancellation
// is stored from now on, it counts, whatever another node's clock says. If one is
// stored already, it counts only if it is recent enough to be for this request.
func (r *callRequest) Cancellation() (topics []string, cancelled func() bool) {
	records, since := []store.Record{r.cancellation(idOf(r.id))}, r.arrived
	if r.session() != "" {
		// Outside a session ids start again with each connection, so an
		// earlier cancellation was for an earlier request.
		records, since = append(records, r.cancellation(wholeSession)), since.Add(-maxEarly)
	}
	stale := make([]string, len(records))
	for i, record := range records {
		topics = append(topics, record.Topic())
		value, _ := r.Store.Get(record)
		if at, err := time.Parse(time.RFC3339Nano, string(value)); err == nil && at.Before(since) {
			stale[i] = string(value)
		}
	}
	return topics, func() bool {
		for i, record := range records {
			// A store that can't be read may hold a cancellation.
			if value, err := r.Store.Get(record); !errors.Is(err, store.ErrNotFound) && (err != nil || string(value) != stale[i]) {
				return true
			}
		}
		return false
	}
}
