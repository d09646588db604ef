package notify

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/store"
)

func TestRetriesBackOffAndKeepTheirIDAndSignatures(t *testing.T) {
	t.Parallel()
	elsewhere := newReceiver(t, nil)
	n, rc := newNode(t, store.Options{}), newReceiver(t, func(i int, w http.ResponseWriter, r *http.Request) {
		switch i {
		case 0:
			panic(http.ErrAbortHandler)
		case 1:
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		case 2, 3:
			http.Error(w, r.URL.Path, http.StatusInternalServerError)
		}
	})
	target := rc.target("t")
	target.Secrets = append(target.Secrets, strings.Repeat("b", 32))
	n.start(target)
	n.propose("a")
	n.propose("b")
	got := rc.want("pending a", "pending a", "pending a", "pending a", "pending a", "pending b")
	elsewhere.want()
	for i, a := range got {
		for _, secret := range target.Secrets {
			verifier, err := webhooks.NewWebhook(secret)
			check(t, err)
			check(t, verifier.Verify(a.body, a.header))
		}
		if same := a.header.Get("Webhook-Id") == got[0].header.Get("Webhook-Id"); same != (i < 5) {
			t.Errorf("attempt %d has the ID %s", i, a.header.Get("Webhook-Id"))
		}
		if i < 4 && got[i+1].at.Sub(a.at) < n.timing.firstRetry<<i {
			t.Errorf("retry %d came after %s", i, got[i+1].at.Sub(a.at))
		}
	}
}

func TestRetryAfterHoldsAcrossARestartButNotForANewURL(t *testing.T) {
	t.Parallel()
	n, rc := newNode(t, store.Options{}), newReceiver(t, func(i int, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", []string{"2", "3600"}[min(i, 1)])
		w.WriteHeader(http.StatusTooManyRequests)
	})
	n.start(rc.target("t"))
	n.propose("a")
	n.awaitLog("HTTP 429")
	n.Close()
	n.start(rc.target("t"))
	if got := rc.await(2); got[1].at.Sub(got[0].at) < 2*time.Second {
		t.Errorf("tried again after %s", got[1].at.Sub(got[0].at))
	}
	testkit.Eventually(t, "the long wait", func() bool { return n.hasLogged("retry_in=59m") || n.hasLogged("retry_in=1h") })
	mended := newReceiver(t, nil)
	n.start(mended.target("t"))
	mended.want("pending a")
}

func TestRetryAfterForms(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "30": 30 * time.Second, "99999999999999999999": maxQuiet,
		"Wed, 02 Jan 2030 03:05:05 GMT": time.Minute, "Wed, 02 Jan 2030 03:00:00 GMT": 0,
	} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("%q: got %s, want %s", header, got, want)
		}
	}
}

