// Package tooldef keeps the definitions that an MCP server gives of its tools.
//
// A definition is the server's claim. It is kept whole, in a canonical form with
// a digest, in a record of the store. It never enters the evidence.
package tooldef

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

// maxDefinition bounds one definition, in its canonical form.
const maxDefinition = 128 << 10

// Definition is one item of a tools/list.
type Definition struct {
	Name   string
	Status api.DefinitionStatus
	Digest approval.Digest // of the canonical form; zero if there is none
	JSON   []byte          // the canonical form, if Status is [api.DefinitionListed]
}

// Read returns the definition that raw gives. Scrub takes the gate's credentials
// out of it before it is hashed, so a new token does not make a new definition.
//
// The canonical form is that of RFC 8785, except that numbers keep their spelling:
// rounding would give two different limits one digest.
func Read(name string, raw []byte, scrub func(string) string) Definition {
	d := Definition{Name: name, Status: api.DefinitionUnreadable}
	form := jsontext.Value(slices.Clone(raw))
	canonicalize := func() error {
		if err := body.CheckJSON(form, body.DefaultDepth); err != nil {
			return err
		}
		return form.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))
	}
	if canonicalize() != nil {
		return d
	}
	// The scrubbing comes between, since an escape could have hidden a secret from it.
	if clean := scrub(string(form)); clean != string(form) {
		if form = jsontext.Value(clean); canonicalize() != nil {
			return d
		}
	}
	d.Status, d.Digest = api.DefinitionTooLarge, approval.Sum(form)
	if len(form) <= maxDefinition {
		d.Status, d.JSON = api.DefinitionListed, form
	}
	return d
}
