package call

import "slices"

// replacesKey reports whether a header holds the key that an agent's client won't run
// without, and that the gate's own credential stands in for. Such an agent signs
// in to the forward proxy, so its key is a placeholder: nobody needs to hear of it.
func (g *Gate) replacesKey(name string) bool {
	places := g.TokenPlaces()
	isKey := func(name string) bool { return places.Has(name) || looksSecret(name, "") && !chooses(name) }
	if g.headers.treatment(name) != unlisted {
		return false
	}
	if places.Has(name) {
		// The client may put its key in another header than the gate does.
		return len(g.CredentialHeaders) > 0 || slices.ContainsFunc(canonical(g.ProxyHeaders), isKey)
	}
	return matchesHeaderUp(g.ProxyHeaders, name) && isKey(name)
}
