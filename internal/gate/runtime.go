package gate

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// Config is all that one load of the configuration puts in force.
type Config struct {
	Gates      map[string]*Gate // by name
	People     *identity.Directory
	ConsoleURL string // where approvers reach the console, if the operator said
	Limits            // fitted to Gates
}

// ReviewURL is the page on which a call is decided, or nothing.
func (c *Config) ReviewURL(ref string) string {
	if c.ConsoleURL == "" || ref == "" {
		return ""
	}
	return strings.TrimRight(c.ConsoleURL, "/") + "/calls/" + ref
}

// Runtime is what outlasts reloads. Held requests and the console ask it for
// the config each time, and so they always use today's.
type Runtime struct {
	Store *store.Store
	Log   *slog.Logger

	config     atomic.Pointer[Config]
	installing sync.RWMutex // held from the store's change of policy until config's

	stopping context.Context
	stop     context.CancelFunc
	busy     sync.RWMutex // read-held by each call from before its spend until its outcome

	metrics *metrics
	memory  budget // bytes of requests in flight
	places  budget // held requests

	heldMu sync.Mutex
	held   map[string]int // requests held on this node, by ref
}

// Open opens a store, and returns a runtime that has no gates yet.
func Open(opts store.Options) (_ *Runtime, err error) {
	rt := &Runtime{Log: opts.Logger, metrics: newMetrics(), held: map[string]int{}}
	opts.OnCommit = func(c store.Commit) { rt.metrics.committed(c, rt.Log) }
	if rt.Store, err = store.Open(opts); err != nil {
		return nil, err
	}
	rt.stopping, rt.stop = context.WithCancel(context.Background())
	rt.config.Store(&Config{})
	return rt, nil
}

// Config returns the config in force.
func (rt *Runtime) Config() *Config { return rt.config.Load() }

// Install puts a config in force. From its return, nothing is spent under another.
func (rt *Runtime) Install(c *Config) error {
	stored := map[string]store.Gate{}
	for name, g := range c.Gates {
		stored[name] = g.stored()
		rt.metrics.expect(name)
	}
	rt.installing.Lock()
	err := rt.Store.Configure(stored)
	if err == nil {
		rt.config.Store(c)
	}
	rt.installing.Unlock()
	if err != nil {
		return err
	}

	// A short backlog is up to date when the reload returns, and a long one soon after.
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := rt.reassessAll(c); err != nil && rt.stopping.Err() == nil {
			rt.Log.Warn("open calls will show the new policy only when next used", "error", err)
		}
	}()
	select {
	case <-done:
	case <-time.After(500 * time.Millisecond):
	}
	return nil
}

// Lags reports whether another node's policy is in force for that gate. This
// node's must then judge no call, or it could void votes or shorten lifetimes.
func (rt *Runtime) Lags(gate string) bool { return slices.Contains(rt.Store.Lagging(), gate) }

// settled returns the config in force once any Install under way has ended.
func (rt *Runtime) settled() *Config {
	rt.installing.RLock()
	defer rt.installing.RUnlock()
	return rt.Config()
}

// reassessAll shows approvers what a new config means for open calls. No
// guarantee waits for it: each spend reassesses for itself.
func (rt *Runtime) reassessAll(c *Config) error {
	for _, state := range []approval.State{approval.Approved, approval.Pending} {
		f := store.Filter{State: state, Limit: 500}
		for more := true; more && rt.Config() == c; more = f.Cursor != "" {
			calls, next, err := rt.Store.Calls(rt.stopping, f)
			for _, call := range calls {
				err = errors.Join(err, rt.reassess(c, call))
			}
			if f.Cursor = next; err != nil {
				return err
			}
		}
	}
	return nil
}

func (rt *Runtime) reassess(c *Config, call *approval.Call) error {
	g := c.Gates[call.Gate]
	if g == nil || rt.stopping.Err() != nil || rt.Lags(call.Gate) {
		return nil
	}
	args, err := rt.Store.Arguments(call.Ref, 0)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	j, binding := g.Judge(args), args.Binding.Digest()
	apply := func(s *approval.Step, call *approval.Call) error {
		if j.Barred == nil && call.Current.Binding == binding && rt.Config() == c {
			call.Reassess(s, &j.Terms)
		}
		return nil
	}
	// Most calls are unchanged, which a copy shows without troubling the writer.
	trial := approval.Step{Now: time.Now()}
	if _ = apply(&trial, call); len(trial.Events) == 0 {
		return nil
	}
	_, err = rt.Store.Update(call.Ref, nil, apply)
	return err
}

// Stopping is closed once the runtime has begun to shut down.
func (rt *Runtime) Stopping() <-chan struct{} { return rt.stopping.Done() }

// Unready says in a word why this node should not be sent calls, or is empty.
func (rt *Runtime) Unready() string {
	switch {
	case rt.stopping.Err() != nil:
		return "draining"
	case rt.Store.Err() != nil:
		return string(StoreUnavailable)
	case len(rt.Store.Lagging()) > 0:
		return "policy_not_in_force"
	}
	return ""
}

// Drain answers held requests as pending, and holds no more.
func (rt *Runtime) Drain() { rt.stop() }

// Close drains, gives running calls that long to finish, and closes the store.
// Any still running become unknown.
func (rt *Runtime) Close(grace time.Duration) error {
	rt.Drain()
	idle := make(chan struct{})
	go func() {
		rt.busy.Lock()
		defer rt.busy.Unlock()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(grace):
	}
	return rt.Store.Close()
}
