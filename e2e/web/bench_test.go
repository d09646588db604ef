package web_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// BenchmarkPages times whole requests for pages, with 10,000 calls pending.
func BenchmarkPages(b *testing.B) {
	const calls, senders = 10_000, 20
	g := testkit.Start(b, testkit.Config{Site: `countersign payments {
		max_pending 10000
		reverse_proxy ` + testkit.NewTool(b, nil).Addr + `
	}`})
	var wg sync.WaitGroup
	for sender := range senders {
		wg.Go(func() {
			for i := sender; i < calls; i += senders {
				<-g.Go(b, testkit.Request{Path: "/refunds", Body: fmt.Sprintf(`{"order":"A-%d","amount":12.50,"reason":"Arrived broken"}`, i)})
			}
		})
	}
	wg.Wait()
	v := newVisitor(b, g.ConsoleURL).signIn("dana")
	want(b, v.get("/"), 200, "10,000 calls waiting")
	for name, path := range map[string]string{
		"inbox": "/", "inbox, no match": "/?tool=none", "call": v.get("/next").Header.Get("Location"), "evidence": "/evidence",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				want(b, v.get(path), 200)
			}
		})
	}
}
