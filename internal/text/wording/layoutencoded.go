package wording

import (
	"encoding/base64"
	"strings"
	"unicode"

	"github.com/countersign-proxy/countersign/internal/body"
)

// Limits on what is decoded in one request.
const (
	maxEncoded       = 50
	maxEncodingDepth = 3 // as of base64 in JSON in base64
)

// DecodedCaveat stands beside all that was decoded from a string.
const DecodedCaveat = "The gate decoded this for you, on a guess. The tool gets the string as it was sent, and may read it in another way."

// decodeAll adds a section for each string that holds JSON or base64.
func (v *View) decodeAll(l *Layout, all texts, depth int) {
	for name, value := range all {
		if len(l.Decoded) == maxEncoded {
			l.Decoded[maxEncoded-1].Note = "No string after this one was decoded."
			return
		}
		s, inside := v.decode(name, value)
		if s.Title == "" {
			continue
		}
		if l.Decoded = append(l.Decoded, s); depth < maxEncodingDepth {
			v.decodeAll(l, stringsOf(body.New([]byte(inside), "application/json"), s.Subject+" → "), depth+1)
		}
	}
}

// decode returns a section with no title if the masked value is not encoded. It also returns the text that it holds.
func (v *View) decode(name func() string, value string) (s Section, inside string) {
	if start := strings.TrimLeft(value, " \t\r\n"); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") {
		if !body.New([]byte(value), "application/json").HasFields() {
			return s, ""
		}
		s = Section{Title: "Decoded from the JSON in", Subject: shortName(name)}
		s.addFields("", []byte(value))
		for i, item := range s.Items {
			// An escape may have hidden a secret from the masking of the whole string.
			s.Items[i].Name, s.Items[i].Value = v.Masker.Again(s.Subject, item.Name), v.Masker.Again(s.Subject, item.Value)
		}
		return s, value
	}
	content := fromBase64(value)
	if content == nil {
		return s, ""
	}
	s = Section{Title: "Decoded from the base64 in", Subject: shortName(name)}
	note, masked := v.file(s.Subject+", decoded", content)
	s.Items = []Item{{Label: "Content", Note: withDigest(note, content), Text: masked}}
	return s, masked
}

func shortName(name func() string) string { return endOf(name(), 120) }

// fromBase64 returns nil unless s is base64, or a data URL of it. Many words and
// IDs are that by chance, so a short one counts only if it holds text.
func fromBase64(s string) []byte {
	const shortest, shortestBinary = 8, 128
	head, data, isURL := strings.Cut(s[:min(len(s), 200)], ";base64,")
	if isURL = isURL && strings.HasPrefix(head, "data:"); isURL {
		s = data + s[min(len(s), 200):]
	}
	if len(s) < shortest || strings.Contains(s, " ") {
		return nil
	}
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(s, "-_") {
		encoding = base64.RawURLEncoding
	}
	content, err := encoding.DecodeString(strings.TrimRight(s, "=\r\n"))
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) }
	switch {
	case err != nil || len(content) == 0:
		return nil
	case isURL, len(s) >= shortestBinary && strings.ContainsAny(s, "GHIJKLMNOPQRSTUVWXYZ+/="), len(s) >= 32 && isText(content):
		return content
	case isText(content) && !strings.ContainsFunc(string(content), func(r rune) bool { return r > unicode.MaxASCII || unprintable(r) }):
		return content
	}
	return nil
}
