package wording

import (
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
)

// Refusal is one of the gate's own answers as a single text, for a client that
// shows a model nothing else.
func Refusal(p *api.Problem) string {
	var text strings.Builder
	text.WriteString("Countersign (" + p.Code + "): " + p.Detail)
	line := func(label, value string) {
		if value != "" {
			text.WriteString("\n" + label + ": " + value)
		}
	}
	line("Reason", strings.Join(strings.Fields(p.Reason), " ")) // on one line, so it can't forge the next
	line("Review link", p.ReviewURL)
	line("Ref", p.Ref)
	line("Approved arguments", string(p.ApprovedBody))
	return text.String()
}
