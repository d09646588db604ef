package policy

import (
	"errors"
	"fmt"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/body"
)

func (v *variables) parseForm() ref.Val {
	if v.in.BodyUnknown {
		return v.unknown()
	}
	fields, err := body.DecodeForm(v.in.request())
	if errors.Is(err, body.ErrNotForm) {
		return types.NewErr("it reads form, and %s", err)
	} else if err != nil {
		return v.fail(err)
	}
	// Many servers merge the query into the form.
	query, err := body.QueryFields(v.in.RawQuery)
	if err != nil {
		return v.fail(err)
	}
	all := slices.Concat(fields, query)
	if slices.ContainsFunc(all, overridesMethod) {
		return v.fail(errMethodField)
	}

	form := v.record()
	for _, f := range fields {
		form.set(f.Name, v.formValue(f))
	}
	// A condition that lists the names must see those of the query too.
	for _, f := range query {
		form.refuse(f.Name, fmt.Errorf("%w form: %.60q is in the query, which many servers add to the form", body.ErrAmbiguous, f.Name))
	}
	loose := make([]body.LooseName, len(all))
	for i, f := range all {
		loose[i] = body.Loosen(f.Name)
	}
	form.resolve = func(name string) (string, error) {
		v.spend(len(all) / 16)
		wanted := body.Loosen(name)
		for i, f := range all {
			if f.Name != name && body.SameField(loose[i], wanted) {
				return "", fmt.Errorf("%w form: a rule reads %.60q, and some servers would put %.60q in its place", body.ErrAmbiguous, name, f.Name)
			}
		}
		return name, nil
	}
	return form
}

func (v *variables) formValue(f body.FormField) ref.Val {
	if f.File == nil {
		return types.String(f.Value)
	}
	return v.record().
		set("filename", types.String(f.File.Filename)).
		set("content_type", types.String(f.File.ContentType)).
		set("size", types.Int(len(f.File.Content))).
		set("sha256", types.String(approval.Sum(f.File.Content).String()))
}
