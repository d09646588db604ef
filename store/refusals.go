package store

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-proxy/countersign/evidence"
)

// Refusals cost their sender nothing, so only so many get a line each. The
// rest are counted, and each count is written as one line.
const (
	refusalBurst    = 500              // for each agent, and for all who did not sign in
	refusalEvery    = 5 * time.Second  // the burst grows back by one this often
	maxCallRefusals = 256              // of one call
	countEvery      = 10 * time.Second // how often counts are written
	maxFloodAgents  = 10_000           // allowances remembered; other agents share one
)

type floods struct {
	mu         sync.Mutex
	allowances map[string]*rate.Limiter
	counts     map[flood]int
}

type flood struct{ agent, gate, code string }

// allow reports whether a refusal gets its own line, and counts it if not.
func (f *floods) allow(e *evidence.Event, room bool, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.allowances == nil {
		f.allowances, f.counts = map[string]*rate.Limiter{}, map[flood]int{}
	}
	agent := e.Agent
	if f.allowances[agent] == nil && len(f.allowances) >= maxFloodAgents {
		agent = ""
	}
	if f.allowances[agent] == nil {
		f.allowances[agent] = rate.NewLimiter(rate.Every(refusalEvery), refusalBurst)
	}
	if room && f.allowances[agent].AllowN(now, 1) {
		return true
	}
	f.counts[flood{agent, e.Gate, e.Code}]++
	return false
}

// Refuse records a refusal that reached no call, with the next commit.
func (s *Store) Refuse(e evidence.Event) {
	e.Type = evidence.Refused
	if s.floods.allow(&e, true, s.now()) {
		s.Record(e)
	}
}

func (t *txn) refuse(e *evidence.Event) {
	e.Type = evidence.Refused
	if t.store.floods.allow(e, true, t.step.Now) {
		t.append(e, 0)
	}
}

func (s *Store) flushRefusals() {
	s.floods.mu.Lock()
	var counts map[flood]int
	if len(s.floods.counts) > 0 {
		counts, s.floods.counts = s.floods.counts, map[flood]int{}
	}
	s.floods.mu.Unlock()
	for f, n := range counts {
		s.Record(evidence.Event{Type: evidence.Refused, Agent: f.agent, Gate: f.gate, Code: f.code, Count: n})
	}
}
