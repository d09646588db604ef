package notify

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/countersign-proxy/countersign/store"
)

var errLeased = errors.New("another node delivers to this target")

func leaseRecord(name string) store.Record { return store.Record{Kind: "notify-lease", Name: name} }

// leased waits until this node holds the target's lease, and runs work for as
// long as it does. The store's clock ends a lease, so nodes' clocks needn't agree.
func (w *worker) leased(ctx context.Context, work func(context.Context) error) error {
	holder, lease, term := rand.Text(), leaseRecord(w.Name), w.timing.lease
	set := func(value []byte) error {
		return w.store.Swap(lease, term, func(old []byte) ([]byte, error) {
			if old != nil && string(old) != holder {
				return nil, errLeased
			}
			return value, nil
		})
	}
	// If the lease is not renewed within two thirds of its term, work stops, before another node can take it.
	var until time.Time
	hold := func() error {
		until = time.Now().Add(term * 2 / 3)
		return set([]byte(holder))
	}
	if err := w.awaitLease(ctx, hold); err != nil {
		return err
	}
	w.report(slog.LevelInfo, "this node delivers the target's notifications")

	ctx, cancel := context.WithCancel(ctx)
	lapse := time.AfterFunc(time.Until(until), cancel)
	defer lapse.Stop()
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		defer cancel()
		for sleep(ctx, term/3) && hold() == nil {
			lapse.Reset(time.Until(until))
		}
	}()
	err := work(ctx)
	cancel()
	<-renewing
	_ = set(nil) // if this fails, the lease expires
	return err
}

func (w *worker) awaitLease(ctx context.Context, hold func() error) error {
	released := w.store.Watch(leaseRecord(w.Name).Topic())
	defer released.Stop()
	for {
		// Check with a read first, so that a node on standby causes no writes.
		_, err := w.store.Get(leaseRecord(w.Name))
		if errors.Is(err, store.ErrNotFound) {
			err = hold()
		} else if err == nil {
			err = errLeased
		}
		if !errors.Is(err, errLeased) {
			return err
		}
		select {
		case <-released.C:
		case <-time.After(w.timing.lease / 5):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
