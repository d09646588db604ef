package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/store"
)

type exportFlags struct {
	dataDir, output, format, call string
	since, until                  string
	from, to                      int64
	follow                        bool
}

func exportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write the signed evidence, from a running gate or a stopped one's data",
		Long: `Export writes the log, or an unbroken range of it, with a signed checkpoint.
Anyone with the public key can then run "countersign check" on the file.

A TIME is a date (2026-06-01, in UTC), an RFC 3339 time, or an age such as 90m or 7d.`,
		Example: `  countersign export -o evidence.jsonl
  countersign export --since 2026-06-01 --until 2026-07-01 -o june.jsonl.gz
  countersign export --call REF -o receipt.jsonl
  countersign export --data-dir ./data --format csv -o calls.csv
  countersign export --follow -o /var/log/countersign/evidence.jsonl`,
		Args: cobra.NoArgs,
	}
	remote := remoteFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.dataDir, "data-dir", "", "read the store in `DIR`, whose gate must be stopped")
	flags.StringVarP(&f.output, "output", "o", "", "write to `FILE`, compressed if its name ends in .gz")
	flags.StringVar(&f.format, "format", "jsonl", "jsonl, which can be verified, or csv, with one row for each call")
	flags.StringVar(&f.call, "call", "", "write a receipt for the call `REF` alone")
	flags.Int64Var(&f.from, "from", 0, "start at the event `SEQ`")
	flags.Int64Var(&f.to, "to", 0, "end with the event `SEQ`")
	flags.StringVar(&f.since, "since", "", "start at `TIME`")
	flags.StringVar(&f.until, "until", "", "end before `TIME`")
	flags.BoolVarP(&f.follow, "follow", "f", false, "keep writing events as they come; with --output, go on from where that file ends")
	for flag, others := range map[string][]string{
		"call":     {"from", "to", "since", "until", "follow"},
		"follow":   {"to", "until", "data-dir"},
		"data-dir": {"url", "token-file"},
	} {
		for _, other := range others {
			cmd.MarkFlagsMutuallyExclusive(flag, other)
		}
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := f.parse(cmd, remote.json)
		if err != nil {
			return err
		}
		// The first interrupt leaves no partial file or batch behind. A second is not caught.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		cmd.SetContext(ctx)

		if f.dataDir != "" {
			return f.fromStore(cmd, r)
		}
		client, err := remote.client()
		if err != nil {
			return err
		}
		if f.follow {
			return follow(cmd, client, r, f.output)
		}
		export, err := openExport(cmd.Context(), client, r, f.call)
		if err != nil {
			return err
		}
		defer export.Close()
		return writeExport(cmd, export, f.output, f.format)
	}
	return cmd
}

func (f *exportFlags) parse(cmd *cobra.Command, json bool) (r store.Range, err error) {
	switch {
	case f.format != "jsonl" && f.format != "csv":
		return r, unusable("--format must be jsonl or csv")
	case f.format == "csv" && (f.follow || json):
		return r, unusable("--format csv can't be used with --follow or --json")
	case cmd.Flags().Changed("call") && f.call == "":
		return r, unusable("--call needs the ref of a call")
	case f.from < 0 || f.to < 0:
		return r, unusable("--from and --to can't be negative")
	case cmd.Flags().Changed("to") && f.to < f.from:
		return r, unusable("--to is before --from")
	case cmd.Flags().Changed("to"):
		r.Before = min(f.to, 1<<62) + 1
	}
	r.From = f.from
	now := time.Now()
	if r.Since, err = parseTime("--since", f.since, now); err != nil {
		return r, err
	}
	if r.Until, err = parseTime("--until", f.until, now); err == nil && !r.Until.IsZero() && r.Until.Before(r.Since) {
		err = unusable("--until is before --since")
	}
	return r, err
}

// parseTime reads a date, a time or an age. Empty text is the zero time.
func parseTime(flag, content string, now time.Time) (time.Time, error) {
	if content == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, content); err == nil {
			return t, nil
		}
	}
	if age, err := text.ParseDuration(content); err == nil && age >= 0 {
		return now.Add(-time.Duration(age)), nil
	}
	return time.Time{}, unusable("%s %s: write a date (2026-06-01), a time with its zone (2026-06-01T09:00:00Z) or an age (7d)", flag, content)
}

func (f *exportFlags) fromStore(cmd *cobra.Command, r store.Range) error {
	s, err := openStopped(f.dataDir, "export")
	if err != nil {
		return err
	}
	defer s.Close()

	export, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if f.call == "" {
			w.CloseWithError(s.Export(cmd.Context(), w, r))
		} else if err := s.Receipt(w, f.call); errors.Is(err, store.ErrNotFound) {
			w.CloseWithError(fmt.Errorf("there is no call %s", f.call))
		} else {
			w.CloseWithError(err)
		}
	}()
	defer func() { export.Close(); <-done }()
	return writeExport(cmd, export, f.output, f.format)
}

func writeExport(cmd *cobra.Command, export io.Reader, path, format string) error {
	if path != "" || !isTerminal(cmd.OutOrStdout()) {
		bar := newProgress(cmd.ErrOrStderr(), "Exporting", export)
		defer bar.clear()
		export = bar
	}
	return writeTo(cmd, path, func(w io.Writer) error {
		if format == "csv" {
			return evidence.WriteCSV(w, export)
		}
		_, err := io.Copy(w, export)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the export broke off before its checkpoint: the gate's log says why, if it is still running")
		}
		return err
	})
}

// openExport asks a console for a range, or for the receipt of a call.
func openExport(ctx context.Context, client *api.Client, r store.Range, call string) (io.ReadCloser, error) {
	query := url.Values{}
	set := func(when bool, name, value string) {
		if when {
			query.Set(name, value)
		}
	}
	set(call != "", "call", call)
	set(r.From != 0, "from", strconv.FormatInt(r.From, 10))
	set(r.Before != 0, "to", strconv.FormatInt(r.Before-1, 10))
	set(r.Limit != 0, "limit", strconv.FormatInt(r.Limit, 10))
	set(!r.Since.IsZero(), "since", r.Since.UTC().Format(time.RFC3339Nano))
	set(!r.Until.IsZero(), "until", r.Until.UTC().Format(time.RFC3339Nano))
	return client.Open(ctx, http.MethodGet, "/evidence?"+query.Encode(), nil)
}
