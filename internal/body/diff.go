package body

import (
	"github.com/countersign-proxy/countersign/internal/text"
)

// Change replaces a span of a body with other bytes.
type Change struct {
	Path       string // of the field, if the span is one
	Start, End int
	With       []byte
}

// Diff returns the changes that turn a into b: one for each field that differs
// if nothing else does, and otherwise one that spans all that differs.
func Diff(a, b Body) []Change {
	if changes, ok := diffFields(a, b); ok {
		return changes
	}
	x, y := a.Bytes, b.Bytes
	start, tail := text.Common(x, y)
	if start == len(x) && start == len(y) {
		return nil
	}
	return []Change{{Start: start, End: len(x) - tail, With: y[start : len(y)-tail]}}
}

// maxChanges is the most fields that Diff lists one by one.
const maxChanges = 200

func diffFields(a, b Body) (changes []Change, ok bool) {
	if a.Format != b.Format {
		return nil, false
	}
	var spans [][2]int
	for f := range b.Fields() {
		spans = append(spans, [2]int{f.Start, f.End})
	}
	endA, endB := 0, 0
	for f := range a.Fields() {
		if f.Index >= len(spans) {
			return nil, false
		}
		start, end := spans[f.Index][0], spans[f.Index][1]
		if string(a.Bytes[endA:f.Start]) != string(b.Bytes[endB:start]) {
			return nil, false
		}
		if with := b.Bytes[start:end]; string(f.Raw) != string(with) {
			if len(changes) == maxChanges {
				return nil, false
			}
			changes = append(changes, Change{text.Clip(1000, f.Path()), f.Start, f.End, with})
		}
		endA, endB = f.End, end
	}
	return changes, string(a.Bytes[endA:]) == string(b.Bytes[endB:])
}
