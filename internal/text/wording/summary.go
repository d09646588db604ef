package wording

import (
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/text"
)

// maxPhrase is how many bytes of one value a summary shows.
const maxPhrase = 120

// Summarize returns the summary of a call that has its arguments. Fill evaluates it, as call.Gate.Summarize does.
func Summarize(c *api.Call, fill func(*approval.Binding, []byte) []policy.SummaryPart) (summary []api.Phrase) {
	content := c.Content()
	if c.Decoded != nil && c.Decoded.Error != "" {
		content = nil
	}
	for _, part := range fill(c.Envelope(), content) {
		p := api.Phrase{Kind: api.Words, Text: part.Text}
		switch {
		case errors.Is(part.Err, policy.ErrMissing):
			p = api.Phrase{Kind: api.Missing, Text: part.Expression}
		case part.Err != nil:
			p = api.Phrase{Kind: api.Unreadable, Text: part.Expression}
		case part.Expression != "":
			p.Kind = api.Value
			p.Text, p.More = text.Cut(part.Text, maxPhrase)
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
			line.WriteString(quote(p.Text))
		}
		line.WriteString(Aside(p))
	}
	return line.String()
}

// Quotes that only look like the closing one are escaped too.
var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "“", `\“`, "”", `\”`, "″", `\″`, "＂", `\＂`)

func quote(s string) string { return fmt.Sprint(`"`, quoter.Replace(s), `"`) }
