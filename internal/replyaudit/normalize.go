package replyaudit

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// lookalikes maps Cyrillic letters to the Latin ones that they pass for, and
// typographic apostrophes to the plain one.
var lookalikes = func() map[rune]rune {
	m := map[rune]rune{}
	latin := []rune("aeopcyxijsdhqwkmtABEKMHOPCTYXIJS''")
	for i, r := range []rune("аеорсухіјѕԁһԛԝкмтАВЕКМНОРСТУХІЈЅ’ʼ") {
		m[r] = latin[i]
	}
	return m
}()

// skeleton maps words that look alike to one spelling. It replaces compatibility
// forms and lookalike letters, and drops format characters.
func skeleton(s string) string {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return strings.Map(skeletonRune, norm.NFKC.String(s))
		}
	}
	return s
}

func skeletonRune(r rune) rune {
	if unicode.Is(unicode.Cf, r) {
		return -1
	}
	if latin, ok := lookalikes[r]; ok {
		return latin
	}
	return r
}

// normalize writes a key or a name in snake case: sendEmail, SEND-EMAIL and
// "Send email." are all send_email.
func normalize(s string) string {
	if isSnakeCase(s) {
		return s
	}
	var b strings.Builder
	b.Grow(len(s) + 4)
	var gap, afterLower bool
	for _, r := range skeleton(s) {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			gap = true
			continue
		}
		if b.Len() > 0 && (gap || afterLower && unicode.IsUpper(r)) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
		gap, afterLower = false, unicode.IsLower(r)
	}
	return b.String()
}

func isSnakeCase(s string) bool {
	for i := range len(s) {
		c := s[i]
		inner := c == '_' && i > 0 && i < len(s)-1 && s[i-1] != '_'
		if !inner && !isDigit(c) && (c < 'a' || c > 'z') {
			return false
		}
	}
	return true
}

// table makes a lookup from lists of words.
func table[T comparable](lists map[T]string) map[string]T {
	m := map[string]T{}
	for v, list := range lists {
		for _, word := range strings.Fields(list) {
			m[word] = v
		}
	}
	return m
}

func set(list string) map[string]bool { return table(map[bool]string{true: list}) }
