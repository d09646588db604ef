package body

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// CheckCase refuses an object in which two keys differ only in case, or in
// which a key differs only in case from one of the names that the caller
// reads. Some parsers, Go's among them, would take one for the other.
// It looks at one level only, and accepts anything that is not an object.
func CheckCase(object gjson.Result, names ...string) (err error) {
	if !object.IsObject() {
		return nil
	}
	seen := make(map[string]string, 8)
	for _, name := range names {
		seen[FoldCase(name)] = name
	}
	object.ForEach(func(key, _ gjson.Result) bool {
		folded := FoldCase(key.Str)
		if other, found := seen[folded]; found && other != key.Str {
			err = fmt.Errorf("%w: the key %.60q differs only in case from %.60q", ErrAmbiguous, key.Str, other)
		}
		seen[folded] = key.Str
		return err == nil
	})
	return err
}

// FoldCase maps strings that differ only in case to the same string. It joins
// all that Unicode's simple folding does, and also the Turkish i's, which
// parsers that compare upper or lower case join.
func FoldCase(s string) string {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return strings.Map(foldRune, s)
		}
	}
	return strings.ToLower(s)
}

func foldRune(r rune) rune {
	least := r
	for next := unicode.SimpleFold(r); next != r; next = unicode.SimpleFold(next) {
		least = min(least, next)
	}
	return unicode.ToLower(unicode.ToUpper(least))
}

// IsJSON reports whether a Content-Type says that the body is JSON:
// application/json, text/json, or a type that ends in +json.
func IsJSON(contentType string) bool {
	media, _, _ := strings.Cut(contentType, ";")
	media = strings.ToLower(strings.TrimSpace(media))
	return media == "application/json" || media == "text/json" || strings.HasSuffix(media, "+json")
}
