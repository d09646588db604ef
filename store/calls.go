package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// Call returns the call with that ref as it stands now, or [ErrNotFound].
func (s *Store) Call(ref string) (*approval.Call, error) {
	s.commitLazy()
	e, err := read(s, func(t *txn) *entry { return t.load(ref) })
	if err != nil {
		return nil, err
	}
	if e == nil {
		return nil, ErrNotFound
	}
	if e.State.Ended() || s.now().Before(e.Due()) || s.opts.ReadOnly {
		return &e.Call, nil
	}
	return s.Update(ref, nil, func(step *approval.Step, c *approval.Call) error {
		c.Tick(step)
		return nil
	})
}

// Pending returns how many calls are pending, by agent.
func (s *Store) Pending() (map[string]int, error) {
	counts := map[string]int{}
	err := s.view(func(t *txn) error {
		t.scan(kv.Pending, nil, kv.Forward, func(agent, stored []byte) bool {
			var b pendingLoad
			ok := t.decode(kv.Pending, agent, stored, &b)
			counts[string(agent)] = b.calls
			return ok
		})
		return nil
	})
	return counts, err
}

// Filter chooses calls. Each empty field matches all.
type Filter struct {
	State             approval.State
	Agent, Gate, Tool string
	Approver          string    // voted for its latest revision, or ended it
	Since, Until      time.Time // when it was opened: Since or later, before Until

	Cursor string // from the page before
	Limit  int    // 50 if zero
}

func (f *Filter) matches(c *approval.Call) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return is(string(f.State), string(c.State)) && is(f.Agent, c.Agent) && is(f.Gate, c.Gate) && is(f.Tool, c.Tool) &&
		(is(f.Approver, c.Stop.Name) || slices.ContainsFunc(c.Votes, func(v approval.Vote) bool { return v.Name == f.Approver }))
}

// Calls returns a page of calls, newest first, and the cursor of the next page if there is one.
func (s *Store) Calls(ctx context.Context, f Filter) (calls []*approval.Call, next string, err error) {
	s.commitLazy()
	limit := cmp.Or(f.Limit, 50)
	low, high := formatRef(refAt(f.Since)), "~"
	if !f.Until.IsZero() {
		high = formatRef(refAt(f.Until))
	}
	from := min(cmp.Or(f.Cursor, high), high)
	in := kv.Calls
	if f.State != "" && !f.State.Ended() {
		in = kv.Open
	}
	for from != "" && next == "" && err == nil {
		start, read := []byte(from), 0
		from = ""
		err = s.view(func(t *txn) error {
			t.scan(in, start, kv.Backward, func(key, stored []byte) bool {
				ref := string(key)
				if ref < low {
					return false
				}
				read++
				if read > sweepPage {
					from = ref
					return false
				}
				if e := t.listed(in, key, stored, f.State); e != nil && f.matches(&e.Call) {
					if len(calls) == limit {
						next = ref
						return false
					}
					calls = append(calls, &e.Call)
				}
				return true
			})
			return ctx.Err()
		})
	}
	return calls, next, err
}

// listed returns the call of a row of the calls, or of the open calls if it is in that state.
func (t *txn) listed(in kv.Table, ref, stored []byte, state approval.State) *entry {
	if in == kv.Calls {
		return t.parseEntry(ref, stored)
	}
	if open := new(openCall); t.decode(in, ref, stored, open) && open.state == state {
		return t.load(string(ref))
	}
	return nil
}
