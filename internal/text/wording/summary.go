package wording

import (
	"errors"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/mask"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/text"
)

// maxPhrase is how many bytes of one value a summary shows.
const maxPhrase = 120

// Summarize returns the call's summary. Fill evaluates it, as call.Gate.Summarize does.
func (v *View) Summarize(fill func(*approval.Binding, []byte) []policy.SummaryPart) (summary []api.Phrase) {
	// Fill is given masked values, so that no expression can take a secret apart. It is given
	// the exact path and files, which say what the tool is and have sizes and digests.
	envelope := v.Call.Envelope()
	_, envelope.Path, _ = v.Exact.Target()
	content := mask.Apply(v.Exact.Content(), slices.DeleteFunc(slices.Clone(v.Spans), func(s mask.Span) bool { return s.Opaque }))
	if d := v.Exact.Decoded; d != nil && d.Error != "" {
		content = nil
	}
	for _, part := range fill(envelope, content) {
		p := api.Phrase{Kind: api.Words, Text: part.Text}
		switch {
		case errors.Is(part.Err, policy.ErrMissing):
			p = api.Phrase{Kind: api.Missing, Text: part.Expression}
		case part.Err != nil:
			p = api.Phrase{Kind: api.Unreadable, Text: part.Expression}
		case part.Expression != "":
			p.Kind = api.Value
			p.Text, p.More = text.Cut(v.Masker.Again("summary", part.Text), maxPhrase)
		}
		summary = append(summary, p)
	}
	return summary
}

// Aside is what the gate itself says in the place of a phrase, or after it. It may be empty.
func Aside(p api.Phrase) string {
	switch {
	case p.Kind == api.Missing:
		return "(no " + p.Text + ")"
	case p.Kind == api.Unreadable:
		return "(can’t read " + p.Text + ")"
	case p.More > 0:
		return "(+" + Plural(p.More, "byte") + ")"
	}
	return ""
}

// Summary is a summary as one line, with each value in quotes that it can't close.
func Summary(summary []api.Phrase) string {
	var line strings.Builder
	for _, p := range summary {
		switch p.Kind {
		case api.Words:
			line.WriteString(p.Text)
		case api.Value:
			line.WriteString(Quote(p.Text))
		}
		line.WriteString(Aside(p))
	}
	return line.String()
}

// Quotes that only look like the closing one are escaped too.
var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "“", `\“`, "”", `\”`, "″", `\″`, "＂", `\＂`)

// Quote puts the agent's text in quotes that it can't close.
func Quote(s string) string { return `"` + quoter.Replace(s) + `"` }
