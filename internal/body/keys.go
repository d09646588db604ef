package body

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Key is a member's name, and where it starts in the body.
type Key struct {
	Name string
	At   int
}

// Collision is two keys of one object that a reader may take for one: the same
// but for case, or (in JSON) the very same.
type Collision struct{ First, Second Key }

// Keys calls visit once for each key of the body, and returns the collisions among them.
func (b Body) Keys(visit func(Key)) (collisions []Collision) {
	seen := []map[string]Key{nil, {}} // by depth: the keys of the open object, by FoldCase
	b.walk(func(n Node) bool {
		if n.Key.Kind != "" && !n.Closes {
			key := Key{n.Key.Text(), n.Key.Start}
			visit(key)
			folded := FoldCase(key.Name)
			if first, found := seen[n.Depth][folded]; !found {
				seen[n.Depth][folded] = key
			} else if !n.decoder.flat() || first.Name != key.Name {
				collisions = append(collisions, Collision{first, key})
			}
		}
		if n.Opens {
			seen = append(seen[:n.Depth+1], map[string]Key{})
		}
		return true
	})
	return collisions
}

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
			err = fmt.Errorf("%w JSON: the key %.60q differs only in case from %.60q", ErrAmbiguous, key.Str, other)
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
