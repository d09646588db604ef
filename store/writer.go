package store

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

var (
	errClosed    = fmt.Errorf("%w: it is closed or read-only", ErrUnavailable)
	errUnchanged = errors.New("nothing to commit")
)

// A change runs on the writer. Its own error is an answer to its caller and
// undoes nothing; a failure of the transaction fails every change in it. Only a
// lazy change is ever run again, in a shared store, if it was not committed.
type change struct {
	run  func(*txn) error
	done chan error // nil for a lazy change

	// For a shared store:
	purpose purpose
	ref     string   // the call that it will read, if that is known
	request *Request // or the request whose call it will look for
}

// A purpose marks a change that a node makes for its own sake.
type purpose uint8

const (
	probe purpose = iota + 1 // tried even during an outage, to find its end
	beat                     // a probe that also looks for dead nodes
	leave                    // the last: it takes the node off the roll
)

func (p purpose) is(c change) bool { return c.purpose == p }

func (c change) waits() bool { return c.done != nil }

func (c change) probes() bool { return c.purpose != 0 }

func nothing(*txn) error { return nil }

var doneChannels = sync.Pool{New: func() any { return make(chan error, 1) }}

// do runs a change and waits until it is durable.
func (s *Store) do(run func(*txn) error) error { return s.submit(change{run: run}) }

func (s *Store) submit(c change) error {
	if err := s.Err(); err != nil && !c.probes() {
		return err // rather than wait behind a probe
	}
	c.done = doneChannels.Get().(chan error)
	defer doneChannels.Put(c.done)
	switch writer, ok := s.queue.push(c); {
	case !ok:
		return errClosed
	case !writer:
	case s.cluster != nil || s.write(): // a lone caller is spared two hand-overs, which only bbolt is quick enough to show
		go s.writeAll()
	}
	return <-c.done
}

// later queues a change, of that call if it is not empty, to ride the next commit.
func (s *Store) later(ref string, run func(*txn) error) {
	if s.queue.lazy.Add(1) > maxQueue {
		s.queue.lazy.Add(-1)
		_ = s.do(run) // commit has logged any failure
	} else if writer, ok := s.queue.push(change{ref: ref, run: run}); !ok {
		s.queue.lazy.Add(-1)
	} else if writer {
		go s.writeAll()
	}
}

// settle commits lazy changes, so that a read sees all that has been answered.
// Reads go on if that fails: what was committed is still worth showing.
func (s *Store) settle() {
	s.flushRefusals()
	if s.queue.lazy.Load() > 0 {
		_ = s.do(nothing)
	}
}

// write commits what has queued, and reports whether there is reason to do so
// again. Only the goroutine that the queue made the writer may call it.
func (s *Store) write() (again bool) {
	if s.crowded {
		runtime.Gosched() // lets requests that are about to queue share this commit
	}
	changes := s.queue.take()
	first := slices.IndexFunc(changes, change.waits)
	s.crowded = slices.ContainsFunc(changes[first+1:], change.waits)
	for batch := range slices.Chunk(changes, maxBatch) {
		answers := s.answers[:len(batch)]
		s.answer(batch, answers, s.commit(batch, answers))
	}
	return s.queue.release(changes)
}

func (s *Store) writeAll() {
	for s.write() {
	}
}

func (s *Store) writeOverdue() {
	if s.queue.hurry() {
		s.writeAll()
	}
}

// stopWriting commits what has queued, and refuses all that comes later.
func (s *Store) stopWriting() {
	s.queue.shut()
	s.writeOverdue()
	s.queue.writing.Wait()
}

func (s *Store) answer(batch []change, answers []error, failure error) {
	for i, c := range batch {
		switch {
		case c.done == nil:
			s.queue.lazy.Add(-1)
		case failure != nil:
			c.done <- failure
		default:
			c.done <- answers[i]
		}
	}
}

func (s *Store) commit(batch []change, answers []error) error {
	if err := s.Err(); err != nil && !slices.ContainsFunc(batch, change.probes) {
		return s.fail(nil, batch, err)
	}
	var t *txn
	var news bool
	began := time.Now()
	err := s.db.Update(func(tx kv.Tx) error {
		t = s.begin(tx)
		t.buf, t.step.Events = s.buffers, s.buffers.events
		defer func() { s.buffers, s.buffers.events = t.buf, t.step.Events[:0] }()
		if s.cluster == nil {
			t.step.Now = s.now()
		} else if s.cluster.begin(t, batch); t.err() != nil {
			return t.err()
		}
		for i, c := range batch {
			t.step.Events = t.step.Events[:0]
			answers[i] = c.run(t)
		}
		t.saveHead()
		if news = t.dirty; s.cluster != nil {
			s.cluster.sign(t, batch)
		}
		if err := t.err(); err != nil {
			return err
		}
		if !t.dirty {
			return errUnchanged
		}
		if t.committing = true; news {
			tx.Announce(t.topics)
		}
		return nil
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return s.fail(t, batch, fmt.Errorf("%w: %w", ErrUnavailable, err))
	}
	if s.publish(t, news); news && s.opts.OnCommit != nil {
		s.opts.OnCommit(Commit{time.Since(began), t.moves})
	}
	return nil
}

func (s *Store) fail(t *txn, batch []change, failure error) error {
	if s.cluster != nil {
		s.cluster.failed(t, batch, failure)
	}
	if was := s.failure.Swap(&failure); was == nil || errors.Is(failure, ErrBehind) && !errors.Is(*was, ErrBehind) {
		s.opts.Logger.Error("the store can't write, so no call goes out", "error", failure)
		s.watchers.wakeAll()
	}
	return failure
}

// publish tells the rest of the process what a commit did, and what it learned of other nodes.
func (s *Store) publish(t *txn, news bool) {
	if t.log != nil {
		s.tip.Store(&t.log.tree)
	}
	if s.cluster != nil {
		s.cluster.backlog = nil
	}
	controlled := t.ctl != nil && s.control.Swap(t.ctl) != t.ctl
	recovered := s.failure.Swap(nil) != nil
	if recovered {
		s.opts.Logger.Info("the store can write again")
	}
	if news {
		s.expect(t.due)
	}
	if controlled || recovered {
		s.watchers.wakeAll()
	} else if news {
		s.watchers.wake(t.topics)
	}
}
