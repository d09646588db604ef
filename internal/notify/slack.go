package notify

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// Slack allows 3,000 characters in a section, and ten fields of 2,000. These
// are bytes after escaping, so they hold however Slack counts.
const (
	maxSection = 3000
	maxField   = 400
	cutMark    = "… (cut: the call's page has it all)"
)

var headlines = map[approval.State]string{
	approval.Pending:  "Approval needed",
	approval.Approved: "Approved",
	approval.Rejected: "Rejected",
	approval.Revoked:  "Revoked",
	approval.Expired:  "Expired",
	approval.Unknown:  "Outcome unknown",
}

// inert matches a name that can't mention, link or format even where Slack reads markup.
var inert = regexp.MustCompile(`^[A-Za-z0-9]{1,24}([_-][A-Za-z0-9]{1,24}){0,4}$`)

// slackMessage puts whatever an agent or a person wrote in plain_text objects,
// in which Slack reads no markup. The only link is the call's page.
func slackMessage(n *notice) *slack.WebhookMessage {
	d := &n.Data
	summary := headlines[n.state] // which is also what a phone shows
	if inert.MatchString(d.Tool) {
		summary += ": " + d.Tool
	}
	if inert.MatchString(d.Agent) {
		summary += " from " + d.Agent
	}
	blocks := []slack.Block{slack.NewSectionBlock(markup("*"+summary+"*"), nil, nil)}
	paragraph := func(text string) { blocks = append(blocks, slack.NewSectionBlock(plain(text, maxSection), nil, nil)) }
	if d.SummaryText != "" {
		paragraph(text.Line(d.SummaryText))
	}
	blocks = append(blocks, slack.NewSectionBlock(nil, slackFields(n), nil))
	if d.Reason != "" {
		paragraph("Reason: " + text.Line(d.Reason))
	}
	switch {
	case n.state == approval.Unknown:
		paragraph(wording.MayHaveRun)
	case n.state == approval.Pending && d.RunsOnApproval:
		paragraph(wording.RunsOnApproval(d.ApprovalsNeeded))
	case n.state == approval.Approved && d.RunsOnApproval:
		paragraph(wording.GateWillSend)
	}
	if d.ToolDefinition != nil {
		paragraph(slackClaims(d.ToolDefinition))
	}
	if a := d.Arguments; a != nil {
		for _, p := range slackRequest(wording.Read(a.call)) {
			paragraph(p)
		}
	} else if d.ArgumentsOmitted == tooLarge {
		paragraph("The arguments are too large to show here.")
	}

	action := "Open the call"
	if n.state == approval.Pending {
		action = "Review and decide"
	}
	link := "<" + strings.ReplaceAll(slackEscaper.Replace(d.ReviewURL), "|", "%7C") + "|" + action + ">"
	if !d.ExpiresAt.IsZero() {
		link += fmt.Sprintf(" before <!date^%d^{date_short_pretty} {time}|%s UTC>", d.ExpiresAt.Unix(), d.ExpiresAt.UTC().Format(time.DateTime))
	}
	blocks = append(blocks, slack.NewSectionBlock(markup(link), nil, nil))
	return &slack.WebhookMessage{
		Text: summary, Blocks: &slack.Blocks{BlockSet: blocks}, UnfurlLinks: new(false), UnfurlMedia: new(false),
	}
}

// slackRequest returns paragraphs, each of which may be cut.
func slackRequest(v *wording.View) []string {
	c := v.Call
	paragraphs := []string{"Request: " + text.Line(c.Method+" "+c.URL)}
	quoted := func(title string, lines []string) {
		if lines != nil {
			paragraphs = append(paragraphs, title+"\n│ "+strings.Join(lines, "\n│ "))
		}
	}
	// What a cut would hide comes first.
	var further []string
	for _, sentence := range v.OutOfSight().Sentences() {
		further = append(further, text.Line(sentence))
	}
	quoted("Read to the end before you decide:", further)
	quoted("Edited by an approver:", wording.ChangeLines(v.Edit()))
	replacements, _ := v.Replacements()
	quoted("Replacements. "+wording.ReplacementsCaveat, wording.ChangeLines(replacements))
	quoted("Fields:", v.FieldLines())
	title := "Body, as the agent wrote it"
	if c.Decoded != nil && c.Decoded.Error == "" {
		title = "Body, " + wording.DecodedFrom(c.Decoded, c.Body)
	}
	layout := v.LayOut()
	if laidOut := slackLayout(layout); laidOut != "" {
		paragraphs = append(paragraphs, laidOut)
	}
	if v.Body().Format == body.Binary {
		paragraphs = append(paragraphs, "The body is "+wording.Plural(len(v.Exact.Content()), "byte")+" of binary data, which the call's page has.")
	} else if len(c.Body) > 0 {
		// Each line is marked, so that none can pass for the gate's own words.
		paragraphs = append(paragraphs, title+":\n│ "+strings.ReplaceAll(text.Visible(string(c.Content())), "\n", "\n│ "))
	}
	if n := len(v.Secrets); n > 0 {
		paragraphs = append(paragraphs, "Masked: "+wording.Plural(n, "secret")+". The tool gets the real values.")
	}
	return paragraphs
}

func slackFields(n *notice) (fields []*slack.TextBlockObject) {
	d := &n.Data
	add := func(label, value string) {
		if value != "" {
			fields = append(fields, plain(label+": "+text.Line(value), maxField))
		}
	}
	add("Agent", d.Agent)
	add("Tool", d.Tool)
	add("Gate", d.Gate)
	add("Call", d.Ref)
	add("Rule", d.Rule)
	if n.state == approval.Pending {
		add("Approvals", fmt.Sprintf("%d of %d", len(d.Approvers), d.ApprovalsNeeded)+wording.From(d.From))
	}
	if d.Revision > 1 {
		add("Edited", fmt.Sprint("revision ", d.Revision))
	}
	add("Approved by", strings.Join(d.Approvers, ", "))
	if n.state != approval.Expired {
		add(headlines[n.state]+" by", d.By)
	}
	return fields
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// markup is for the gate's own words. Verbatim keeps Slack from finding links and mentions in them.
func markup(text string) *slack.TextBlockObject {
	return &slack.TextBlockObject{Type: slack.MarkdownType, Text: text, Verbatim: true}
}

// plain escapes s, and says so if it had to cut it to limit bytes.
func plain(s string, limit int) *slack.TextBlockObject {
	s = slackEscaper.Replace(s)
	if len(s) > limit {
		s, _ = text.Cut(s, limit-len(cutMark))
		if entity := strings.LastIndexByte(s, '&'); entity > strings.LastIndexByte(s, ';') {
			s = s[:entity]
		}
		s += cutMark
	}
	return &slack.TextBlockObject{Type: slack.PlainTextType, Text: s, Emoji: new(false)}
}
