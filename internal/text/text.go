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

// Common returns how many bytes a and b share at their start and, after those, at
// their end. Neither stretch splits a character.
func Common[T string | []byte](a, b T) (head, tail int) {
	shorter := min(len(a), len(b))
	for head < shorter && a[head] == b[head] {
		head++
	}
	for head > 0 && head < len(a) && !utf8.RuneStart(a[head]) {
		head--
	}
	for tail < shorter-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(a[len(a)-tail]) {
		tail--
	}
	return head, tail
}

// At adds a place in a file, if one is known, in the form that Caddy's own messages use.
func At(place string, err error) error {
	if place == "" {
		return err
	}
	return fmt.Errorf("%w, at %s", err, place)
}
