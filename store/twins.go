package store

import "github.com/countersign-proxy/countersign/approval"

// Near twins are found through the duplicates table, by their likeness in place
// of their binding. The two kinds of digest never collide.

// findTwin returns the call whose near twin a request with that likeness is, or nil.
func (t *txn) findTwin(likeness approval.Digest) *entry {
	if likeness == (approval.Digest{}) {
		return nil
	}
	if e := t.load(t.duplicates(likeness).joinable); t.joinable(e) && e.IsLike(likeness) {
		return e
	}
	return nil
}

// indexTwins enters the likeness of a new call, or of an edit.
func (t *txn) indexTwins(e *entry) {
	if e.Revision != e.wasRevision && e.Likeness != (approval.Digest{}) {
		t.putDuplicates(e.Likeness, &duplicates{last: e.Ref, joinable: e.Ref})
	}
}
