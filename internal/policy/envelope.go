package policy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/body"
)

// hostname drops what an agent can vary and still reach the same site: the port and a final dot.
func hostname(host string) string {
	return strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".")
}

// parseMethod fails if some server would run another method than the request's own.
func (v *variables) parseMethod() ref.Val {
	in := &v.in
	switch {
	case in.Method != strings.ToUpper(in.Method):
		return v.fail(fmt.Errorf("%w method: it is not in capitals", body.ErrAmbiguous))
	case in.Overridden:
		return v.fail(fmt.Errorf("%w method: a header overrides it", body.ErrAmbiguous))
	}
	fields, err := body.QueryFields(in.RawQuery)
	if err != nil {
		return v.fail(err)
	}
	// Frameworks look for _method in the body only of a POST.
	if isForm, isJSON := body.IsForm(in.ContentType), body.IsJSON(in.ContentType); in.Method == http.MethodPost && !v.policy.mcp {
		switch {
		case in.BodyUnknown:
			return v.unknown()
		case isJSON && len(in.Args) > 0:
			if args, ok := v.arguments().(*object); ok && args.Contains(types.String(methodField)) != types.False {
				return v.fail(errMethodField)
			}
		case isForm, in.ContentType == "": // Rack takes a body with no type for a form
			r := in.request()
			if !isForm {
				r.ContentType = "application/x-www-form-urlencoded"
			}
			form, err := body.DecodeForm(r)
			if err != nil {
				return v.fail(err)
			}
			fields = append(fields, form...)
		}
	}
	if slices.ContainsFunc(fields, overridesMethod) {
		return v.fail(errMethodField)
	}
	return types.String(in.Method)
}

const methodField = "_method"

var (
	errMethodField   = fmt.Errorf("%w method: some servers let %s override it", body.ErrAmbiguous, methodField)
	looseMethodField = body.Loosen(methodField)
)

func overridesMethod(f body.FormField) bool {
	return body.SameField(body.Loosen(f.Name), looseMethodField)
}

// parseHeader gives the bound headers, by their names in any case.
func (v *variables) parseHeader() ref.Val {
	h := v.record()
	for _, f := range v.in.Fields {
		switch {
		case f.Namespace == approval.Credential:
			h.refuse(f.Name, fmt.Errorf("it reads the header %.60q, which is taken for a secret and bound only by its digest", f.Name))
		case f.Namespace != approval.Header:
		case strings.Contains(f.Value, "\n"):
			h.refuse(f.Name, fmt.Errorf("%w header: %.60q appears more than once", body.ErrAmbiguous, f.Name))
		default:
			h.set(f.Name, types.String(f.Value))
		}
	}
	h.resolve = func(name string) (string, error) {
		name = strings.ToLower(name)
		v.spend(len(h.keys))
		if i := slices.IndexFunc(h.keys, func(key string) bool { return key != name && sameForCGI(key, name) }); i >= 0 {
			return "", fmt.Errorf("%w header: some servers take %.60q for %.60q", body.ErrAmbiguous, h.keys[i], name)
		}
		return name, nil
	}
	return h
}

// sameForCGI reports whether two names in lowercase differ at most in punctuation, as x_id and x-id do.
func sameForCGI(a, b string) bool {
	plain := func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}
	return len(a) == len(b) && strings.Map(plain, a) == strings.Map(plain, b)
}
