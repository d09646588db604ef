package text

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// Scripts that are written together with no space between them: the "highly
// restrictive" level of Unicode Technical Standard 39.
var writtenTogether = [][]string{
	{"Latin", "Han", "Hiragana", "Katakana"},
	{"Latin", "Han", "Bopomofo"},
	{"Latin", "Han", "Hangul"},
}

// mixedScripts returns the scripts of word if they don't belong together.
func mixedScripts(word string) []string {
	var room [4]string
	scripts := room[:0]
	for _, r := range word {
		if name := scriptOf(r, scripts); name != "" && !slices.Contains(scripts, name) {
			scripts = append(scripts, name)
		}
	}
	if len(scripts) < 2 {
		return nil
	}
	for _, set := range writtenTogether {
		if !slices.ContainsFunc(scripts, func(name string) bool { return !slices.Contains(set, name) }) {
			return nil
		}
	}
	return slices.Clone(scripts)
}

// scriptOf returns "" for a character that many scripts share. It tries the
// likely ones first, since there are over 150.
func scriptOf(r rune, likely []string) string {
	switch {
	case r < utf8.RuneSelf && unicode.IsLetter(r):
		return "Latin"
	case r < utf8.RuneSelf, unicode.In(r, unicode.Common, unicode.Inherited):
		return ""
	}
	for _, name := range likely {
		if unicode.Is(unicode.Scripts[name], r) {
			return name
		}
	}
	for name, table := range unicode.Scripts {
		if unicode.Is(table, r) {
			return name
		}
	}
	return ""
}
