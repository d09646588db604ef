package cli

import (
	"fmt"
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// warnings are what the console's page would warn of, as sentences.
func warnings(c api.Call) (lines []string) {
	found, _, _ := wording.Scan(&c)
	found.ScanSpelling(&c)
	for _, w := range found {
		line := w.What + ` "` + strings.Join(w.Places, `", "`) + `"`
		if w.More > 0 {
			line += fmt.Sprintf(" and %d more", w.More)
		}
		lines = append(lines, line+".")
	}
	if len(c.Dropped) > 0 {
		lines = append(lines, "The tool will not get these headers: "+strings.Join(c.Dropped, ", ")+".")
	}
	if t := c.Twin; t != nil {
		lines = append(lines, fmt.Sprintf("An identical call, %s, started at %s: %s.", t.Ref, moment(t.StartedAt), outcome(t.State, t.Status)))
	}
	return lines
}
