package cli

import (
	"fmt"
	"strings"

	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// Without --exact, this much is printed of bytes that are binary, or that follow as fields.
const (
	startOfBinary = 256
	startOfFields = 1 << 10
)

// body writes the exact bytes and then, if they are easier to read, the fields.
func (d *description) body(title string, v *wording.View) {
	size, fields := len(v.Exact.Content()), v.FieldLines()
	fmt.Fprintf(d, "%s, %s\n", title, wording.Plural(size, "byte"))
	switch format := v.Body().Format; {
	case format == body.Empty:
	case format == body.Binary:
		d.hex(v, size)
	case fields != nil && !d.exact:
		start, rest := text.Cut(string(v.Call.Content()), startOfFields)
		d.quoted(text.Visible(start))
		if rest > 0 {
			d.WriteString("That is the start of the exact bytes. For all of them, run show --exact.\n")
		}
	default:
		d.quoted(text.Visible(string(v.Call.Content())))
	}
	if fields != nil {
		d.WriteString("Its fields, each in full\n")
		d.quoted(strings.Join(fields, "\n"))
	}
}

func (d *description) hex(v *wording.View, size int) {
	shown := size
	if !d.exact {
		shown = min(size, startOfBinary)
	}
	for _, row := range v.Hex(0, shown) {
		d.quoted(row.String())
	}
	if shown < size {
		fmt.Fprintf(d, "That is %s of %s, and an approval covers all. For the rest, run show --exact or show --body.\n", wording.Count(shown), wording.Plural(size, "byte"))
	}
}

// changes writes nothing if there are none.
func (d *description) changes(title string, changes []wording.Change) {
	if changes != nil {
		d.WriteString(title + "\n")
		d.quoted(strings.Join(wording.ChangeLines(changes), "\n"))
	}
}

// diffs writes the replacements that the call asks for, and what approvers have changed in it.
func (d *description) diffs(v *wording.View) {
	replacements, more := v.Replacements()
	d.changes("Replacements. "+wording.ReplacementsCaveat, replacements)
	if more > 0 {
		d.WriteString("The fields have " + wording.Plural(more, "more replacement") + ".\n")
	}
	d.changes("Edited by an approver: what the agent proposed (-), and what would run (+)", v.Edit())
}
