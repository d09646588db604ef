package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// A contender is one case of the throughput table.
type contender struct {
	name    string
	base    *contender // the plain proxy that it is compared with
	pid     int
	prepare func() load

	rates, cpu series
}

func (c *contender) measure(b *testing.B, t *tool) {
	l := c.prepare()
	before := cpuTime(b, c.pid)
	rate, _ := t.receives(b, l)
	awaitFold()
	c.rates = append(c.rates, rate)
	c.cpu = append(c.cpu, float64((cpuTime(b, c.pid)-before).Microseconds())/float64(l.count))
}

// interleave measures each in turn, after a round that only warms up.
func interleave(b *testing.B, t *tool, all []*contender) {
	for round := range *rounds + 1 {
		for _, c := range all {
			if c.measure(b, t); round == 0 {
				c.rates, c.cpu = nil, nil
			}
		}
	}
}

func BenchmarkThroughput(b *testing.B) {
	t := newTool(b)
	g := testkit.Start(b, t.config(""))
	n, plainURL := *requests, site(g, "plain")
	of := func(name string, base *contender, prepare func() load) *contender {
		return &contender{name: name, base: base, pid: g.PID(), prepare: prepare}
	}
	plain := of("Plain", nil, func() load { return anonymous(plainURL+"/search", n, small) })
	plainMCP := of("Plain, MCP", nil, func() load { return overMCP(plainURL, n) })
	plainLarge := of("Plain, 1 MiB", nil, func() load { return anonymous(plainURL+"/search", n/20, large) })
	all := []*contender{
		of("Read-only", plain, func() load { return anonymous(g.URL+"/search", n, small) }),
		plain,
		of("`allow` with a condition", plain, func() load { return allowed(g, n) }),
		of("Approved in advance", plain, func() load { return approved(b, g, n) }),
		plainMCP,
		of("`allow` with a condition, MCP", plainMCP, func() load { return overMCP(site(g, "mcp"), n) }),
		plainLarge,
		of("Read-only, 1 MiB", plainLarge, func() load { return anonymous(g.URL+"/search", n/20, large) }),
	}
	if other := toolHive(b, t, plainMCP); other != nil {
		all = slices.Insert(all, 6, other)
	}
	chosen := func(c *contender) bool { return c.base != nil && strings.Contains(c.name, *only) }
	all = slices.DeleteFunc(slices.Clone(all), func(c *contender) bool {
		return !chosen(c) && !slices.ContainsFunc(all, func(o *contender) bool { return chosen(o) && o.base == c })
	})
	interleave(b, t, all)

	table(fmt.Sprintf("Throughput at %d connections, %d rounds:", connections, *rounds), "Case", "Requests/s", "Of plain", "Proxy's CPU for each, µs")
	var bars []bar
	for _, c := range all {
		share := ""
		if c.base != nil {
			bars = append(bars, bar{c.name, c.rates.over(c.base.rates)})
			share = bars[len(bars)-1].ratios.spread(2)
		}
		row(c.name, c.rates.spread(0), share, fmt.Sprintf("%.0f", c.cpu.median()))
	}
	if *chart != "" {
		drawChart(b, bars)
	}
	for _, c := range all {
		if *profiles != "" && c.pid == g.PID() {
			profile(b, g, c.name, c.prepare, t)
		}
	}
	verify(b, g)
}
