package text

import "unicode/utf8"

// Cut returns at most limit bytes of s, ending between characters, and how
// many bytes it left off.
func Cut(s string, limit int) (head string, rest int) {
	if len(s) <= limit {
		return s, 0
	}
	end := limit
	for end > max(0, limit-utf8.UTFMax) && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end], len(s) - end
}

// Clip shortens a label, and shows that it did.
func Clip(limit int, s string) string {
	if head, rest := Cut(s, limit); rest > 0 {
		return head + "…"
	}
	return s
}
