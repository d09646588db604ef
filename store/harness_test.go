package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
	"github.com/countersign-proxy/countersign/store/internal/kv"
	"github.com/countersign-proxy/countersign/store/internal/kv/bolt"
)

func TestMain(m *testing.M) {
	defer pgtest.CloseShared()
	m.Run()
}

// A site is where one store lives. Each node that it opens has the same keys and clock.
type site struct {
	tb     testing.TB
	opts   Options
	offset atomic.Int64 // of its clock
	log    testkit.Buffer
}

func newSite(tb testing.TB, dsn string) *site {
	s := &site{tb: tb}
	s.opts = Options{
		Dir: tb.TempDir(), Postgres: dsn, Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
		now: func() time.Time { return time.Now().Add(time.Duration(s.offset.Load())) },
	}
	return s
}

func postgresSite(tb testing.TB) *site { return newSite(tb, pgtest.Shared(tb).DSN(tb)) }

// onBoth runs a test on each back end.
func onBoth(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("bbolt", func(t *testing.T) { test(t, newSite(t, "")) })
	t.Run("postgres", func(t *testing.T) { test(t, postgresSite(t)) })
}

func (s *site) pass(d time.Duration) { s.offset.Add(int64(d)) }

// node is a store with the test's shorthand.
type node struct {
	*Store
	tb testing.TB
}

// open returns a node that has the gate "pay" under the policy "p1".
func (s *site) open(changes ...func(*Options)) node {
	s.tb.Helper()
	n := s.openBare(changes...)
	check(s.tb, n.Configure(gates("p1")))
	return n
}

func (s *site) openBare(changes ...func(*Options)) node {
	s.tb.Helper()
	opts := s.opts
	for _, change := range changes {
		change(&opts)
	}
	store, err := Open(opts)
	check(s.tb, err)
	s.tb.Cleanup(func() { _ = store.Close() })
	return node{store, s.tb}
}

// refuses asserts that the store does not open, and what the error says.
func (s *site) refuses(want error, words string) {
	s.tb.Helper()
	store, err := Open(s.opts)
	if err == nil {
		_ = store.Close()
		s.tb.Fatal("the store opened")
	}
	if want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		s.tb.Fatalf("got %q, want %v saying %q", err, want, words)
	}
}

func gates(policy string) map[string]Gate {
	return map[string]Gate{"pay": {Policy: policyDigest(policy), Mode: "enforce"}}
}

func policyDigest(name string) string { return approval.Sum([]byte(name)).String() }

var (
	dana   = approval.Person{Name: "dana", Source: "token"}
	oncall = approval.Person{Name: "oncall", Source: "token"}
)

func terms(effect evidence.Effect) approval.Terms {
	return approval.Terms{
		Requirement: approval.Requirement{Effect: effect, Approvals: 1, PendingTTL: 24 * time.Hour, ApprovalTTL: time.Hour},
		Policy:      policyDigest("p1"),
		Standing:    func(approval.Person) ([]string, bool) { return nil, true },
	}
}

func request(effect evidence.Effect, id, body string) *Request {
	b := approval.Binding{Agent: "bot", Gate: "pay", Method: "POST", Host: "tools.test", Path: "/refunds", SHA256: approval.Sum([]byte(body))}
	return &Request{
		Request:   approval.Request{Digests: b.Digests(), Terms: terms(effect)},
		Subject:   approval.Subject{Agent: b.Agent, CallID: id, Gate: b.Gate, Tool: "refund", Method: b.Method, Host: b.Host, Path: b.Path},
		Arguments: Arguments{Binding: b, Body: []byte(body)},
		Timeout:   10 * time.Minute,
	}
}

func asked(id, body string) *Request   { return request(evidence.Ask, id, body) }
func allowed(id, body string) *Request { return request(evidence.Allow, id, body) }

var responded = approval.Outcome{Result: evidence.Responded, Status: 201, SHA256: approval.Sum([]byte("done"))}

// spend asserts the answer, and that only Go lets the request out.
func (n node) spend(r *Request, want approval.Code) Answer {
	n.tb.Helper()
	a, err := n.Spend(r)
	check(n.tb, err)
	if a.Code != want || (a.Attempt != 0) != (want == approval.Go) {
		n.tb.Fatalf("got %s with attempt %d, want %s", a.Code, a.Attempt, want)
	}
	return a
}

