package store

import (
	"bytes"
	"errors"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// If a node dies with a call in flight, the agent retries at once, and long before
// the node is evicted. With no call ID, that retry looks like an honest identical
// call. So if another node has an identical call in flight, a request waits until
// that node has committed again. If it does, it was alive after the request came,
// and the request is no retry of a call that died with it. If it does not within
// proofBeats, the request needs a person.
const proofBeats = 3

// errAwaitProof tells submitVisit to wait, and then submit the request again.
var errAwaitProof = errors.New("waiting for another node to show that it lives")

// A livenessCheck is one request's wait for that proof.
type livenessCheck struct {
	rows    map[string][]byte // of the nodes that were pinged, as they were then
	pongs   *Watch
	overdue bool
}

// A record's topic and a ref can't begin with a slash.
func pingTopic(node string) string { return "/ping/" + node }
func pongTopic(node string) string { return "/pong/" + node }

func (c *cluster) pong(t *txn) error {
	t.topics = append(t.topics, pongTopic(c.node))
	return nil
}

func (c *cluster) submitVisit(v *visit, serve change) error {
	err := c.submit(serve)
	if v.peers.pongs == nil {
		return err
	}
	defer v.peers.pongs.Stop()
	timeout := time.After(proofBeats * c.opts.beat)
	for errors.Is(err, errAwaitProof) {
		select {
		case <-v.peers.pongs.C:
		case <-timeout:
			v.peers.overdue = true
		case <-c.stop:
			return errClosed
		}
		err = c.submit(serve)
	}
	return err
}

func (c *cluster) mayHaveLost(t *txn, v *visit) (bool, error) {
	if v.Subject.CallID != "" || v.Terms.Effect != evidence.Allow {
		return false, nil
	}
	first := v.peers.rows == nil
	silent := map[string][]byte{}
	for _, r := range t.duplicates(v.Binding).running {
		if r.node == c.node {
			continue
		}
		heartbeat := t.get(kv.Nodes, []byte(r.node))
		if heartbeat == nil {
			return true, nil // it is gone, and the next sweep will end its calls
		}
		if first || bytes.Equal(heartbeat, v.peers.rows[r.node]) {
			silent[r.node] = bytes.Clone(heartbeat)
		}
	}
	switch {
	case len(silent) == 0, v.Shadow: // a shadow gate holds nothing up
		return false, nil
	case v.peers.overdue:
		return true, nil
	case first:
		var pongs []string
		for node := range silent {
			t.topics = append(t.topics, pingTopic(node))
			pongs = append(pongs, pongTopic(node))
		}
		v.peers.rows, v.peers.pongs = silent, c.Watch(pongs...)
	}
	return false, errAwaitProof
}
