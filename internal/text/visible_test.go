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
		"emoji":              {"Thanks ❤\ufe0f 1\ufe0f\u20e3", "Thanks ❤\ufe0f 1\ufe0f\u20e3", Plain},
		"joined emoji":       {"👩🏽\u200d⚕\ufe0f🏳\ufe0f\u200d🌈", "👩🏽\u200d⚕\ufe0f🏳\ufe0f\u200d🌈", Plain},
		"flag of Wales":      {tagFlag("gbwls"), tagFlag("gbwls"), Plain},
		"tags after a flag":  {blackFlag + "\U000e0041\U000e007f", blackFlag + "‹U+E0041›‹U+E007F›", Invisible},
		"two selectors":      {"❤\ufe0f\ufe0f", "❤\ufe0f‹U+FE0F›", Invisible},
		"data in a selector": {"❤\U000e0151", "❤‹U+E0151›", Invisible},
		"selector in a word": {"pay\ufe0fpal 1\ufe0f0", "pay‹U+FE0F›pal 1‹U+FE0F›0", Invisible},
		"joiner after emoji": {"❤\u200da", "❤‹U+200D›a", Invisible},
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
		for _, flag := range tagFlags {
			line = strings.ReplaceAll(line, flag, "")
		}
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) && r != joiner }) {
			t.Errorf("Line(%q) = %q", s, line)
		}
	})
}
