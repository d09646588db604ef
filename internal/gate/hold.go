package gate

import (
	"strconv"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store"
)

// hold is a request's wait for a decision.
type hold struct {
	until     time.Time
	place     share
	watch     *store.Watch
	cancelled func() bool // the protocol's, if it has a way to cancel
}

// wait reports whether a pending request should ask again, and returns once it
// is worth asking.
func (x *exchange) wait(c *approval.Call) bool {
	if x.hold == nil {
		d := x.gate.holdFor(x.r.Header["Prefer"])
		if d <= 0 {
			return false
		}
		h := &hold{until: time.Now().Add(d)}
		if x.unheld = !x.runtime.places.take(&h.place, c.Agent, 1, int64(x.runtime.Config().MaxHeld)); x.unheld {
			return false
		}
		x.hold = h
		var topics []string
		if x.message.Hold != nil {
			topics, x.hold.cancelled = x.message.Hold()
		}
		x.hold.watch = x.runtime.Store.Watch(append(topics, c.Ref)...)
		x.runtime.countHeld(c.Ref, 1)
		return x.live() // it may have been decided before the watch began
	}
	left := time.Until(x.hold.until)
	if left <= 0 {
		return false
	}
	// The floor keeps a clock that disagrees with the store's from making this spin.
	timer := time.NewTimer(min(left, max(time.Until(c.Due()), 10*time.Millisecond)))
	defer timer.Stop()
	select {
	case <-x.hold.watch.C:
	case <-timer.C:
	case <-x.r.Context().Done():
	case <-x.runtime.Stopping():
		return false
	}
	return x.live()
}

// live reports whether the agent still wants the request: it has neither hung up nor cancelled.
func (x *exchange) live() bool {
	return x.r.Context().Err() == nil && (x.hold == nil || x.hold.cancelled == nil || !x.hold.cancelled())
}

func (x *exchange) endHold() {
	if x.hold == nil {
		return
	}
	x.hold.watch.Stop()
	x.runtime.places.release(&x.hold.place)
	x.runtime.countHeld(x.ref, -1)
}

// holdFor reads an RFC 7240 wait preference, in seconds.
func (g *Gate) holdFor(prefer []string) time.Duration {
	limit := time.Duration(g.Options.MaxHold)
	for preference := range strings.SplitSeq(strings.Join(prefer, ","), ",") {
		if seconds, ok := waitSeconds(preference); ok {
			return time.Duration(min(seconds, limit.Seconds()) * float64(time.Second))
		}
	}
	return min(g.hold, limit)
}

func waitSeconds(preference string) (float64, bool) {
	preference, _, _ = strings.Cut(preference, ";")
	name, value, _ := strings.Cut(preference, "=")
	if !strings.EqualFold(strings.TrimSpace(name), "wait") {
		return 0, false
	}
	seconds, err := strconv.ParseFloat(strings.Trim(value, ` "`), 64)
	return seconds, err == nil && seconds >= 0
}

func onlyWait(prefer []string) bool {
	_, ok := waitSeconds(prefer[0])
	return ok && len(prefer) == 1 && !strings.Contains(prefer[0], ",")
}

func (rt *Runtime) countHeld(ref string, delta int) {
	rt.heldMu.Lock()
	defer rt.heldMu.Unlock()
	if rt.held[ref] += delta; rt.held[ref] == 0 {
		delete(rt.held, ref)
	}
}

// Held reports whether this node is holding a request for the call.
func (rt *Runtime) Held(ref string) bool {
	rt.heldMu.Lock()
	defer rt.heldMu.Unlock()
	return rt.held[ref] > 0
}
