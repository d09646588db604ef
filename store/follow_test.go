package store

import (
	"bytes"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
)

func TestFollowReadsEachEventOnceInBoundedPages(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		n := s.open()
		first := n.propose("a", "{}")
		for range 2 * followPage {
			n.Record(evidence.Event{Type: evidence.Forwarded})
		}
		last := n.propose("b", "{}")
		size, err := n.LogSize()
		check(t, err)

		var refs []string
		var seen, pages int64
		for p := (Page{More: true}); p.More; pages++ {
			p, err = n.Follow(p.Next, func(line []byte) bool {
				seen++
				return bytes.Contains(line, []byte(`"proposed"`))
			})
			check(t, err)
			for _, e := range p.Events {
				refs = append(refs, e.Ref)
			}
		}
		if len(refs) != 2 || refs[0] != first || refs[1] != last || seen != size || pages != 3 {
			t.Errorf("got %v from %d of %d events in %d pages", refs, seen, size, pages)
		}
		if p, err := n.Follow(size, nil); err != nil || p.Next != size || p.More || p.Pruned != 0 {
			t.Errorf("at the end: %+v, %v", p, err)
		}
	})
}
