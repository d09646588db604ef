package store

import (
	"bytes"
	"fmt"
	"sync"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

// BenchmarkUpkeep measures the operators' commands on a store of 100,000 calls,
// each with a call ID and three events.
func BenchmarkUpkeep(b *testing.B) {
	const agents, each = 200, 500
	site := newSite(b, "")
	n := site.open()
	var load sync.WaitGroup
	for agent := range agents {
		load.Go(func() {
			for i := range each {
				if a, err := n.Spend(allowed(fmt.Sprintf("%016x-%019d", agent, i), "1")); err == nil {
					n.Finish(a.Call.Ref, a.Attempt, responded, Reply{})
				}
			}
		})
	}
	load.Wait()
	perCall := func(b *testing.B, backup []byte) { b.ReportMetric(float64(len(backup))/(agents*each), "B/call") }

	backup := n.backup()
	b.Run("backup", func(b *testing.B) {
		for b.Loop() {
			check(b, n.Backup(b.Context(), bytes.NewBuffer(backup[:0])))
		}
		perCall(b, backup)
	})
	check(b, n.Close())
	b.Run("restore", func(b *testing.B) {
		for b.Loop() {
			check(b, second(site.withSameKeys().restore(backup)))
		}
	})
	copied := func(b *testing.B) Options {
		b.StopTimer()
		defer b.StartTimer()
		other := site.withSameKeys()
		copyFile(b, site.path(boltFile), other.path(boltFile))
		return other.opts
	}
	b.Run("migrate", func(b *testing.B) {
		server := pgtest.Shared(b)
		for b.Loop() {
			opts := copied(b)
			opts.Postgres = server.DSN(b)
			check(b, second(Migrate(b.Context(), opts)))
		}
	})
	b.Run("prune", func(b *testing.B) {
		for b.Loop() {
			s, err := Open(copied(b))
			check(b, err)
			n := node{s, b}
			n.prune(n.now())
			b.StopTimer()
			perCall(b, n.backup())
			check(b, n.Close())
			b.StartTimer()
		}
	})
}
