// Package text reads text as people write and save it, and shows untrusted
// text for what it really holds.
//
// [Segments] cuts text into runs that are safe to print as they are, and runs
// that would be unseen or misread. The terminal and the web pages draw from
// the same segments, so they flag the same things.
//
// It imports nothing else of this module, so every layer may use it.
package text

import (
	"fmt"
	"unicode/utf8"
)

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

// At adds a place in a file, if one is known, in the form that Caddy's own messages use.
func At(place string, err error) error {
	if place == "" {
		return err
	}
	return fmt.Errorf("%w, at %s", err, place)
}
