package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// formsOf returns the texts that give a secret away.
func formsOf(secret string) []string {
	forms := []string{secret, asciiJSON(secret), hex.EncodeToString([]byte(secret))}
	for offset := range 3 {
		// Of a longer text's base64, keep the characters that depend on the secret alone.
		shifted := append(make([]byte, offset), secret...)
		from, to := (offset*8+5)/6, len(shifted)*8/6
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			forms = append(forms, encoding.EncodeToString(shifted)[from:to])
		}
	}
	return forms
}

// asciiJSON escapes what is not ASCII, as Python's and PHP's JSON encoders do.
func asciiJSON(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// spellings lists the ways in which each byte is written.
var spellings = func() (table [256][]string) {
	// A second escape is for JSON in a JSON string, as in an MCP result, and a URL in a URL.
	escapes := []string{`%%%02X`, `%%%02x`, `%%25%02X`, `\u%04X`, `\u%04x`, `\\u%04X`, `\\u%04x`, `\x%02x`, `&#%d;`, `&#%03d;`, `&#x%X;`, `&#x%x;`}
	special := map[byte][]string{
		'/': {`\/`, `\\/`, `\\\/`}, '"': {`\"`, `\\\"`, "&quot;"}, '\\': {`\\`, `\\\\`}, '\'': {`\'`, "&apos;"}, '\t': {`\t`},
		'&': {"&amp;"}, '<': {"&lt;"}, '>': {"&gt;"}, ' ': {"+"}, '+': {" "},
	}
	for i := range table {
		c := byte(i)
		all := append([]string{string([]byte{c})}, special[c]...)
		if !isAlphanumeric(c) {
			for _, escape := range escapes {
				all = append(all, fmt.Sprintf(escape, c))
			}
		}
		slices.Sort(all)
		table[c] = slices.Compact(all)
	}
	return table
}()

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func longestSpelling(form string) (length int) {
	for i := range len(form) {
		longest := 0
		for _, spelling := range spellings[form[i]] {
			longest = max(longest, len(spelling))
		}
		length += longest
	}
	return length
}

// match returns the length of the longest spelling of form at the start of text,
// or zero. It also reports whether text ends in the middle of one.
func match(form string, text []byte) (length int, cutShort bool) {
	for length < len(form) && isAlphanumeric(form[length]) {
		if length == len(text) || text[length] != form[length] {
			return 0, length == len(text)
		}
		length++
	}

	// One spelling can begin another, as % does %25, so there may be several places to go on from.
	ends, next := append(make([]int, 0, 4), length), make([]int, 0, 4)
	for i := length; i < len(form); i++ {
		for _, at := range ends {
			for _, spelling := range spellings[form[i]] {
				n := min(len(spelling), len(text)-at)
				switch {
				case string(text[at:at+n]) != spelling[:n]:
				case n < len(spelling):
					cutShort = true
				case !slices.Contains(next, at+n):
					next = append(next, at+n)
				}
			}
		}
		if len(next) == 0 {
			return 0, cutShort
		}
		ends, next = next, ends[:0]
	}
	return slices.Max(ends), cutShort
}
