package gate_test

import (
	"net/http"
	"os"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// stream begins a reply, and ends it only when told to.
func stream(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}
}

func (g rig) awaitReceived(t *testing.T, n int) {
	t.Helper()
	testkit.Eventually(t, "the tool to be called", func() bool { return len(g.tool.Received("")) == n })
}

func TestNoRequestHoldsUpAStopForEver(t *testing.T) {
	s := setup{gate: readOnlyOrders, tool: stream(nil)}
	g := start(t, s)
	ref := g.Approved(t, named("stuck"))
	g.Go(t, named("stuck"))
	g.awaitReceived(t, 1)
	g.Reload(t, s.config(g.tool)) // that one now belongs to a server that is already shutting down
	g.Go(t, testkit.Request{Method: "GET", Path: "/orders/stream"})
	g.awaitReceived(t, 2)
	g.begin(t, "bot", "/slow", "Content-Length: 10\r\n\r\n")

	g.Restart(t)
	g.AwaitState(t, ref, "unknown")
	g.Send(t, named("stuck")).Want(t, 409, "outcome_unknown")
	g.awaitMetric(t, `countersign_calls_total{gate="payments",outcome="unknown"}`, 1)
	wantEqual(t, "what the tool received", len(g.tool.Received("")), 2)
}

func TestTheGracePeriodCutsNoCallShortAtAReload(t *testing.T) {
	release := make(chan struct{})
	s := setup{global: "grace_period 100ms", gate: allowPay, tool: stream(release)}
	g := start(t, s)
	reply := g.Go(t, testkit.Request{Path: "/pay/1"})
	g.awaitReceived(t, 1)
	g.Reload(t, s.config(g.tool))
	g.Await(t, "server graceful shutdown .* timeout")
	close(release)
	g.AwaitState(t, (<-reply).Want(t, 200, "executed").Ref, "responded")
}

func TestADrainingNodeIsNotReady(t *testing.T) {
	g := start(t, setup{global: "shutdown_delay 1m"})
	_, reply := g.hold(t, named("held"))
	g.Signal(os.Interrupt)
	(<-reply).Want(t, 428, "pending")
	g.wantReadiness(t, 503, "draining")
	g.awaitMetric(t, "countersign_ready", 0)
}
