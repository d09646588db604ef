package text

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	asText    = '\ufe0e'
	asEmoji   = '\ufe0f'
	joiner    = '\u200d'
	keycap    = "\ufe0f\u20e3"
	blackFlag = "\U0001f3f4"
)

// The only flags that tags spell and that fonts draw: England, Scotland and Wales. Other tags hide text.
var tagFlags = []string{tagFlag("gbeng"), tagFlag("gbsct"), tagFlag("gbwls")}

func tagFlag(region string) string {
	return blackFlag + strings.Map(func(r rune) rune { return 0xe0000 + r }, region+"\x7f")
}

// emoji returns the length of the emoji that s starts with, or 0. It may hold unseen characters
// that only say how it is drawn: one selector after each picture, and a joiner between two.
func emoji(s string) (size int) {
	if s[0] < utf8.RuneSelf {
		if strings.HasPrefix(s[1:], keycap) && strings.IndexByte("0123456789#*", s[0]) >= 0 {
			return 1 + len(keycap)
		}
		return 0
	}
	for _, flag := range tagFlags {
		if strings.HasPrefix(s, flag) {
			return len(flag)
		}
	}
	for at := 0; ; at += utf8.RuneLen(joiner) {
		r, n := utf8.DecodeRuneInString(s[at:])
		if !isPicture(r) {
			return size
		}
		at += n
		if r, n = utf8.DecodeRuneInString(s[at:]); r == asEmoji || r == asText || isSkinTone(r) {
			at += n
		}
		if size = at; !strings.HasPrefix(s[at:], string(joiner)) {
			return size
		}
	}
}

// isPicture is a little wider than Unicode's Extended_Pictographic, which package unicode lacks.
func isPicture(r rune) bool {
	inBlock := r >= 0x2190 && r <= 0x27bf || r >= 0x2b00 && r <= 0x2b55 || r >= 0x1f000 && r <= 0x1faff
	return inBlock && unicode.Is(unicode.So, r) || strings.ContainsRune("©®‼⁉™ℹ↔◻◼◽◾⤴⤵〰〽㊗㊙", r)
}

func isSkinTone(r rune) bool { return r >= 0x1f3fb && r <= 0x1f3ff }
