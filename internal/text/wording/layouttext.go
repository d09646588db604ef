package wording

import (
	"strings"

	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/text"
)

// Lines writes a section as visible text, for a terminal or a chat. Each line that has
// the agent's text stands behind the margin. Of each value and text, it writes at most that
// many lines, or with 0 all. It reports whether it left any off.
func (s Section) Lines(margin string, most int) (lines []string, cut bool) {
	const bytesPerLine = 200
	start := func(s string) (string, int) {
		if most == 0 {
			return s, 0
		}
		return Start(s, most, most*bytesPerLine)
	}
	lines = []string{s.Title}
	if s.Subject != "" {
		lines[0] += " " + text.Line(Quote(text.Clip(120, s.Subject)))
	}
	for _, item := range s.Items {
		value, valueRest := start(item.Value)
		block, blockRest := start(item.Text)
		if item.Kind == body.String && strings.Contains(value, "\n") {
			value, block = "", value
		} else if item.Kind == body.String {
			value = Quote(value)
		}
		head := item.Label
		if head == "" {
			head = plainName(item.Name)
		}
		if head += ":"; item.Badge != "" {
			head += " [" + item.Badge + "]"
		}
		lines = append(lines, margin+text.Line(strings.TrimSuffix(head+" "+value, " ")))
		if item.Note != "" {
			lines = append(lines, margin+"  "+item.Note)
		}
		for _, line := range blockLines(block) {
			lines = append(lines, margin+line)
		}
		for _, line := range ChangeLines(item.Diff) {
			lines = append(lines, margin+"  ┆ "+line)
		}
		if rest := valueRest + blockRest; rest > 0 {
			lines, cut = append(lines, margin+"  … and "+Plural(rest, "more byte")), true
		}
	}
	if s.Note != "" {
		lines = append(lines, s.Note)
	}
	return lines, cut
}

// Encoded names the strings that can be decoded, as in `Base64 or JSON is in "raw".` It is empty if there are none.
func (l *Layout) Encoded() string {
	var names []string
	for _, s := range l.Decoded[:min(len(l.Decoded), placesNamed)] {
		names = append(names, Quote(s.Subject))
	}
	if names == nil {
		return ""
	}
	list := strings.Join(names, ", ")
	if more := len(l.Decoded) - len(names); more > 0 {
		list += " and " + Count(more) + " more"
	}
	return "Base64 or JSON is in " + list + "."
}
