package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-proxy/countersign/internal/body"
)

// Display is what a policy says of how to show a request. It decides nothing.
type Display struct {
	HasSummary bool
	Secrets    []string // as from [body.ParsePattern]
}

// Display takes a match, which may be nil. It has the secrets of each tool that the request could be.
func (p *Policy) Display(match *Tool) Display {
	d := Display{Secrets: slices.Clip(p.config.Secrets)}
	if match == nil {
		return d
	}
	d.HasSummary = match.summary != nil
	for _, t := range append([]*Tool{match}, match.lookalikes...) {
		d.Secrets = append(d.Secrets, t.Secrets...)
	}
	return d
}

// CheckSecrets returns an error unless each pattern names values of a request.
func CheckSecrets(patterns []string) error {
	for _, source := range patterns {
		p, err := body.ParsePattern(source)
		switch {
		case err != nil:
			return fmt.Errorf("secret: %w", err)
		case !slices.Contains([]string{"args", "form", "query", "header"}, p.Variable):
			return errors.New("secret: each name must begin with args, form, query or header")
		}
	}
	return nil
}

func (t *Tool) compileDisplay() error { return cmp.Or(CheckSecrets(t.Secrets), t.compileSummary()) }
