package notify

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store"
)

// maxRefusals is how often a target may refuse one notification before the next has its turn.
const maxRefusals = 5

// A worker delivers to one target.
type worker struct {
	*Notifier
	Target

	ctx  context.Context // ends with stop
	stop context.CancelFunc
	done chan struct{}

	at, saved cursor
	savedAt   time.Time
	nextSend  time.Time
	late      int // notifications given up and not yet logged
}

func (w *worker) run(ctx context.Context) {
	for ctx.Err() == nil {
		var err error
		if w.shared {
			err = w.leased(ctx, w.follow)
		} else {
			err = w.follow(ctx)
		}
		// The store reports its own failures.
		if !errors.Is(err, context.Canceled) && !errors.Is(err, store.ErrUnavailable) {
			w.report(slog.LevelWarn, "notifications were interrupted, and will go on from the stored cursor", "error", err)
		}
		sleep(ctx, w.timing.firstRetry)
	}
}

// follow delivers from the stored cursor on, until ctx ends or the store fails.
func (w *worker) follow(ctx context.Context) (err error) {
	commits := w.store.Watch()
	defer commits.Stop()
	w.at, err = openCursor(w.store, w.Name)
	if err != nil {
		return err
	}
	w.saved, w.savedAt = w.at, time.Now()
	for {
		more, err := w.readPage(ctx)
		if err != nil {
			return err
		}
		if more {
			continue
		}
		// A busy log is read in batches, and not once for each commit.
		sleep(ctx, w.timing.batch)
		var saveDue <-chan time.Time
		if w.at != w.saved {
			saveDue = time.After(w.timing.save - time.Since(w.savedAt))
		}
		select {
		case <-commits.C:
		case <-saveDue:
		case <-ctx.Done():
			return cmp.Or(w.save(ctx), ctx.Err())
		}
	}
}

// readPage deals with the next stretch of the log, and reports whether there is another.
func (w *worker) readPage(ctx context.Context) (more bool, err error) {
	page, err := w.store.Follow(w.at.Next, w.mayConcern)
	if err != nil {
		return false, err
	}
	if page.Pruned > 0 {
		w.report(slog.LevelWarn, "events were pruned before the target could be told of them", "events", page.Pruned)
	}
	defer w.reportLate()
	for i := range page.Events {
		e := &page.Events[i]
		w.at.Next = e.Seq
		sent, err := w.deliver(ctx, e)
		w.at.Next++
		if sent {
			err = w.save(ctx)
		}
		if err != nil {
			return false, err
		}
	}
	w.at.Next = page.Next
	if time.Since(w.savedAt) >= w.timing.save {
		err = w.save(ctx)
	}
	return page.More, cmp.Or(err, ctx.Err())
}

// save stores the cursor. It waits out a store that can't write, since to go on
// without it would send the same notifications again and again.
func (w *worker) save(ctx context.Context) error {
	for w.at != w.saved {
		err := moveCursor(w.store, w.Name, w.saved, w.at)
		if err == nil {
			w.saved, w.savedAt = w.at, time.Now()
		} else if !errors.Is(err, store.ErrUnavailable) || !sleep(ctx, w.timing.firstRetry) {
			return err
		}
	}
	return nil
}

// deliver sends an event's notification, if it has one, until that is taken, is
// given up, or is no longer true. It reports whether the target took it or refused it
// for good, in which case the caller must save the cursor.
func (w *worker) deliver(ctx context.Context, e *evidence.Event) (sent bool, err error) {
	deadline := e.At.Add(w.RetryFor.Or(defaultRetryFor))
	backoff, refusals := w.timing.firstRetry, 0
	for ctx.Err() == nil {
		n, err := w.noticeOf(e)
		if n == nil {
			return false, err
		}
		if !time.Now().Before(deadline) {
			w.late++
			return false, nil
		}
		if wait := w.wait(); wait > 0 {
			sleep(ctx, min(wait, time.Until(deadline)))
			continue // the call may have moved on
		}
		f := w.send(ctx, n)
		if w.Slack != "" {
			w.nextSend = time.Now().Add(w.timing.slackGap)
		}
		if f == nil {
			return true, nil
		}
		if f.refused {
			refusals++
			if refusals == maxRefusals {
				w.report(slog.LevelError, "the target keeps refusing a notification, so it was given up", "type", n.Type, "ref", e.Ref, "cause", f.cause)
				return true, nil
			}
		}
		if ctx.Err() != nil {
			break
		}
		w.nextSend = time.Now().Add(backoff + rand.N(backoff/4+1))
		backoff = min(2*backoff, w.timing.lastRetry)
		if f.quiet > 0 {
			w.at.QuietURL, w.at.QuietUntil = w.urlDigest(), time.Now().Add(f.quiet)
			if err := w.save(ctx); err != nil {
				return false, err
			}
		}
		w.report(slog.LevelWarn, "a notification was not delivered, and will be tried again",
			"type", n.Type, "ref", e.Ref, "cause", f.cause, "retry_in", w.wait().Round(time.Second).String())
	}
	return false, ctx.Err()
}

// wait returns how long it is until the target may be sent anything.
func (w *worker) wait() time.Duration {
	if w.at.QuietURL == w.urlDigest() {
		return max(time.Until(w.nextSend), time.Until(w.at.QuietUntil))
	}
	return time.Until(w.nextSend)
}

func (w *worker) urlDigest() string { return approval.Sum([]byte(w.Webhook + w.Slack)).String() }

func (w *worker) reportLate() {
	if w.late > 0 {
		w.report(slog.LevelError, "notifications were given up, because retry_for has passed", "count", w.late)
		w.late = 0
	}
}

// report names the target on each line, since a logger made by With would not follow a reload.
func (w *worker) report(level slog.Level, message string, attrs ...any) {
	w.log.Log(context.Background(), level, message, append([]any{"notify", w.Name}, attrs...)...)
}
