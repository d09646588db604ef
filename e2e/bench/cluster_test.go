package bench

import (
	"fmt"
	"os"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

func BenchmarkCluster(b *testing.B) {
	t := newTool(b)
	config := t.config(fmt.Sprintf("postgres %q", pgtest.Start(b, "fsync=on", "synchronous_commit=on").DSN(b)))
	nodes := []*testkit.Gate{testkit.Start(b, config)}
	for range 2 {
		node := testkit.New(b, config)
		if err := os.CopyFS(node.DataDir, os.DirFS(nodes[0].DataDir)); err != nil {
			b.Fatal(err)
		}
		node.Start(b)
		nodes = append(nodes, node)
	}
	n := *requests / 4
	across := func(count int, path string, l load) load {
		l.urls = nil
		for _, node := range nodes[:count] {
			l.urls = append(l.urls, node.URL+path)
		}
		return l
	}
	var all []*contender
	for _, count := range []int{1, 3} {
		all = append(all,
			&contender{pid: nodes[0].PID(), prepare: func() load { return across(count, "/search", anonymous("", n, small)) }},
			&contender{pid: nodes[0].PID(), prepare: func() load { return across(count, "/allowed", allowed(nodes[0], n)) }},
			&contender{pid: nodes[0].PID(), prepare: func() load { return across(count, "/allowed", anonymous("", n, small)) }})
	}
	interleave(b, t, all)
	_, sameNode := decisions(b, t, nodes[0], nodes[0])
	_, otherNode := decisions(b, t, nodes[1], nodes[2])

	table("On PostgreSQL, with the database and every node on this machine:", "Case", "One node", "Three nodes")
	row("Read-only, requests/s", all[0].rates.spread(0), all[3].rates.spread(0))
	row("`allow` with a condition, requests/s", all[1].rates.spread(0), all[4].rates.spread(0))
	row("The same, all identical and with no ID, requests/s", all[2].rates.spread(0), all[5].rates.spread(0))
	release := func(s series) string { return fmt.Sprintf("%.1f, %.1f", s.median(), s.quantile(0.99)) }
	row("From decision to the held request's answer: median, 99th percentile, ms", release(sameNode), release(otherNode))
	verify(b, nodes[1]) // the last outcome is still on its way from that node to the database
}
