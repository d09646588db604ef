package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/disk"
	"github.com/countersign-proxy/countersign/internal/replyaudit"
)

type auditRepliesFlags struct {
	format, vocabulary, export, key string
	onlyFindings                    bool
}

func auditRepliesCommand() *cobra.Command {
	var f auditRepliesFlags
	cmd := &cobra.Command{
		Use:   "audit-replies FILE",
		Short: "Check model replies for expected fields, unapproved actions and false claims",
		Long: `Audit a file of model replies, as JSON Lines or a JSON array; - is standard input.

	{"case_id":"a","owner_approved":false,"expected":{"decision":"ask"},"output":{"decision":"ask"}}

Each field of "expected" must be in "output" and match. Where "owner_approved"
or "source_verified" is present and not true, actions and claims of them are
flagged. With --evidence, what a row with a "call_id" claims is compared with
what the gate saw.

The exit status is 0 if a row passed and none failed, was unreadable, was
flagged or was contradicted; 1 otherwise; and 2 for unusable input.
No flag does not mean permission or safety.`,
		Example: `  countersign audit-replies replies.jsonl
  countersign audit-replies replies.jsonl --evidence export.jsonl --key log.pub --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.format, "format", "text", "text, json, csv, or jsonl for the cases normalized")
	flags.Bool("json", false, "the same as --format json")
	flags.BoolVar(&f.onlyFindings, "only-findings", false, "leave out rows that pass with no flag, warning or contradiction")
	flags.StringVar(&f.vocabulary, "vocabulary", "", "a `FILE` of your own verbs, one a line")
	flags.StringVar(&f.export, "evidence", "", "an `EXPORT` to compare claims with")
	flags.StringVar(&f.key, "key", "", "a `FILE` with the public key that signed the export")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.MarkFlagsRequiredTogether("evidence", "key")
	return cmd
}

func (f *auditRepliesFlags) run(cmd *cobra.Command, path string) error {
	format := replyaudit.Format(f.format)
	if wantsJSON(cmd) {
		format = replyaudit.JSON
	}
	if !format.Valid() {
		return unusable("--format is text, json, csv or jsonl, not %q", f.format)
	}
	options, err := f.options()
	if err != nil {
		return exit(exitUnusable, err)
	}
	file, done, err := openRereadable(path, cmd.InOrStdin())
	if err != nil {
		return exit(exitUnusable, err)
	}
	defer func() { _ = done() }() // it was only read
	audit, err := replyaudit.Open(file, options)
	if err != nil {
		return unusable("auditing %s: %w", path, err)
	}

	var show func(*replyaudit.Row) bool
	if f.onlyFindings {
		show = func(r *replyaudit.Row) bool { return !r.Clean() }
	}
	summary, err := audit.Write(cmd.OutOrStdout(), format, show)
	if err != nil {
		return unusable("the report is incomplete: %w", err)
	}
	if format == replyaudit.Cases {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s Malformed rows: %d.\n", replyaudit.CasesNotice, summary.Malformed)
	}
	if f.export != "" && summary.Corroborated+summary.Contradicted+summary.NotObservable == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), `No row has a "call_id", so nothing was compared with the evidence.`)
	}
	switch {
	case !audit.HasObjects():
		return unusable("no row of %s is a JSON object: write one a line, or an array of them", path)
	case !summary.OK():
		return exit(exitFailed, nil)
	}
	return nil
}

func (f *auditRepliesFlags) options() (o replyaudit.Options, err error) {
	if f.vocabulary != "" {
		o.Vocabulary, err = readFile(f.vocabulary, replyaudit.ParseVocabulary)
	}
	if err != nil || f.export == "" {
		return o, err
	}
	keys, err := readFile(f.key, evidence.ReadKeys)
	o.Evidence = func(observe func(*evidence.Event)) (bool, error) {
		return readFile(f.export, func(r io.Reader) (bool, error) { return replyaudit.Verified(r, keys)(observe) })
	}
	return o, err
}

// openRereadable opens path, or stdin for "-". A pipe can be read only once, so
// it is copied to a temporary file. Unless it fails, the caller must call done.
func openRereadable(path string, stdin io.Reader) (file *os.File, done func() error, err error) {
	source := stdin
	if path != stdio {
		file, err := os.Open(path)
		if err != nil {
			return nil, nil, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, file.Close, nil
		}
		defer file.Close()
		source = file
	}
	file, done, err = disk.Scratch("")
	if err != nil {
		return nil, nil, err
	}
	if _, err := io.Copy(file, source); err != nil {
		return nil, nil, errors.Join(err, done())
	}
	return file, done, nil
}
