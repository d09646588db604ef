package web

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/internal/text"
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

// Line ends and tabs are ordinary, so they get a quiet mark from the style sheet.
var whitespaceMarks = strings.NewReplacer("\n", "<i class=\"lf\"></i>\n", "\t", "<i class=\"tab\"></i>\t")

// count writes 12345 as 12,345.
func count(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// span writes a length of time in its largest unit. console.js does the same
// to keep it fresh.
func span(d time.Duration) string {
	switch s := int(max(d, 0).Seconds()); {
	case s < 60:
		return fmt.Sprint(s, " s")
	case s < 60*60:
		return fmt.Sprint(s/60, " min")
	case s < 48*60*60:
		return fmt.Sprint(s/60/60, " h")
	default:
		return fmt.Sprint(s/60/60/24, " d")
	}
}

const stampLayout = "2 Jan 2006, 15:04:05 UTC"

func timeTag(t time.Time, kind, label string) template.HTML {
	t = t.UTC()
	return template.HTML(fmt.Sprintf(`<time class="%s" datetime="%s" title="%s">%s</time>`,
		kind, t.Format(time.RFC3339), t.Format(stampLayout), label))
}

func ago(t time.Time) template.HTML   { return timeTag(t, "ago", span(time.Since(t))+" ago") }
func left(t time.Time) template.HTML  { return timeTag(t, "left", span(time.Until(t))+" left") }
func stamp(t time.Time) template.HTML { return timeTag(t, "stamp", t.UTC().Format(stampLayout)) }

// tone is the class that colours a call's state or a check's outcome.
func tone(word any) string {
	switch fmt.Sprint(word) {
	case "responded", "PASS":
		return "ok"
	case "approved", "running":
		return "info"
	case "pending", "NOT_OBSERVABLE", "UNPARSEABLE", "AMBIGUOUS":
		return "warn"
	case "rejected", "revoked", "unknown", "FAIL", "MALFORMED":
		return "bad"
	}
	return "plain"
}

// label writes a code such as NOT_OBSERVABLE as "Not observable".
func label(code any) string {
	s := strings.ToLower(strings.ReplaceAll(fmt.Sprint(code), "_", " "))
	if s == "" {
		return ""
	}
	return strings.ToUpper(s[:1]) + s[1:]
}
