package store

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// buggyTransition changes the call, and then panics.
func buggyTransition(s *approval.Step, c *approval.Call) error {
	terms := terms(evidence.Ask)
	err := c.Approve(s, dana, c.Current.Binding, "", &terms)
	_ = c.InFlight[3]
	return err
}

// wantBug asserts that err reports a bug and not damage, and that the log has a stack with that function.
func (s *site) wantBug(err error, function string) {
	s.tb.Helper()
	is(s.tb, err, ErrUnavailable)
	if errors.Is(err, ErrDamaged) || strings.Contains(err.Error(), "restore") || !strings.Contains(err.Error(), "bug") {
		s.tb.Fatalf("a bug was reported as %q", err)
	}
	if !s.logged(function) {
		s.tb.Fatalf("the log has no stack with %s:\n%s", function, s.log.String())
	}
}

func TestAPanicInATransitionFailsOnlyThatTransition(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ref := n.propose("a", "1")
		neighbour := n.run(allowed("b", "1")) // its outcome shares the next commit
		site.wantBug(second(n.Update(ref, nil, buggyTransition)), "buggyTransition")

		check(t, n.Err())
		n.wantTimeline(ref, "proposed")
		n.wantTimeline(neighbour, "proposed started finished:responded")
		n.spend(asked("a", "1"), approval.Wait)
		check(t, n.approve(ref))
		n.run(asked("a", "1"))
	})
}

func buggyChange(t *txn) error {
	t.freeze(Scope{}, oncall, "half done")
	panic("after a write")
}

func TestAPanicAfterAWriteCommitsNothing(t *testing.T) {
	for name, submit := range map[string]func(node) error{
		"awaited": func(n node) error { return n.do(buggyChange) },
		"lazy": func(n node) error {
			n.later("", buggyChange)
			_ = n.do(nothing) // it may come in the same commit or a later one
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, site *site) {
				n := site.open()
				n.approved("a", "1")
				if err := submit(n); name == "awaited" {
					site.wantBug(err, "buggyChange")
				}
				equal(t, site.logged("buggyChange"), true)
				if site.opts.Postgres == "" { // as after any failed commit
					site.wantBug(second(n.Spend(asked("a", "1"))), "buggyChange")
					check(t, n.Close())
					n = site.open()
				}
				eventually(t, "the store can write", func() bool { return n.Err() == nil })
				n.run(asked("a", "1"))
				equal(t, len(n.events(evidence.Frozen)), 0)
			})
		})
	}
}

func buggyRead(*txn) error { panic("in a read") }

func TestAPanicInAReadIsABug(t *testing.T) {
	onBoth(t, func(_ *testing.T, site *site) {
		n := site.open()
		site.wantBug(n.view(buggyRead), "buggyRead")
		n.run(allowed("a", "1"))
	})
}

// bbolt panics on a page that is not what it expects, and reading past the end
// of a mapped file is a memory fault.
func TestAFileThatIsDamagedWhileOpenIsNoBug(t *testing.T) {
	page := int64(os.Getpagesize())
	for name, damage := range map[string]func(f *os.File, size int64) error{
		"zeroed":    func(f *os.File, size int64) error { return second(f.WriteAt(make([]byte, size-2*page), 2*page)) },
		"truncated": func(f *os.File, _ int64) error { return f.Truncate(2 * page) },
	} {
		t.Run(name, func(t *testing.T) {
			site := newSite(t, "")
			n := site.open()
			ref := n.approved("a", "1")
			check(t, n.Close())
			n = site.open()
			f, err := os.OpenFile(site.path(boltFile), os.O_WRONLY, 0)
			check(t, err)
			check(t, errors.Join(damage(f, int64(len(site.read(boltFile)))), f.Close()))

			is(t, second(n.Call(ref)), ErrDamaged)
			a, err := n.Spend(asked("a", "1"))
			is(t, err, ErrDamaged)
			equal(t, a.Attempt, 0)
			equal(t, site.logged("bug"), false)
		})
	}
}

// A value points into the mapped file, so the fault can come in the store's own code.
func TestAFaultWhileReadingAValueIsDamage(t *testing.T) {
	site := newSite(t, "")
	n := site.open()
	r := Record{"test", "large"}
	check(t, n.Put(r, make([]byte, 64<<10), 0))
	check(t, n.Close())
	n = site.openBare(func(o *Options) { o.ReadOnly = true })
	is(t, n.view(func(tx *txn) error {
		value := tx.get(kv.Records, r.key())
		check(t, os.Truncate(site.path(boltFile), 0))
		return errors.New(string(value))
	}), ErrDamaged)
}
