package store

import (
	"slices"
	"sync"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// A Watch is told when something may have changed, on any node. Start it
// before reading what it guards, and read again each time C is ready.
type Watch struct {
	C <-chan struct{}

	c      chan struct{}
	topics []string
	in     *watchers
}

type watchers struct {
	mu      sync.Mutex
	byTopic map[string]map[*Watch]struct{} // the empty topic is any commit
}

// Watch follows the calls with these refs and the records with these
// [Record.Topic]s, and also freezes, policy changes and the store's failure.
// With no topic it follows every commit.
func (s *Store) Watch(topics ...string) *Watch {
	if len(topics) == 0 {
		topics = []string{""}
	}
	c := make(chan struct{}, 1)
	w := &Watch{C: c, c: c, topics: topics, in: &s.watchers}
	w.in.mu.Lock()
	defer w.in.mu.Unlock()
	if w.in.byTopic == nil {
		w.in.byTopic = map[string]map[*Watch]struct{}{}
	}
	for _, topic := range topics {
		if w.in.byTopic[topic] == nil {
			w.in.byTopic[topic] = map[*Watch]struct{}{}
		}
		w.in.byTopic[topic][w] = struct{}{}
	}
	return w
}

// Stop releases the watch.
func (w *Watch) Stop() {
	w.in.mu.Lock()
	defer w.in.mu.Unlock()
	for _, topic := range w.topics {
		delete(w.in.byTopic[topic], w)
		if len(w.in.byTopic[topic]) == 0 {
			delete(w.in.byTopic, topic)
		}
	}
}

// wake follows a commit that touched these topics.
func (ws *watchers) wake(topics []string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if slices.Contains(topics, kv.Everything) {
		for _, watches := range ws.byTopic {
			signal(watches)
		}
		return
	}
	signal(ws.byTopic[""])
	for _, topic := range topics {
		signal(ws.byTopic[topic])
	}
}

func (ws *watchers) wakeAll() { ws.wake([]string{kv.Everything}) }

func signal(watches map[*Watch]struct{}) {
	for w := range watches {
		nudge(w.c)
	}
}

// nudge makes a channel with room for one ready, and never blocks.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
