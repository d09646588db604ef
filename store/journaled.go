package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// journaled is the back end of one node: bbolt behind a journal. A commit of
// bbolt's own takes two flushes and a dozen pages. So a commit goes to the
// journal and to a layer in memory, and many are folded into bbolt at once,
// while later ones go on.
//
// Until begin is called and after close there is no journal, and the bbolt file
// is the whole store.
type journaled struct {
	bolt *boltBackend
	path string // of the journal

	// Each snapshot of bbolt is taken together with the layers that belong on it.
	layers  sync.RWMutex
	young   layer // committed since the last fold began
	folding layer // on its way into bbolt, or there already

	writer  sync.Mutex // guards the rest
	journal *journal
	kept    uint64      // the first block that bbolt may lack
	sealed  uint64      // the first block of young
	folded  chan error  // not nil while a fold is under way
	overdue *time.Timer // for the next fold
	delay   time.Duration
	failed  func()
	failure error // for good
	written batch // buffers
	encoded []byte
}

// withJournal reads into memory the journal that a crash left, and changes no
// file. With a [journalFault] it also returns what could be read.
func withJournal(bolt *boltBackend, path string) (*journaled, error) {
	j := &journaled{bolt: bolt, path: path, failed: func() {}}
	from, err := bolt.mark()
	if err == nil && from != nil {
		err = readJournal(path, *from, j.young.set)
	}
	return j, err
}

// begin starts a new journal of that many blocks. A fold begins when a quarter
// of them are used, or a commit has waited for that long. If a fold fails, failed
// is called, and each update from then on says why.
func (j *journaled) begin(blocks uint64, delay time.Duration, failed func()) error {
	j.writer.Lock()
	defer j.writer.Unlock()
	if err := j.flush(); err != nil {
		return err
	}
	journal, err := createJournal(j.path, blocks)
	if err != nil {
		return fmt.Errorf("making the journal, which takes %d KiB: %w", blocks*blockSize>>10, err)
	}
	j.journal, j.delay, j.failed = journal, delay, failed
	j.overdue = time.AfterFunc(delay, j.foldOverdue)
	return j.flush()
}

func (j *journaled) View(fn func(kv.Tx) error) error {
	return j.read(func(top overlay) error { return fn(&top) })
}

func (j *journaled) read(fn func(overlay) error) error {
	j.layers.RLock()
	unlock := sync.OnceFunc(j.layers.RUnlock)
	defer unlock()
	return j.bolt.View(func(tx kv.Tx) error {
		top := overlay{&overlay{tx, j.folding}, j.young}
		unlock()
		return fn(top)
	})
}

func (j *journaled) Update(fn func(kv.Tx) error) error {
	j.writer.Lock()
	defer j.writer.Unlock()
	if j.reap(false); j.failure != nil {
		return j.failure
	}
	// The snapshot ends before the commit, which may wait for a fold, which may wait for readers.
	d := &draftTx{written: j.written[:0]}
	err := j.read(func(top overlay) error {
		d.overlay = top
		return fn(d)
	})
	if j.written = d.written; err == nil && d.failure == nil && len(j.written) > 0 {
		j.failure = j.commit(d.rows)
		err = j.failure
	}
	clear(j.written)
	return cmp.Or(err, d.failure)
}

// commit makes j.written durable, and then shows the young layer that has it.
func (j *journaled) commit(young layer) error {
	blocks := blocksFor(j.written.size())
	if j.journal == nil || blocks > j.journal.blocks/4 || j.journal.next+blocks > j.kept+j.journal.blocks {
		return j.writeThrough()
	}
	if j.journal.next == j.sealed {
		j.overdue.Reset(j.delay)
	}
	j.encoded = encode(j.encoded[:0], &j.written)
	if err := j.journal.append(j.encoded); err != nil {
		return err
	}
	j.show(young, j.folding)
	if j.folded == nil && j.journal.next-j.sealed >= j.journal.blocks/4 {
		j.startFold()
	}
	return nil
}

// writeThrough commits in bbolt what the journal has no room for.
func (j *journaled) writeThrough() error {
	if err := j.flush(); err != nil {
		return err
	}
	if j.journal != nil {
		// With a block left out, the journal shows that an older bbolt file lacks a commit.
		j.journal.next++
		j.kept, j.sealed = j.journal.next, j.journal.next
	}
	return j.bolt.apply(slices.Values(j.written), j.mark())
}

func (j *journaled) show(young, folding layer) {
	j.layers.Lock()
	defer j.layers.Unlock()
	j.young, j.folding = young, folding
}

// mark is nil when there is no journal.
func (j *journaled) mark() *mark {
	if j.journal == nil {
		return nil
	}
	return new(j.journal.mark)
}

func (j *journaled) startFold() {
	rows, at, folded, failed := j.young, j.mark(), make(chan error, 1), j.failed
	j.show(layer{}, rows)
	if j.folded = folded; at != nil {
		j.sealed = at.next
	}
	go func() {
		err := j.bolt.apply(rows.writes, at)
		if folded <- err; err != nil {
			failed()
		}
	}()
}

// reap takes the result of the fold that is under way, if it has ended or wait is set.
func (j *journaled) reap(wait bool) {
	if j.folded == nil || !wait && len(j.folded) == 0 {
		return
	}
	err := <-j.folded
	if j.folded = nil; err != nil {
		j.failure = cmp.Or(j.failure, err)
		return
	}
	j.kept = j.sealed
	j.show(j.young, layer{})
}

// flush returns when bbolt has every commit, and the journal's mark.
func (j *journaled) flush() error {
	if j.reap(true); j.failure == nil {
		j.startFold()
		j.reap(true)
	}
	return j.failure
}

func (j *journaled) foldOverdue() {
	j.writer.Lock()
	defer j.writer.Unlock()
	switch j.reap(false); {
	case j.journal == nil || j.failure != nil || j.journal.next == j.sealed:
	case j.folded == nil:
		j.startFold()
	default:
		j.overdue.Reset(j.delay)
	}
}

// close leaves the journal where it is, unless all of it is in bbolt.
func (j *journaled) Close() (err error) {
	j.writer.Lock()
	defer j.writer.Unlock()
	if j.reap(true); j.journal != nil {
		j.overdue.Stop()
		err = j.journal.file.Close()
		j.journal = nil
		if failure := j.flush(); failure != nil {
			err = fmt.Errorf("%s has commits that %s lacks, so keep it for the next start: %w", j.path, boltFile, failure)
		} else {
			err = errors.Join(err, os.Remove(j.path))
		}
	}
	return errors.Join(err, j.bolt.Close())
}
