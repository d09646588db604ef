package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/store"
)

const (
	followBatch = 10_000 // events
	followPause = time.Second
)

// A follower writes a log as small exports, each going on from the one before.
// So what it has written verifies at any moment, in whole or in part, and a
// gate that restarts costs it no event and repeats none.
type follower struct {
	client *api.Client
	next   store.Range
	last   string // the signed checkpoint that the next batch must extend
	write  func(batch []byte) error
}

func follow(cmd *cobra.Command, client *api.Client, start store.Range, path string) error {
	f := &follower{client: client, next: start}
	f.write = func(batch []byte) error {
		_, err := cmd.OutOrStdout().Write(batch)
		return err
	}
	if path != "" && path != stdio {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			signed, err := readFile(path, evidence.ReadCheckpoint)
			if err != nil {
				return unusable("can't go on from %w\nMove the file aside, or remove the lines after its last checkpoint", err)
			}
			f.reached(signed)
		}
		f.write = func(batch []byte) error { return appendBatch(path, batch) }
	}

	ctx := cmd.Context()
	for failing := false; ctx.Err() == nil; {
		batch, err := f.fetch(ctx)
		problem, refused := errors.AsType[*api.Problem](err)
		switch {
		case ctx.Err() != nil:
		case refused && problem.Code == "no_such_range" && f.last != "":
			return cannotGoOn(problem.Detail)
		case refused && problem.Status < http.StatusInternalServerError && problem.Status != http.StatusTooManyRequests:
			return err
		case err != nil:
			if !failing {
				fmt.Fprintf(cmd.ErrOrStderr(), "countersign: %s; trying again until it answers\n", text.Line(err.Error()))
			}
			failing = true
		default:
			failing = false
			events, err := f.take(batch)
			if err != nil {
				return err
			}
			if events == followBatch {
				continue
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(followPause):
		}
	}
	return nil
}

func (f *follower) fetch(ctx context.Context) ([]byte, error) {
	f.next.Limit = followBatch
	export, err := openExport(ctx, f.client, f.next, "")
	if err != nil {
		return nil, err
	}
	defer export.Close()
	return io.ReadAll(export)
}

// take writes a batch, if it has events and goes on from the last one.
func (f *follower) take(batch []byte) (events int64, err error) {
	report, err := evidence.Check(bytes.NewReader(batch), evidence.Options{After: f.last})
	if err != nil {
		return 0, err
	}
	if report.Integrity.Outcome == evidence.Fail {
		return 0, cannotGoOn(report.Integrity.Findings[0].Message)
	}
	if f.last != "" && report.Range.FirstSeq != f.next.From {
		return 0, cannotGoOn(fmt.Sprintf("asked for seq %d, and the log now starts at %d", f.next.From, report.Range.FirstSeq))
	}
	if report.Range.Events == 0 {
		return 0, nil
	}
	signed, err := evidence.ReadCheckpoint(bytes.NewReader(batch))
	if err != nil {
		return 0, err
	}
	f.reached(signed)
	return report.Range.Events, f.write(batch)
}

func cannotGoOn(why string) error {
	return fmt.Errorf("stopped following: %s\nKeep what was written. If a restore or a prune explains this, follow into a new file", why)
}

func (f *follower) reached(signed string) {
	checkpoint, _ := evidence.ParseCheckpoint(signed) // ReadCheckpoint has parsed it
	f.last, f.next = signed, store.Range{From: checkpoint.Size}
}

// appendBatch opens the file anew each time, so that it can be rotated.
func appendBatch(path string, batch []byte) error {
	var whole bytes.Buffer
	if err := compressed(&whole, path, func(w io.Writer) error { _, err := w.Write(batch); return err }); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(whole.Bytes())
	return errors.Join(err, f.Close())
}
