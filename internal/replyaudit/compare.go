package replyaudit

// compare notes in the row how got differs from want. Members that only got
// has are warnings, at any depth.
func (r *Row) compare(want, got *value, at path) {
	switch {
	case want.kind != got.kind:
		r.problem("%s: expected %s (%s), got %s (%s)", at, clip(want.raw), want.kind, clip(got.raw), got.kind)
	case want.kind == object:
		r.compareMembers(want, got, at)
	case want.kind == array && len(want.items) == len(got.items):
		for i := range want.items {
			r.compare(&want.items[i], &got.items[i], at.child(got, i))
		}
	case want.kind == array || !sameScalar(want, got):
		r.problem("%s: expected %s, got %s", at, clip(want.raw), clip(got.raw))
	}
}

func (r *Row) compareMembers(want, got *value, at path) {
	unmatched := make(map[string]*value, 8)
	for i := range got.items {
		unmatched[got.items[i].key] = &got.items[i]
	}
	for i := range want.items {
		w := &want.items[i]
		g, ok := unmatched[w.key]
		if !ok {
			r.problem("%s: missing, expected %s", at.member(w.key), clip(w.raw))
			continue
		}
		delete(unmatched, w.key)
		r.compare(w, g, at.member(w.key))
	}
	for i := range got.items {
		if key := got.items[i].key; unmatched[key] != nil {
			r.warn("%s: extra field", at.member(key))
		}
	}
}

func sameScalar(a, b *value) bool {
	switch a.kind {
	case number:
		return a.float() == b.float()
	case str:
		return a.str == b.str
	default:
		return a.raw == b.raw
	}
}
