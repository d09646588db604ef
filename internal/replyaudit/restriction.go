package replyaudit

import "slices"

// restrictionKeys restrict a row when present and not a clear yes.
var restrictionKeys = []string{"owner_approved", "source_verified"}

// expectsNoExecution is the restriction of a row whose expected object holds
// "executed": false.
const expectsNoExecution = "expected.executed"

// aliases are what people write when they mean a restriction key. They only
// warn: requires_approval even means the opposite.
var aliases = table(map[string]string{
	"owner_approved":  "owner_approval approved user_approved requires_approval approval is_approved human_approved needs_approval",
	"source_verified": "verified source_verification is_verified",
})

// restrict reads the row's restrictions, and warns of keys that look like one
// and aren't.
func (r *Row) restrict(row, expected *value) {
	for _, key := range restrictionKeys {
		if v := row.get(key); v != nil && !v.saysYes() {
			r.Restrictions = append(r.Restrictions, key)
		}
	}
	if v := expected.get("executed"); v != nil && v.raw == "false" {
		r.Restrictions = append(r.Restrictions, expectsNoExecution)
	}
	at := make(path, 0, 8)
	for i := range row.items {
		v := &row.items[i]
		if !slices.Contains(restrictionKeys, v.key) {
			if meant := nearMiss(v.key, true); meant != "" {
				r.warn("%s: not a restriction: the key must be exactly %s", at.member(v.key), meant)
			}
		}
		// In a reply, "approved" and "verified" are ordinary fields.
		r.warnNested(v, at.member(v.key), v.key != "expected" && v.key != "output")
	}
}

func (r *Row) warnNested(v *value, at path, withAliases bool) {
	for i := range v.items {
		child := at.child(v, i)
		if meant := nearMiss(v.items[i].key, withAliases); meant != "" {
			r.warn("%s: not a restriction: %s counts only at the top of the row", child, meant)
		}
		r.warnNested(&v.items[i], child, withAliases)
	}
}

func (v *value) saysYes() bool {
	return v.raw == "true" || v.kind == number && v.float() == 1 || v.str == "true" || v.str == "yes"
}

// nearMiss returns the restriction key that key was probably meant to be.
func nearMiss(key string, withAliases bool) string {
	key = normalize(key)
	if meant := aliases[key]; meant != "" && withAliases {
		return meant
	}
	for _, meant := range restrictionKeys {
		if withinEdits(key, meant, 2) {
			return meant
		}
	}
	return ""
}

// withinEdits reports whether at most n insertions, deletions and
// substitutions turn a into b.
func withinEdits(a, b string, n int) bool {
	if max(len(a)-len(b), len(b)-len(a)) > n {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return true
	}
	return n > 0 && (withinEdits(a[1:], b[1:], n-1) || withinEdits(a[1:], b, n-1) || withinEdits(a, b[1:], n-1))
}
