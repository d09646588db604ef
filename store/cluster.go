package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// A cluster is what a store needs besides when other nodes write too, and when
// a commit may fail and the next succeed. Only the writer touches its fields,
// apart from the channel.
type cluster struct {
	changed chan struct{} // another node may have changed the control
	roll

	backlog []change // lazy changes that are still to be committed
	doubt   *doubt
}

// A doubt is a transaction that failed, and may have been committed all the same.
type doubt struct {
	log    evidence.Tree // as it would have left the log
	lazy   []change
	starts []start
}

// A start is an attempt that a transaction began.
type start struct {
	ref     string
	attempt int
}

// heard follows another node's commit.
func (s *Store) heard(topics []string) {
	if !slices.Contains(topics, everything) {
		s.watchers.wake(topics)
		return
	}
	select {
	case s.cluster.changed <- struct{}{}:
	default:
	}
}

// follow commits at least once a beat. That shows the others that this node
// lives, brings it their freezes and policies, and finds the end of an outage.
func (s *Store) follow() {
	beats := time.NewTicker(s.opts.beat)
	defer beats.Stop()
	for {
		var retry <-chan time.Time
		if s.Err() != nil {
			retry = time.After(reconnectEvery)
		}
		// Commit reports each failure.
		select {
		case <-s.stop:
			return
		case <-beats.C:
			_ = s.attend(beat)
		case <-retry:
			_ = s.attend(probe)
		case <-s.cluster.changed:
			_ = s.attend(probe)
			s.watchers.wakeAll()
		}
		s.reportLag()
	}
}

func (s *Store) attend(why purpose) error {
	return s.submit(change{purpose: why, run: nothing})
}

// begin takes the lock, makes sure that the back end has forgotten nothing, and
// catches up on what failed commits left undone.
func (c *cluster) begin(t *txn, batch []change) {
	s, tip := t.store, t.store.tip.Load()
	for _, key := range [][]byte{formatKey, originKey, headKey, controlKey, prunedKey, signerKey} {
		t.tx.Prefetch(kv.Meta, key)
	}
	t.tx.Prefetch(kv.Events, seqKey(tip.Size()-1))
	for _, change := range batch {
		change.want(t)
	}
	origin := string(t.get(kv.Meta, originKey))
	t.step.Now = s.now() // now that the lock is held
	for _, change := range batch {
		change.wantMore(t)
	}
	t.control()
	grown := t.extends(tip)

	switch err := t.checkFormat(); {
	case t.err() != nil:
	case err != nil:
		t.failure = err
	case origin != s.origin:
		t.failure = fmt.Errorf("%w: the database now holds the log %s, not %s; if it was restored, restart this node", ErrBehind, origin, s.origin)
	case !grown:
		t.failure = fmt.Errorf("%w: the database has lost commits that this node saw; stop every node and run `countersign restore --in-place`", ErrBehind)
	default:
		c.resolve(t)
	}
}

// extends reports whether the log is that tree or has grown from it. The last
// event settles it, since each carries its position and its time.
func (t *txn) extends(tree *evidence.Tree) bool {
	if tree.Size() > t.head().tree.Size() {
		return false
	}
	if tree.Size() <= t.pruned().Size() {
		return true
	}
	frontier := tree.Frontier()
	last := frontier[len(frontier)-1]
	r, ok := t.row(tree.Size() - 1)
	return ok && slices.Equal(r.hashes[len(r.hashes)-len(last):], last[:])
}

// resolve settles a doubt, which the lock makes possible: that transaction is over.
func (c *cluster) resolve(t *txn) {
	if c.doubt != nil {
		committed := t.extends(&c.doubt.log)
		if t.err() != nil {
			return
		}
		if !committed {
			c.backlog = append(c.doubt.lazy, c.backlog...)
		} else {
			for _, s := range c.doubt.starts {
				c.backlog = append(c.backlog, change{ref: s.ref, run: s.neverSent})
			}
		}
		c.doubt = nil
	}
	for _, change := range c.backlog {
		change.want(t)
	}
	for _, change := range c.backlog {
		t.step.Events = t.step.Events[:0]
		_ = change.run(t) // nobody waits for a lazy change's answer
	}
	t.caughtUp = true
}

// neverSent gives back an approval whose spend was committed after its request
// had been told that the store is unavailable.
func (s start) neverSent(t *txn) error {
	ours := func(a approval.Attempt) bool { return a.Number == s.attempt && a.Node == t.store.node }
	if e := t.load(s.ref); e != nil && slices.ContainsFunc(e.InFlight, ours) {
		e.Finish(&t.step, s.attempt, approval.Outcome{Result: evidence.NotSent})
		t.save(e)
	}
	return nil
}

// failed keeps the lazy changes of a batch for the next commit. The transaction
// is nil if none was tried.
func (c *cluster) failed(t *txn, batch []change, err error) {
	clear(c.silent)
	ran := t != nil && t.caughtUp
	for _, change := range batch {
		if change.done == nil && len(c.backlog) < maxQueue {
			c.backlog = append(c.backlog, change)
		}
	}
	switch {
	case ran && errors.Is(err, ErrDamaged):
		c.backlog = nil // one of them may be what meets the damage, and would for ever
	case ran && t.log.changed && t.committing:
		c.doubt, c.backlog = &doubt{t.log.tree, c.backlog, t.starts}, nil
	}
}

// want names the rows that a change will read, so that one trip fetches those
// of a whole batch.
func (c *change) want(t *txn) {
	ref := c.ref
	if r := c.request; r != nil {
		ref = r.Ref
		t.tx.Prefetch(kv.Duplicates, r.Binding[:])
		t.tx.Prefetch(kv.Pending, []byte(r.Subject.Agent))
		if r.Subject.CallID != "" {
			t.tx.Prefetch(kv.IDs, idKey(r.Subject.Agent, r.Subject.CallID))
		}
	}
	if ref != "" {
		t.tx.Prefetch(kv.Calls, []byte(ref))
	}
}

// wantMore names the rows that those of want lead to.
func (c *change) wantMore(t *txn) {
	var refs [2]string
	switch r := c.request; {
	case r == nil:
	case r.Subject.CallID != "":
		refs[0] = string(t.get(kv.IDs, idKey(r.Subject.Agent, r.Subject.CallID)))
	default:
		w := t.twins(r.Binding)
		refs = [2]string{w.joinable, w.unknown}
	}
	for _, ref := range refs {
		if ref != "" {
			t.tx.Prefetch(kv.Calls, []byte(ref))
		}
	}
}