// propose opens a pending call.
func (n node) propose(id, body string) string {
	n.tb.Helper()
	return n.spend(asked(id, body), approval.Wait).Call.Ref
}

// approved opens a call and approves it.
func (n node) approved(id, body string) string {
	n.tb.Helper()
	ref := n.propose(id, body)
	check(n.tb, n.approve(ref))
	return ref
}

// run spends a request and finishes it.
func (n node) run(r *Request) string {
	n.tb.Helper()
	a := n.spend(r, approval.Go)
	n.Finish(a.Call.Ref, a.Attempt, responded, Reply{})
	return a.Call.Ref
}

func (n node) approve(ref string) error {
	t := terms(evidence.Ask)
	_, err := n.Update(ref, nil, func(s *approval.Step, c *approval.Call) error {
		return c.Approve(s, dana, c.Current.Binding, "", &t)
	})
	return err
}

func (n node) reject(ref string) error {
	_, err := n.Update(ref, nil, func(s *approval.Step, c *approval.Call) error {
		return c.Reject(s, dana, c.Current.Binding, "no")
	})
	return err
}

func (n node) call(ref string) *approval.Call {
	n.tb.Helper()
	c, err := n.Call(ref)
	check(n.tb, err)
	return c
}

func (n node) wantState(ref string, want approval.State) {
	n.tb.Helper()
	if got := n.call(ref).State; got != want {
		n.tb.Fatalf("the call is %s, want %s", got, want)
	}
}

func (n node) wantTimeline(ref, want string) {
	n.tb.Helper()
	events, err := n.Timeline(ref)
	check(n.tb, err)
	var words []string
	for _, e := range events {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s:%s", e.Type, e.Outcome), ":"))
	}
	equal(n.tb, strings.Join(words, " "), want)
}

// events returns those of these types, or all, after checking that the log has
// no gap and that its lines hash to its root.
func (n node) events(types ...evidence.Type) (events []evidence.Event) {
	n.tb.Helper()
	n.commitLazy()
	check(n.tb, n.view(func(t *txn) (err error) {
		tree := t.pruned()
		t.eventRows(tree.Size(), t.head().tree.Size(), func(seq int64, r eventRow) bool {
			e := t.event(seq, r)
			if seq != tree.Size() || e.Seq != seq {
				err = fmt.Errorf("event %d is in row %d, after %d events", e.Seq, seq, tree.Size())
			}
			tree.Append(nil, r.line)
			if len(types) == 0 || slices.Contains(types, e.Type) {
				events = append(events, e)
			}
			return err == nil
		})
		if err == nil && tree.Root() != t.head().tree.Root() {
			err = errors.New("the events do not hash to the log's root")
		}
		return err
	}))
	return events
}

func (n node) rows(in kv.Table) (count int) {
	n.tb.Helper()
	check(n.tb, n.view(func(t *txn) error {
		t.scan(in, nil, kv.Forward, func(_, _ []byte) bool { count++; return true })
		return nil
	}))
	return count
}

var errCrashed = errors.New("crashed")

// abandon ends a node as a crash would: it says no goodbye and saves no checkpoint.
func (n node) abandon() {
	n.closing.Do(func() {
		close(n.stop)
		n.stopWriting()
		n.workers.Wait()
		if file, ok := n.db.(*bolt.Logged); ok {
			file.Fail(errCrashed) // so that the journal stays
		}
		if err := n.db.Close(); !errors.Is(err, errCrashed) {
			check(n.tb, err)
		}
	})
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func is(tb testing.TB, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("got the error %v, want %v", err, want)
	}
}

func equal[T comparable](tb testing.TB, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("got %v, want %v", got, want)
	}
}

const patience = time.Minute

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("gave up waiting until " + what)
		}
	}
}

// awaken waits as a held request does: it looks only when the watch wakes it.
func awaken(tb testing.TB, w *Watch, holds func() bool) {
	tb.Helper()
	for giveUp := time.After(patience); ; {
		select {
		case <-w.C:
			if holds() {
				return
			}
		case <-giveUp:
			tb.Fatal("the watch was not woken")
		}
	}
}

func copyFile(tb testing.TB, from, to string) {
	tb.Helper()
	data, err := os.ReadFile(from)
	check(tb, err)
	check(tb, os.WriteFile(to, data, 0o600))
}

func (s *site) logged(words string) bool { return strings.Contains(s.log.String(), words) }
