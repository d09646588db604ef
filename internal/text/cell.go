package text

import (
	"strings"
	"unicode"
)

// Cell returns s in a form that a spreadsheet shows as text. A value that it
// would run as a formula gets an apostrophe in front. Quoting is left to
// encoding/csv.
//
// A formula can also start after a semicolon, a tab or a line break, because a
// spreadsheet that splits at those ignores the quotes of a comma-separated file.
func Cell(s string) string {
	var b strings.Builder
	atStart := true
	for _, r := range s {
		if atStart && strings.ContainsRune("=+-@＝＋－＠", r) {
			b.WriteByte('\'')
		}
		b.WriteRune(r)
		switch {
		case r == ';' || r == '\t' || r == '\r' || r == '\n':
			atStart = true
		case r != '"' && !unicode.IsSpace(r) && unicode.IsGraphic(r):
			atStart = false
		}
	}
	return b.String()
}
