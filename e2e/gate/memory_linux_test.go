package gate_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func (g rig) peakMegabytes(t *testing.T) int {
	t.Helper()
	return g.megabytes(t, "VmHWM")
}

func (g rig) megabytes(t *testing.T, field string) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.PID()))
	_, value, _ := strings.Cut(string(status), field+":")
	var kibibytes int
	if _, scanErr := fmt.Sscan(value, &kibibytes); scanErr != nil {
		t.Fatal(err, scanErr)
	}
	return kibibytes * 1024 / 1e6
}

func TestMemoryOfHeldRequests(t *testing.T) {
	const requests, step = 10_000, 500
	// Without a limit, Go lets garbage grow as large as what is live.
	g := start(t, setup{gate: fmt.Sprint("hold 5m\nmax_pending ", requests), env: []string{"GOMEMLIMIT=410MiB"}})
	for i := 1; i <= requests; i++ {
		g.begin(t, "bot", "/refunds", fmt.Sprintf("Countersign-Call-Id: %d\r\nContent-Type: application/json\r\nContent-Length: 1024\r\n\r\n%s", i, text(1024)))
		if i%step == 0 {
			g.awaitMetric(t, "countersign_held_requests", i)
		}
	}
	// The mapped program and store do not grow with what is held, and the kernel can take them back.
	peak, mapped := g.peakMegabytes(t), g.megabytes(t, "RssFile")
	t.Logf("%d held requests of 1 KiB: at most %d MB resident, of which %d MB are mapped files", requests, peak, mapped)
	if peak-mapped > 450 {
		t.Error("the rest is over 450 MB")
	}
}

func TestMemoryUnderAFloodOfLargeBodies(t *testing.T) {
	const senders, size = 200, 10 << 20
	g := start(t, setup{gate: allowPay})
	body, answers := []byte(text(size)), make(chan bool)
	for range senders {
		conn := g.begin(t, "bot", "/pay/1", fmt.Sprintf("Content-Length: %d\r\n\r\n", size))
		go func() {
			_, err := conn.Write(body[:size-1]) // all but the last byte, so that it stays in flight
			answers <- err == nil
		}()
	}
	for range senders {
		<-answers
	}
	const fit = 128 << 20 / (size + 8<<10)
	g.awaitMetric(t, `countersign_requests_total{gate="payments",status="overloaded"}`, senders-fit)
	other := withBody(named("pay/2"), string(body))
	other.Agent, other.Path = "bot2", "/pay/2"
	g.Send(t, other).Want(t, 200, "executed")
	g.tool.Want(t, "/pay/1")

	peak := g.peakMegabytes(t)
	t.Logf("%d unfinished bodies of 10 MiB: at most %d MB resident", senders, peak)
	if peak > 500 {
		t.Error("that is over 500 MB")
	}
}

func TestMemoryOfAnUpload(t *testing.T) {
	const size = 512 << 20
	g := behind(t, setup{gate: "tool search POST /search {\nread_only\n}"}, hashBody)
	for i, length := range []int64{size, -1} {
		reply := g.upload(t, testkit.NewClient(t), testkit.Request{Path: "/search"}, noise(size), length).Want(t, 200, "forwarded")
		wantEqual(t, "the digest in the evidence", g.forwarded(t, i+1).SHA256, reply.Body)
	}
	peak := g.peakMegabytes(t)
	t.Logf("read-only bodies of 512 MiB, one with a length and one in chunks: at most %d MB resident", peak)
	if peak > 200 {
		t.Error("that is over 200 MB")
	}
}
