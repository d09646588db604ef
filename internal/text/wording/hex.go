package wording

import (
	"fmt"
	"sort"
	"strings"
)

// HexRow is sixteen bytes, in two halves that a phone can stack.
type HexRow struct{ Offset, Left, Right, Text string }

// Hex returns the rows for a stretch of the exact content. A secret's bytes keep their places, as dots.
func (v *View) Hex(from, to int) (rows []HexRow) {
	data := v.Exact.Content()
	spans := v.Spans[sort.Search(len(v.Spans), func(i int) bool { return v.Spans[i].End > from }):]
	for start := from; start < to; start += 16 {
		var digits []string
		var letters strings.Builder
		for at := start; at < min(to, start+16); at++ {
			if len(spans) > 0 && spans[0].End <= at {
				spans = spans[1:]
			}
			digit, letter := fmt.Sprintf("%02x", data[at]), rune(data[at])
			if len(spans) > 0 && spans[0].Start <= at {
				digit, letter = "••", '•'
			} else if letter < ' ' || letter > '~' {
				letter = '.'
			}
			digits = append(digits, digit)
			letters.WriteRune(letter)
		}
		half := min(8, len(digits))
		rows = append(rows, HexRow{fmt.Sprintf("%08x", start), strings.Join(digits[:half], " "), strings.Join(digits[half:], " "), letters.String()})
	}
	return rows
}

// String is the row as hexdump -C writes it.
func (r HexRow) String() string {
	return fmt.Sprintf("%s  %-23s  %-23s  |%s|", r.Offset, r.Left, r.Right, r.Text)
}
