package store

import (
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
)

const several = 3 * eventPage / 100 // events, which take several pages

func TestActivityCountsEachEventInItsOwnStretch(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		n, start := s.open(), time.Now().Add(-time.Minute)
		for range several {
			n.Record(evidence.Event{Type: evidence.Refused})
		}
		n.approved("first", "{}")
		s.pass(time.Hour)
		n.Record(evidence.Event{Type: evidence.Refused, Count: 7})
		n.propose("second", "{}")
		n.propose("third", "{}")

		for hour, want := range []Activity{{Calls: 1, Refusals: several}, {Calls: 2, Refusals: 7}, {}} {
			since := start.Add(time.Duration(hour) * time.Hour)
			got, err := n.Activity(t.Context(), since, since.Add(time.Hour))
			check(t, err)
			equal(t, got, want)
		}
	})
}
