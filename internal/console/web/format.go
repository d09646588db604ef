package web

import (
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// visibleHTML is untrusted text as HTML: escaped, with what would be unseen spelled
// out, and set apart so that right-to-left letters can't reorder their neighbours.
func visibleHTML(s string) template.HTML {
	var b strings.Builder
	b.WriteString("<bdi>")
	rest := s
	for seg := range text.Segments(s) {
		rest = rest[len(seg.Raw):]
		escaped := template.HTMLEscapeString(seg.Text)
		switch {
		case seg.Kind == text.Plain:
			b.WriteString(whitespaceMarks.Replace(escaped))
		case seg.Kind == text.MixedScript:
			fmt.Fprintf(&b, `<mark class="mixed" data-scripts="%s">%s</mark>`, template.HTMLEscapeString(seg.Note), escaped)
		case seg.Raw == "\r" && strings.HasPrefix(rest, "\n"):
			b.WriteString(`<i class="cr"></i>`)
		default:
			b.WriteString(`<mark class="hidden-char">` + escaped + `</mark>`)
		}
	}
	b.WriteString("</bdi>")
	return template.HTML(b.String())
}

// foldedHTML is visibleHTML with a label in the place of each long blank.
func foldedHTML(s string) template.HTML {
	var b strings.Builder
	for piece := range wording.Fold(s) {
		b.WriteString(string(visibleHTML(piece.Text)))
		if piece.Gap != "" {
			b.WriteString(`<span class="gap blank">` + piece.Gap + `</span>`)
		}
	}
	return template.HTML(b.String())
}

// A path may break before each step. Neither character is in the markup that visibleHTML writes.
var stepBreaks = strings.NewReplacer(".", "<wbr>.", "[", "<wbr>[")

// pathHTML is visibleHTML for the path of a field.
func pathHTML(s string) template.HTML {
	return template.HTML(stepBreaks.Replace(string(visibleHTML(s))))
}

// Line ends and tabs are ordinary, so they get a quiet mark from the style sheet.
var whitespaceMarks = strings.NewReplacer("\n", "<i class=\"lf\"></i>\n", "\t", "<i class=\"tab\"></i>\t")

const stampLayout = "2 Jan 2006, 15:04:05 UTC"

func timeTag(t time.Time, kind, label string) template.HTML {
	return template.HTML(fmt.Sprintf(`<time class="%s" datetime="%s" title="%s">%s</time>`,
		kind, t.UTC().Format(time.RFC3339), t.UTC().Format(stampLayout), label))
}

func ago(t time.Time) template.HTML   { return timeTag(t, "ago", wording.Span(time.Since(t))+" ago") }
func left(t time.Time) template.HTML  { return timeTag(t, "left", wording.Span(time.Until(t))+" left") }
func stamp(t time.Time) template.HTML { return timeTag(t, "stamp", t.UTC().Format(stampLayout)) }

func callPath(ref string) string { return "/calls/" + url.PathEscape(ref) }

// routeBeside is the call's route, if that says more than its name: a path often holds an argument.
func routeBeside(c *api.Call) string {
	if c.MCP || wording.Name(c) == wording.Route(c) {
		return ""
	}
	return text.Clip(80, wording.Route(c))
}
