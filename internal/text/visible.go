package text

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Kind says why a segment needs a reader's attention.
type Kind string

// Only Plain needs none.
const (
	Plain       Kind = ""
	Control     Kind = "control"      // acts on a terminal, or breaks a line
	Direction   Kind = "direction"    // reorders the text around it
	Invisible   Kind = "invisible"    // has no width, or passes for a space
	Invalid     Kind = "invalid"      // a byte that is not UTF-8
	MixedScript Kind = "mixed-script" // a word whose letters are from several alphabets
)

// Segment is a run of text of one kind.
type Segment struct {
	Kind Kind
	Raw  string // the bytes themselves; joined, they are the input
	Text string // what to show: Raw for Plain and MixedScript, else a name such as U+202E or 0xFF
	Note string // MixedScript: the scripts, as "Latin+Cyrillic"
}

// Segments cuts s into segments. Line feeds and tabs are Plain.
func Segments(s string) iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		plain := 0 // where the Plain run that is not yet yielded starts
		flush := func(end int) bool {
			return plain == end || yield(Segment{Raw: s[plain:end], Text: s[plain:end]})
		}
		for i := 0; i < len(s); {
			seg := next(s[i:])
			end := i + len(seg.Raw)
			if seg.Kind != Plain {
				if !flush(i) || !yield(seg) {
					return
				}
				plain = end
			}
			i = end
		}
		flush(len(s))
	}
}

// next returns the word, the emoji or the single character that s starts with.
func next(s string) Segment {
	if size := emoji(s); size > 0 {
		return Segment{Raw: s[:size]}
	}
	r, size := utf8.DecodeRuneInString(s)
	if r == utf8.RuneError && size == 1 {
		return Segment{Kind: Invalid, Raw: s[:1], Text: fmt.Sprintf("0x%02X", s[0])}
	}
	if kind := kindOf(r); kind != Plain {
		return Segment{Kind: kind, Raw: s[:size], Text: fmt.Sprintf("%U", r)}
	}
	if !inWord(r) {
		return Segment{Raw: s[:size]}
	}
	word := s
	if end := strings.IndexFunc(s, func(r rune) bool { return !inWord(r) }); end >= 0 {
		word = s[:end]
		if end > 1 && s[end-1] < utf8.RuneSelf && emoji(s[end-1:]) > 0 { // its last digit is on a keycap
			word = s[:end-1]
		}
	}
	if scripts := mixedScripts(word); scripts != nil {
		return Segment{Kind: MixedScript, Raw: word, Text: word, Note: strings.Join(scripts, "+")}
	}
	return Segment{Raw: word}
}

func kindOf(r rune) Kind {
	const brailleBlank = '\u2800'
	switch {
	case r >= ' ' && r <= '~', r == '\n', r == '\t':
		return Plain
	case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp):
		return Control
	case unicode.Is(unicode.Bidi_Control, r):
		return Direction
	case !unicode.IsPrint(r), r == brailleBlank,
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector):
		return Invisible
	}
	return Plain
}

func inWord(r rune) bool {
	return (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)) && kindOf(r) == Plain
}

// Visible is s for a terminal. Each flagged character becomes its name between
// marks, as in ‹U+202E›, and a mixed word is followed by its scripts. The
// opening mark is itself written by name, so s can't forge one.
func Visible(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for seg := range Segments(s) {
		switch seg.Kind {
		case Plain:
			b.WriteString(strings.ReplaceAll(seg.Text, "‹", "‹U+2039›"))
		case MixedScript:
			b.WriteString(seg.Text + "‹" + seg.Note + "›")
		default:
			b.WriteString("‹" + seg.Text + "›")
		}
	}
	return b.String()
}

var oneLine = strings.NewReplacer("\n", "‹U+000A›", "\t", "‹U+0009›")

// Line is [Visible] for a table cell or a label: it can't start a line or a column.
func Line(s string) string { return oneLine.Replace(Visible(s)) }

// EscapeUnseen replaces each character of s that [Visible] would write by name with what escape makes of it.
func EscapeUnseen(s string, escape func(raw string) string) string {
	var b strings.Builder
	b.Grow(len(s))
	for seg := range Segments(s) {
		if seg.Kind == Plain || seg.Kind == MixedScript {
			b.WriteString(seg.Raw)
		} else {
			b.WriteString(escape(seg.Raw))
		}
	}
	return b.String()
}

// VisibleJSON writes the unseen characters of an encoded JSON text as escapes, which
// leaves its value the same.
func VisibleJSON(encoded string) string {
	return EscapeUnseen(encoded, func(raw string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(raw)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

// Kinds returns the kinds, other than Plain, that s holds, each once.
func Kinds(s string) (kinds []Kind) {
	for seg := range Segments(s) {
		if seg.Kind != Plain && !slices.Contains(kinds, seg.Kind) {
			kinds = append(kinds, seg.Kind)
		}
	}
	return kinds
}
