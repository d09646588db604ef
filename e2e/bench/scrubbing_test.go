package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

const toolKey = "sk_live_51Nv0FGQ9RKHgCVdKx7TbKd83hWp"

// listing returns that many bytes of JSON on one line. Its IDs are random, so
// that a search meets as many near misses as in a real reply.
func listing(size int) []byte {
	text, r := []byte(`{"done":true,"data":[`), rand.New(rand.NewPCG(1, 1))
	for len(text) < size-100 {
		text = fmt.Appendf(text, `{"id":"ch_%x","amount":%d,"livemode":true,"status":"succeeded"},`, r.Uint64(), r.IntN(1e5))
	}
	return append(text, strings.Repeat(" ", size-len(text)-4)+"{}]}"...)
}

// BenchmarkScrubbing compares two gates in one process that send the same key.
// One of them is told that it is no secret, and so searches no reply.
func BenchmarkScrubbing(b *testing.B) {
	t := new(tool)
	replies := map[string][]byte{"/small": listing(1 << 10), "/large": listing(1 << 20), "/chunked": listing(1 << 20), "/echo": []byte(toolKey)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		t.calls.Add(1)
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path != "/chunked" {
			w.Header().Set("Content-Length", strconv.Itoa(len(replies[r.URL.Path])))
		}
		_, _ = w.Write(replies[r.URL.Path])
	}))
	b.Cleanup(server.Close)
	gate := func(name, option string) string {
		return "countersign " + name + " {\n" + option + "\ntool search POST /* {\n read_only\n }\nreverse_proxy " + server.URL +
			" {\nheader_up Authorization \"Bearer {env.KEY}\"\ntransport http {\n keepalive_idle_conns_per_host 128\n }\n }\n}\n"
	}
	g := testkit.Start(b, testkit.Config{
		Global: "log {\noutput discard\n}", Env: []string{"KEY=" + toolKey},
		Site: gate("scrubbed", ""), Sites: `http://:{{port "plain"}} {` + "\n" + gate("plain", "not_secret Authorization") + "}",
	})
	for url, want := range map[string]string{g.URL: "[redacted]", site(g, "plain"): toolKey} {
		if got := g.Send(b, testkit.Request{Path: url + "/echo"}).Body; got != want {
			b.Fatalf("the echo is %q, want %q", got, want)
		}
	}

	// The cost is less than the machine's drift, so the rounds are many and short, and the order alternates.
	pairs := 5 * *rounds
	table(fmt.Sprintf("Scrubbing at %d connections, %d pairs, with the ratios' quartiles:", connections, pairs), "Reply", "Requests/s without", "With", "Of without", "Proxy's CPU for each, µs: without, with")
	for _, c := range []struct {
		name, path string
		count      int
	}{{"1 KiB", "/small", *requests / 4}, {"1 MiB", "/large", *requests / 25}, {"1 MiB, chunked", "/chunked", *requests / 25}} {
		var rates [2]series
		var cpu [2]time.Duration // summed, since Linux counts it in steps of 10 ms
		urls := [2]string{site(g, "plain") + c.path, g.URL + c.path}
		for pair := range pairs + 1 {
			for _, i := range []int{pair % 2, 1 - pair%2} {
				before := cpuTime(b, g.PID())
				rate, _ := t.receives(b, anonymous(urls[i], c.count, small))
				if pair > 0 {
					rates[i] = append(rates[i], rate)
					cpu[i] += cpuTime(b, g.PID()) - before
				}
			}
		}
		ratios := rates[1].over(rates[0])
		each := func(i int) int64 { return cpu[i].Microseconds() / int64(pairs*c.count) }
		row(c.name, fmt.Sprintf("%.0f", rates[0].median()), fmt.Sprintf("%.0f", rates[1].median()),
			fmt.Sprintf("%.2f (%.2f to %.2f)", ratios.median(), ratios.quantile(0.25), ratios.quantile(0.75)), fmt.Sprintf("%d, %d", each(0), each(1)))
	}
	verify(b, g)
}
