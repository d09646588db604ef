package store

import (
	"time"

	"github.com/countersign-proxy/countersign/approval"
)

// Commit describes a durable commit by this node, for [Options.OnCommit].
type Commit struct {
	Took  time.Duration
	Moves []Move
}

// Move says that a call was decided, or ended, or both.
type Move struct {
	Ref, Gate string
	To        approval.State
	Decided   bool          // it was pending until people approved or rejected it
	Age       time.Duration // since it was opened
}

func (t *txn) noteMove(e *entry) {
	decided := e.was == approval.Pending && (e.State == approval.Rejected || e.State == approval.Approved && len(e.Votes) > 0)
	if t.store.opts.OnCommit != nil && (decided || e.State.Ended() && !e.was.Ended()) {
		t.moves = append(t.moves, Move{e.Ref, e.Gate, e.State, decided, t.step.Now.Sub(e.OpenedAt)})
	}
}
