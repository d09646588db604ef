package store

import (
	"bytes"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// Each approved call that runs on approval has an empty record of this kind. It
// commits with the last vote, so no crash comes between the two.
const runnableKind = ".runnable"

// RunnableTopic is what to [Store.Watch] for a new call in [Store.Runnable].
const RunnableTopic = runnableKind + "/"

func (e *entry) runnable() bool { return e.State == approval.Approved && e.RunsOnApproval() }

func (t *txn) indexRunnable(e *entry) {
	switch r := (Record{runnableKind, e.Ref}); {
	case e.runnable() == e.wasRunnable:
	case e.runnable():
		t.putRecord(r, nil, forever)
		t.topics = append(t.topics, RunnableTopic)
	default:
		t.delete(kv.Records, r.key())
	}
}

// Runnable returns the refs of the approved calls that the gate is to run by itself, oldest first.
func (s *Store) Runnable() ([]string, error) {
	return read(s, func(t *txn) (refs []string) {
		t.scan(kv.Records, []byte(RunnableTopic), kv.Forward, func(key, _ []byte) bool {
			ref, found := bytes.CutPrefix(key, []byte(RunnableTopic))
			if found {
				refs = append(refs, string(ref))
			}
			return found
		})
		return refs
	})
}
