// Package wording puts a call into words: where it stands, what it needs, what
// has happened to it, and what in its request could mislead an approver. The
// console's pages, the terminal and chat messages all use it.
//
// What it returns is plain text that may quote an agent or a person. The caller
// makes that safe for its medium, as package text does for a terminal.
package wording

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Count writes 12345 as 12,345.
func Count(n int) string { return humanize.Comma(int64(n)) }

// Plural writes a count of things, as in "1 byte" or "2,048 bytes".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Span writes a length of time in the largest unit of which it has two, as in
// "90m". The console's script does the same, to keep a page's times fresh.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}

// Label writes a code such as NOT_OBSERVABLE as "Not observable".
func Label(code any) string {
	return Capitalize(strings.ToLower(strings.ReplaceAll(fmt.Sprint(code), "_", " ")))
}

// Sentence makes one of a clause, such as an error's text.
func Sentence(clause any) string { return Capitalize(strings.TrimSpace(fmt.Sprint(clause))) + "." }

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
}

// Capitalize makes the first letter a capital.
func Capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToUpper(s[:size]) + s[size:]
}
