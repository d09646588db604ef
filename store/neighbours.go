package store

import (
	"bytes"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// The neighbours of a call are those of the same agent, gate and tool that needed a
// person too. Each has an empty row in the duplicates table, under a digest of those
// three names, its shelf and its ref. No such key is as long as a binding.

// A shelf keeps calls of one standing together, so that a flood of pending calls
// can't hide one that is approved. A spend moves no call to another shelf.
type shelf byte

const (
	noShelf       shelf = 0
	approvedShelf shelf = 'a'
	ranShelf      shelf = 'r'
	pendingShelf  shelf = 'p'
	stoppedShelf  shelf = 's'
)

const (
	neighboursEachWay = 12             // on each shelf, before a call and after it
	neighbourWindow   = 24 * time.Hour // how long before a call was opened a neighbour may have ended
)

func (e *entry) shelf() shelf {
	switch {
	case e.Requirement.Effect != evidence.Ask:
	case e.State == approval.Pending:
		return pendingShelf
	case e.State == approval.Rejected, e.State == approval.Revoked:
		return stoppedShelf
	case len(e.Votes) == 0, e.State == approval.Expired: // with no votes, shadow mode let it through
	case e.State.Ended():
		return ranShelf
	default:
		return approvedShelf
	}
	return noShelf
}

func shelfKey(s *approval.Subject, on shelf, ref string) []byte {
	names := idKey(s.Gate, string(idKey(s.Agent, s.Tool)))
	return slices.Concat(names, []byte{byte(on)}, []byte(ref))
}

func (t *txn) indexNeighbours(e *entry) {
	if on := e.shelf(); on != e.wasShelf {
		t.unshelve(e)
		if on != noShelf {
			t.put(kv.Duplicates, shelfKey(&e.Subject, on, e.Ref), nil)
		}
		e.wasShelf = on
	}
}

func (t *txn) unshelve(e *entry) {
	if e.wasShelf != noShelf {
		t.delete(kv.Duplicates, shelfKey(&e.Subject, e.wasShelf, e.Ref))
	}
}

// Neighbour is a call of the same agent, gate and tool as another.
type Neighbour struct {
	*approval.Call
	Arguments *Arguments // nil if they are not kept, or were not read
}

// Neighbours returns those that were opened nearest to c, of the calls that needed a
// person and are open, or that ran or were stopped lately. More says that there are
// others. It reads arguments of up to each bytes, and at most total bytes of them.
func (s *Store) Neighbours(c *approval.Call, each, total int64) (found []Neighbour, more bool, err error) {
	s.commitLazy()
	err = s.view(func(t *txn) error {
		var entries []*entry
		entries, more = t.neighbours(c)
		var wanted []int
		for i, e := range entries {
			found = append(found, Neighbour{Call: &e.Call})
			if e.arguments == whole && e.size <= min(each, total) {
				total, wanted = total-e.size, append(wanted, i)
				t.tx.Prefetch(kv.Records, Record{argumentsKind, e.Ref}.key())
			}
		}
		for _, i := range wanted {
			found[i].Arguments = t.arguments(found[i].Ref)
		}
		return nil
	})
	return found, more, err
}

func (t *txn) neighbours(c *approval.Call) (entries []*entry, more bool) {
	var runs [][]string
	for _, on := range []shelf{approvedShelf, ranShelf, pendingShelf, stoppedShelf} {
		runs = append(runs, t.shelved(c, on, kv.Backward), t.shelved(c, on, kv.Forward))
	}
	for _, ref := range slices.Concat(runs...) {
		t.tx.Prefetch(kv.Calls, []byte(ref))
	}
	seen := map[string]bool{}
	for _, refs := range runs {
		for i, ref := range refs {
			// An older release may have ended or pruned a call, and left its row.
			switch e := t.load(ref); {
			case e == nil, seen[ref], e.shelf() == noShelf, e.State.Ended() && c.OpenedAt.Sub(e.EndedAt) > neighbourWindow:
			case i == neighboursEachWay:
				more = true
			default:
				entries, seen[ref] = append(entries, e), true
			}
		}
	}
	return entries, more
}

// shelved returns the refs on one side of c, nearest first, and one more than is wanted.
func (t *txn) shelved(c *approval.Call, on shelf, dir kv.Direction) (refs []string) {
	prefix := shelfKey(&c.Subject, on, "")
	t.scan(kv.Duplicates, shelfKey(&c.Subject, on, c.Ref), dir, func(key, _ []byte) bool {
		ref, found := bytes.CutPrefix(key, prefix)
		if found && string(ref) != c.Ref {
			refs = append(refs, string(ref))
		}
		return found && len(refs) <= neighboursEachWay
	})
	return refs
}