func TestANotificationThatIsRefusedMakesWay(t *testing.T) {
	t.Parallel()
	n, rc := newNode(t, store.Options{}), newReceiver(t, func(i int, w http.ResponseWriter, _ *http.Request) {
		if i < maxRefusals {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	n.start(rc.target("t"))
	n.propose("a")
	n.propose("b")
	rc.want("pending a", "pending a", "pending a", "pending a", "pending a", "pending b")
	n.awaitLog("keeps refusing")
}

func TestAGoneTargetIsLeftAloneAndItsNotificationsAreGivenUp(t *testing.T) {
	t.Parallel()
	n, rc := newNode(t, store.Options{}), newReceiver(t, always(http.StatusGone))
	target := rc.target("t")
	n.start(target)
	n.propose("a")
	n.awaitLog("HTTP 410")
	target.RetryFor = text.Duration(time.Second)
	n.start(target)
	n.awaitLog("retry_for has passed")
	rc.want("pending a")
}

func TestADeadTargetDelaysNoOther(t *testing.T) {
	t.Parallel()
	n, live, closed := newNode(t, store.Options{}), newReceiver(t, nil), testkit.NewTool(t, nil)
	closed.Down()
	silent := newReceiver(t, func(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	down := live.target("down")
	down.Webhook = closed.URL + private
	n.start(silent.target("silent"), down, live.target("live"))
	n.propose("a")
	silent.await(1)
	n.propose("b")
	live.want("pending a", "pending b")
	n.awaitLog("connection refused")
}

func TestATargetStartsAtTheEndAndGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	dir, rc := t.TempDir(), newReceiver(t, nil)
	n := newNode(t, store.Options{Dir: dir})
	n.propose("before")
	n.start(rc.target("t"))
	n.propose("a")
	rc.await(1)
	testkit.Eventually(t, "the cursor", n.caughtUp("t"))
	n.Close()
	n.propose("b")
	check(t, n.store.Close())
	newNode(t, store.Options{Dir: dir}).start(rc.target("t"))
	rc.want("pending a", "pending b")
}

func (n *node) caughtUp(name string) func() bool {
	return func() bool {
		c, err := openCursor(n.store, name)
		size, _ := n.store.LogSize()
		return err == nil && c.Next == size
	}
}

func TestANewerCursorIsRefused(t *testing.T) {
	t.Parallel()
	n := newNode(t, store.Options{})
	check(t, n.store.Put(cursorRecord("t"), []byte(`{"format":2}`), 0))
	if err := n.Prepare(Targets{{Name: "t"}}); err == nil || !strings.Contains(err.Error(), "newer version") {
		t.Errorf("got %v", err)
	}
}

func TestAPruneAheadOfTheCursorIsReportedAndPassed(t *testing.T) {
	t.Parallel()
	n, rc := newNode(t, store.Options{}), newReceiver(t, nil)
	check(t, n.Prepare(Targets{rc.target("t")}))
	n.reject(n.propose("gone"))
	var export bytes.Buffer
	check(t, n.store.Export(t.Context(), &export, store.Range{}))
	header, _, _ := strings.Cut(export.String(), "\n")
	checkpoint, err := evidence.ReadCheckpoint(&export)
	check(t, err)
	_, err = n.store.Prune(t.Context(), header, checkpoint, approval.Person{Name: "ops"})
	check(t, err)
	n.propose("kept")
	n.start(rc.target("t"))
	rc.want("pending kept")
	n.awaitLog("events=2")
}

// allow runs that many calls that a rule allows.
func (n *node) allow(calls int) {
	var agents sync.WaitGroup
	for agent := range 100 {
		agents.Go(func() {
			for i := range calls / 100 {
				ref := n.spend(request(fmt.Sprint(agent, "-", i), "{}", terms(0)))
				n.store.Finish(ref, 1, approval.Outcome{Result: evidence.Responded}, store.Reply{})
			}
		})
	}
	agents.Wait()
}

func TestSkippingCausesNoCommit(t *testing.T) {
	t.Parallel()
	n := newNode(t, store.Options{})
	n.timing.save = time.Hour
	check(t, n.Prepare(Targets{{Name: "t"}}))
	saves, saved := n.store.Watch(cursorRecord("t").Topic()), make(chan int, 1)
	defer saves.Stop()
	n.start(newReceiver(t, func(int, http.ResponseWriter, *http.Request) { saved <- len(saves.C) }).target("t"))
	n.allow(2000)
	n.propose("a")
	if <-saved != 0 {
		t.Error("the cursor was stored before anything was delivered")
	}
}

func TestAnIdleCursorIsStored(t *testing.T) {
	t.Parallel()
	n := newNode(t, store.Options{})
	n.timing.save = 200 * time.Millisecond
	n.start(newReceiver(t, nil).target("t"))
	n.spend(request("a", "a", terms(0)))
	testkit.Eventually(t, "the cursor", n.caughtUp("t"))
}

func TestOneNodeDeliversAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	dsn, dir := pgtest.Shared(t).DSN(t), t.TempDir()
	link := pgtest.Shared(t).Link(t, dsn)
	first, second := newReceiver(t, nil), newReceiver(t, nil)
	a, b := newNode(t, store.Options{Dir: dir, Postgres: link.DSN}), newNode(t, store.Options{Dir: dir, Postgres: dsn})
	a.start(first.target("t"))
	a.awaitLog("this node delivers")
	b.start(second.target("t"))
	b.propose("1")
	a.propose("2")
	first.want("pending 1", "pending 2")
	testkit.Eventually(t, "the cursor", b.caughtUp("t"))

	link.Cut()
	b.propose("3")
	second.want("pending 3")
	testkit.Eventually(t, "the cursor", b.caughtUp("t"))

	link.Mend()
	b.Close()
	b.propose("4")
	first.want("pending 1", "pending 2", "pending 4")
	second.want("pending 3")
}

// BenchmarkSkip is the cost to one target of a call that a rule allowed.
func BenchmarkSkip(b *testing.B) {
	const calls = 10_000
	n, target := newNode(b, store.Options{}), new(Target)
	n.allow(calls)
	for b.Loop() {
		for page := (store.Page{More: true}); page.More; {
			var err error
			page, err = n.store.Follow(page.Next, target.mayConcern)
			check(b, err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*calls), "ns/call")
}
