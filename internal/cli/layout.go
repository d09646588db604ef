package cli

import (
	"strings"

	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// layoutLines is how much of each file or message is printed without --decode.
const layoutLines = 40

// layout writes what the gate reads in the request. With decode, it also writes what is encoded in its strings, and whole files.
func (d *description) layout(l *wording.Layout) {
	most := layoutLines
	if d.decode {
		most = 0
	}
	if d.sections(l.Sections, most) {
		d.WriteString("To read each text to its end, run show --decode.\n")
	}
	switch {
	case l.Decoded == nil:
	case d.decode:
		d.sections(l.Decoded, most)
		d.WriteString(wording.DecodedCaveat + "\n")
	default:
		d.WriteString(text.Line(l.Encoded()) + " To read it, run show --decode.\n")
	}
}

func (d *description) sections(sections []wording.Section, most int) (anyCut bool) {
	for _, s := range sections {
		lines, cut := s.Lines("  │ ", most)
		d.WriteString("\n" + strings.Join(lines, "\n") + "\n")
		anyCut = anyCut || cut
	}
	return anyCut
}
