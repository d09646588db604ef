package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/explain"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// maxExplained bounds a config or a body that explain reads.
const maxExplained = 64 << 20

type explainFlags struct {
	config, cases     string
	data, contentType string
	json              bool
	request           explain.Request
}

func explainCommand(runner Runner) *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain {METHOD URL | MCP-TOOL | --cases FILE}",
		Short: "Say which tool and rule a request would meet, or test a policy",
		Long: `Say what a gate would make of a request, and why. It needs no server and no secrets.

With --cases it tests the policy against a JSON Lines file of requests, such as
  {"method":"POST","url":"/refunds","args":{"amount":5},"expect":"allow"}
and exits with 1 if any case fails.`,
		Example: `  countersign explain POST /refunds --data '{"amount":2500}'
  countersign explain --gate github --agent coder create_issue --data @issue.json
  countersign explain --config Caddyfile --cases policy.jsonl`,
		Args: cobra.MaximumNArgs(2),
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.config, "config", "c", "Caddyfile", "the config `FILE`: a Caddyfile, or JSON if its name ends in .json")
	flags.StringVar(&f.request.Gate, "gate", "", "the gate's `NAME`, if the config has several")
	flags.StringVar(&f.request.Agent, "agent", "", "the agent's `NAME`, if the config has several")
	flags.StringVarP(&f.data, "data", "d", "", "the `BODY`, or for MCP the arguments; @FILE reads a file, and @- standard input")
	flags.StringVar(&f.contentType, "content-type", "application/json", "the body's `TYPE`")
	flags.StringVar(&f.cases, "cases", "", "test the cases in this `FILE`; - is standard input")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("cases", "data")
	cmd.MarkFlagsMutuallyExclusive("cases", "content-type")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (f.cases == "") == (len(args) == 0) {
			return unusable("give either a request, as in `explain POST /refunds`, or --cases FILE")
		}
		config, err := readFile(f.config, func(r io.Reader) (*explain.Config, error) { return f.load(runner, r) })
		if errors.Is(err, fs.ErrNotExist) {
			return unusable("%w; name the config with --config", err)
		} else if err != nil {
			return exit(exitUnusable, err)
		}
		if f.cases != "" {
			return f.test(cmd, config)
		}
		return f.explain(cmd, config, args)
	}
	return cmd
}

func (f *explainFlags) load(runner Runner, file io.Reader) (*explain.Config, error) {
	text, err := text.Decode(file)
	if err != nil {
		return nil, err
	}
	source, err := readBounded(text)
	if err == nil && !strings.HasSuffix(strings.ToLower(f.config), ".json") {
		source, err = runner.Adapt(f.config, source)
	}
	if err != nil {
		return nil, err
	}
	return explain.Load(source)
}

func readBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxExplained+1))
	if len(data) > maxExplained {
		return nil, fmt.Errorf("it is over %d MiB", maxExplained>>20)
	}
	return data, err
}

func (f *explainFlags) explain(cmd *cobra.Command, config *explain.Config, args []string) error {
	r := f.request
	if r.Args = []byte(f.data); len(args) == 1 {
		r.Tool = args[0]
	} else {
		r.Method, r.URL = args[0], args[1]
	}
	if cmd.Flags().Changed("content-type") {
		r.ContentType = &f.contentType
	}
	if path, ok := strings.CutPrefix(f.data, "@"); ok {
		file, err := openOrStdin(cmd, path)
		if err != nil {
			return exit(exitUnusable, err)
		}
		defer file.Close()
		if r.Args, err = readBounded(file); err != nil {
			return unusable("%s: %w", path, err)
		}
	}
	answer, err := config.Explain(r)
	if err != nil {
		return exit(exitUnusable, err)
	}
	if f.json {
		return printJSON(cmd.OutOrStdout(), answer)
	}
	printAnswer(cmd.OutOrStdout(), answer)
	return nil
}

func printAnswer(w io.Writer, a explain.Answer) {
	row := func(label, content string) {
		if content != "" {
			fmt.Fprintf(w, "%-8s %s\n", label, text.Line(content))
		}
	}
	row("Gate:", a.Gate)
	row("Agent:", a.Agent)
	row("Tool:", a.Tool)
	width := 0
	for _, step := range a.Tried {
		width = max(width, len(step.Rule))
	}
	label := "Rules:"
	for _, step := range a.Tried {
		if step.Result != "no match" {
			step.Result = strings.ToUpper(step.Result)
		}
		if step.If != "" {
			step.If = " `" + strings.Join(strings.Fields(step.If), " ") + "`"
		}
		row(label, fmt.Sprintf("%-*s  %-8s  %s%s", width, step.Rule, step.Result, step.Effect, step.If))
		label = ""
	}
	row("Effect:", a.Effect)
	row("Why:", a.Why)
	row("Message:", a.Message)
	if a.Approvals > 0 {
		var except []string
		if a.NotOwner != "" {
			except = []string{"the owner " + a.NotOwner}
		}
		row("Needs:", wording.Plural(a.Approvals, "approval")+wording.From(a.From, except...))
		row("Within:", a.PendingTTL+" to decide, then "+a.ApprovalTTL+" to run")
		row("Notify:", strings.Join(a.Notify, ", "))
	}
	if a.Shadow {
		row("Mode:", "shadow: the gate records what the policy says, and does not enforce it")
	}
}

func (f *explainFlags) test(cmd *cobra.Command, config *explain.Config) error {
	file, err := openOrStdin(cmd, f.cases)
	if err != nil {
		return exit(exitUnusable, err)
	}
	defer file.Close()
	report, err := config.Test(file, f.request.Gate, f.request.Agent)
	if err != nil {
		return unusable("%s: %w", f.cases, err)
	}
	if w := cmd.OutOrStdout(); f.json {
		err = printJSON(w, report)
	} else {
		printCases(w, f.cases, report)
	}
	if err == nil && report.Failed > 0 {
		return exit(exitFailed, nil)
	}
	return err
}

func printCases(w io.Writer, path string, report *explain.Report) {
	for _, c := range report.Cases {
		if len(c.Failures) > 0 {
			fmt.Fprintln(w, text.Line(fmt.Sprintf("FAIL %s:%d: %s: %s", path, c.Line, cmp.Or(c.Name, c.Answer.Tool, "request"), strings.Join(c.Failures, "; "))))
			fmt.Fprintln(w, "    ", text.Line(c.Answer.Why))
		}
	}
	if len(report.Unmatched) > 0 {
		fmt.Fprintln(w, "No case matched:", text.Line(strings.Join(report.Unmatched, ", ")))
	}
	fmt.Fprintf(w, "%d passed, %d failed.\n", report.Passed, report.Failed)
}
