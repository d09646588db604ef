package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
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
	remote := remoteFlags(cmd, usualTimeout)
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
		r, err := f.parse(cmd)
		if err != nil {
			return err
		}
		// The first interrupt leaves no partial file or batch behind. A second is not caught.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		cmd.SetContext(ctx)

		if f.dataDir != "" {
			return f.fromStore(cmd, store.Range(r))
		}
		client, err := remote.client()
		if err != nil {
			return err
		}
		if f.follow {
			return follow(cmd, client, r, f.output)
		}
		export, err := client.Export(cmd.Context(), r, f.call)
		if err != nil {
			return err
		}
		defer export.Close()
		return writeExport(cmd, export, f.output, f.format)
	}
	return cmd
}

func (f *exportFlags) parse(cmd *cobra.Command) (r api.Range, err error) {
	switch {
	case f.format != "jsonl" && f.format != "csv":
		return r, unusable("--format must be jsonl or csv")
	case f.format == "csv" && (f.follow || wantsJSON(cmd)):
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
	r.Since, err = parseTime("--since", f.since)
	if err != nil {
		return r, err
	}
	r.Until, err = parseTime("--until", f.until)
	if !r.Until.IsZero() && r.Until.Before(r.Since) {
		err = unusable("--until is before --since")
	}
	return r, err
}

// parseTime reads a date, a time or an age. Empty text is the zero time.
func parseTime(flag, content string) (time.Time, error) {
	if content == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, content); err == nil {
			return t, nil
		}
	}
	if age, err := text.ParseDuration(content); err == nil && age >= 0 {
		return time.Now().Add(-time.Duration(age)), nil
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

// follow appends the log to the file at path, from where that file ends, or else prints it.
func follow(cmd *cobra.Command, client *api.Client, start api.Range, path string) error {
	f := api.Follower{Client: client, Next: start, Out: cmd.OutOrStdout(), Retrying: func(err error) {
		fmt.Fprintf(cmd.ErrOrStderr(), "countersign: %s; trying again until it answers\n", text.Line(err.Error()))
	}}
	if path == "" || path == stdio {
		return f.Run(cmd.Context())
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		signed, err := readFile(path, evidence.ReadCheckpoint)
		if err != nil {
			return unusable("can't go on from %w\nMove the file aside, or remove the lines after its last checkpoint", err)
		}
		f.ResumeAfter(signed)
	}
	f.Out = appender(path)
	return f.Run(cmd.Context())
}
