package cli

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/text"
)

const whyNoArguments = "only approvers see arguments, only until the call ends, and not if it was approved by its digest alone"

// description is a call as text. Whatever an agent wrote is either kept to one
// line or set behind a margin, so it can't pass for one of our own lines.
type description struct{ strings.Builder }

// describe ends with the digests, the warnings and why the call can't run, which
// a long body would otherwise push off the screen.
func describe(c api.Call, now time.Time) string {
	var d description
	d.facts(c, now)
	d.history(c)
	d.WriteString("\n")
	d.request(c)
	d.WriteString("\n")
	d.row("SHA-256", c.SHA256)
	d.row("Binding", c.Binding)
	for _, warning := range warnings(c) {
		d.row("Warning", warning)
	}
	d.row("Barred", c.Barred)
	return d.String()
}

// row writes nothing for an empty value.
func (d *description) row(label, value string) {
	if value != "" {
		fmt.Fprintf(d, "%-10s %s\n", label, text.Line(value))
	}
}

func (d *description) facts(c api.Call, now time.Time) {
	state := c.State
	if !c.ExpiresAt.IsZero() {
		state += ", expires in " + roughly(c.ExpiresAt.Sub(now))
	}
	if c.Waiting {
		state += "; the agent is waiting"
	}
	if c.By != "" {
		state += " by " + c.By
	}
	d.row("Call", c.Ref)
	d.row("State", state)
	d.row("Reason", c.Reason)
	d.row("Agent", c.Agent)
	d.row("Call ID", c.CallID)
	d.row("Gate", c.Gate)
	d.row("Tool", cmp.Or(c.Tool, "(unlisted)"))
	d.row("Opened", moment(c.CreatedAt))
	d.row("Continues", earlierRound(c))
	d.row("Rule", c.Rule)
	d.row("Needs", needs(c))
	d.row("Review", c.ReviewURL)
}

func earlierRound(c api.Call) string {
	r := c.Earlier
	if r == nil {
		return c.Continues
	}
	arguments, by := "the same", "allowed by a rule"
	if r.SHA256 != c.SHA256 {
		arguments = "OTHER"
	}
	if len(r.Approvers) > 0 {
		by = "approved by " + strings.Join(r.Approvers, ", ")
	}
	return fmt.Sprintf("%s, which ran at %s with %s arguments, %s, and asked for more input", c.Continues, moment(r.StartedAt), arguments, by)
}

func needs(c api.Call) string {
	if c.ApprovalsNeeded == 0 {
		return "no approver: a rule allows it"
	}
	text := counted(c.ApprovalsNeeded, "approval")
	if len(c.From) > 0 {
		text += " from " + strings.Join(c.From, " or ")
	}
	if c.NotOwner {
		text += ", not from the agent's owner"
	}
	return text
}

func (d *description) history(c api.Call) {
	for _, v := range c.Votes {
		text := "by " + v.Approver + " at " + moment(v.At)
		if v.Delegate != "" {
			text += ", on the word of " + v.Delegate
		}
		if v.Reason != "" {
			text += ": " + v.Reason
		}
		d.row("Approved", text)
	}
	for _, r := range c.Refusals {
		d.row("Refused", fmt.Sprintf("%s at %s: %s", counted(max(r.Count, 1), "request"), moment(r.At), r.Code))
	}
	for _, a := range c.Attempts {
		text := outcome(cmp.Or(a.Outcome, "running"), a.Status)
		if a.IsError {
			text += ", with an error"
		} else if a.Accepted {
			text += ", accepted as a task whose result was not seen"
		}
		d.row("Attempt", fmt.Sprintf("%d at %s: %s", a.Attempt, moment(a.StartedAt), text))
	}
}

func (d *description) request(c api.Call) {
	d.WriteString("Request\n")
	d.quoted(text.Line(c.Method + " " + c.URL))
	for _, f := range c.Fields {
		name := f.Name
		if f.Namespace != approval.Header {
			name = "(" + f.Namespace + ") " + name
		}
		d.quoted(text.Line(name + ": " + string(f.Value)))
	}
	if c.Body == nil {
		fmt.Fprintf(d, "The query, headers and body are not available: %s.\n", whyNoArguments)
		return
	}
	title := "Body"
	if c.MCP {
		title = "Arguments"
	}
	if c.ProposedBody != nil {
		d.body(title+" as the agent proposed", c.ProposedBody)
		title += fmt.Sprintf(" as edited (revision %d)", c.Revision)
	}
	d.body(title, c.Body)
}

func (d *description) body(title string, payload []byte) {
	fmt.Fprintf(d, "%s, %s\n", title, counted(len(payload), "byte"))
	switch body.New(payload, "").Format {
	case body.Empty:
	case body.Binary:
		d.quoted(strings.TrimSuffix(hex.Dump(payload), "\n"))
	default:
		d.quoted(text.Visible(string(payload)))
	}
}

func (d *description) quoted(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		d.WriteString("  │ " + line + "\n")
	}
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func outcome(word string, status int) string {
	if status == 0 {
		return word
	}
	return fmt.Sprintf("%s, HTTP %d", word, status)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
