package text

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestText(t *testing.T) {
	for name, c := range map[string]struct {
		in, want string
		kind     Kind
	}{
		"ordinary":           {"{\n\t\"a\": 1.0}", "{\n\t\"a\": 1.0}", Plain},
		"accents":            {"Zoë cafe\u0301", "Zoë cafe\u0301", Plain},
		"two languages":      {"hello мир", "hello мир", Plain},
		"Japanese":           {"iPhoneを買う", "iPhoneを買う", Plain},
		"replacement sign":   {"\ufffd", "\ufffd", Plain},
		"forged mark":        {"‹U+200B›", "‹U+2039›U+200B›", Plain},
		"escape sequence":    {"a\x1b[2Kb", "a‹U+001B›[2Kb", Control},
		"carriage return":    {"a\rb", "a‹U+000D›b", Control},
		"C1 control":         {"\u009b", "‹U+009B›", Control},
		"line separator":     {"\u2028", "‹U+2028›", Control},
		"override":           {"a\u202eb", "a‹U+202E›b", Direction},
		"zero width":         {"a\u200bb", "a‹U+200B›b", Invisible},
		"no-break space":     {"a\u00a0b", "a‹U+00A0›b", Invisible},
		"tag":                {"\U000e0041", "‹U+E0041›", Invisible},
		"blank letter":       {"a\u3164", "a‹U+3164›", Invisible},
		"variation selector": {"a\ufe01", "a‹U+FE01›", Invisible},
		"not UTF-8":          {"a\xffb", "a‹0xFF›b", Invalid},
		"look-alike":         {"to p\u0430ypal.com", "to p\u0430ypal‹Latin+Cyrillic›.com", MixedScript},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Visible(c.in); got != c.want {
				t.Errorf("Text = %q, want %q", got, c.want)
			}
			var want []Kind
			if c.kind != Plain {
				want = []Kind{c.kind}
			}
			if got := Kinds(c.in + " " + c.in); !slices.Equal(got, want) {
				t.Errorf("Kinds = %q, want %q", got, want)
			}
		})
	}
}

func TestJSON(t *testing.T) {
	got := VisibleJSON("{\n\t\"é\": \"\u009b\u202e\U000e0041\"}")
	if want := "{\n\t\"é\": " + `"\u009b\u202e\udb40\udc41"}`; got != want {
		t.Errorf("JSON = %q, want %q", got, want)
	}
}

func FuzzNothingIsLostOrHidden(f *testing.F) {
	f.Add("a\u202e\xff\n\tp\u0430y ‹")
	f.Fuzz(func(t *testing.T, s string) {
		var joined strings.Builder
		for seg := range Segments(s) {
			joined.WriteString(seg.Raw)
		}
		if joined.String() != s {
			t.Errorf("the segments of %q join to %q", s, joined.String())
		}
		line := Line(s)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("Line(%q) = %q", s, line)
		}
	})
}
