//go:build unix

package ops_test

import (
	"net/http"
	"sync"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

func TestACallRunsOnceThoughItsCommitWasCancelled(t *testing.T) {
	t.Parallel()
	tool, primary := testkit.NewTool(t, nil), pgtest.Start(t, "client_min_messages=error")
	dsn, standby := primary.DSN(t), primary.Standby(t)
	config := payments(tool, primary.WithStandby(dsn, standby), "")
	a := testkit.Start(t, config)
	b := join(t, a, config)
	r := balanced("/refund", "once")
	a.Approved(t, r)

	standby.Stop()
	stopCancelling := primary.CancelWaits(t)
	a.Send(t, r).Want(t, 503, "store_unavailable")
	a.Await(t, "a commit is in doubt")
	tool.Want(t, "")
	stopCancelling()
	primary.Crash()

	standby.Promote(t)
	testkit.Eventually(t, "the retry to run", func() bool { return b.Send(t, r).Status == "executed" })
	testkit.Eventually(t, "the first node to serve", func() bool { return a.Send(t, r).Status == "already_executed" })
	tool.Want(t, "", r.Body)
	a.Check(t)
}

// holding returns a tool that answers nothing until release is called.
func holding(t *testing.T) (tool *testkit.Tool, release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return testkit.NewTool(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-released })), release
}

func TestTheRetryOfACallThatDiedWithItsNodeNeedsAPerson(t *testing.T) {
	t.Parallel()
	tool, release := holding(t)
	config := payments(tool, pgtest.Shared(t).DSN(t), "")
	a := testkit.Start(t, config)
	b := join(t, a, config)
	r := balanced("/small", "")
	a.Go(t, r)
	testkit.Eventually(t, "the tool to get it", func() bool { return len(tool.Received("")) == 1 })
	first := b.AwaitCall(t, func(c api.Call) bool { return c.State == "running" })
	a.Kill()
	release()

	ref := b.Send(t, r).Want(t, 428, "pending").Ref
	tool.Want(t, "", r.Body)
	b.Run(t, "dana", "show", ref).Want(t, 0, first.Ref)
	b.Approve(t, "dana", ref)
	b.Send(t, r).Want(t, 200, "executed")
	tool.Want(t, "", r.Body, r.Body)
	b.Check(t)
}

func TestIdenticalCallsRunTogetherOnHealthyNodes(t *testing.T) {
	t.Parallel()
	tool, release := holding(t)
	config := payments(tool, pgtest.Shared(t).DSN(t), "")
	a := testkit.Start(t, config)
	nodes := []*testkit.Gate{a, join(t, a, config), join(t, a, config)}
	var replies []<-chan testkit.Reply
	for i := range 12 {
		replies = append(replies, nodes[i%3].Go(t, balanced("/small", "")))
	}
	testkit.Eventually(t, "the tool to hold them all", func() bool { return len(tool.Received("")) == len(replies) })
	release()
	for _, reply := range replies {
		(<-reply).Want(t, 200, "executed")
	}
	a.Check(t)
}
