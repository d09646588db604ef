package body

import (
	"fmt"
	"slices"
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
func (b Body) Keys(visit func(Key)) []Collision {
	type name struct {
		parent *step
		folded string
	}
	var collisions []Collision
	seen, reached := map[name]Key{}, -1
	for f := range b.Fields() {
		var fresh []*step
		for s := f.last; s != nil && s.at > reached; s = s.parent {
			fresh = append(fresh, s)
		}
		for _, s := range slices.Backward(fresh) {
			reached = s.at
			if s.index >= 0 {
				continue
			}
			key, n := Key{s.key, s.at}, name{s.parent, FoldCase(s.key)}
			visit(key)
			// A form repeats a key to make a list, which is no collision.
			if first, ok := seen[n]; !ok {
				seen[n] = key
			} else if !f.decoder.flat() || first.Name != key.Name {
				collisions = append(collisions, Collision{first, key})
			}
		}
	}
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
