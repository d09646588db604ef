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
	Diffs      [][2]string
}

// Display takes a match, which may be nil. It has the secrets of each tool that the request could be.
func (p *Policy) Display(match *Tool) Display {
	d := Display{Secrets: slices.Clip(p.config.Secrets)}
	if match == nil {
		return d
	}
	d.HasSummary, d.Diffs = match.summary != nil, match.Diffs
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

// CheckDiffs returns an error unless each pair names two texts that stand side by side.
func CheckDiffs(pairs [][2]string) error {
	for _, pair := range pairs {
		old, errOld := body.ParsePattern(pair[0])
		replacement, errNew := body.ParsePattern(pair[1])
		if err := cmp.Or(errOld, errNew); err != nil {
			return fmt.Errorf("diff: %w", err)
		}
		last := len(old.Steps) - 1
		switch {
		case old.Variable != replacement.Variable || old.Variable != "args" && old.Variable != "form":
			return errors.New("diff: both names must begin with args, or both with form")
		case old.Variable == "form" && last > 0:
			return errors.New(`diff: give a form's field by its whole name, as in form["edit[old]"]`)
		case len(replacement.Steps) != last+1 || !slices.Equal(old.Steps[:last], replacement.Steps[:last]),
			old.Steps[last].Key == "", replacement.Steps[last].Key == "", old.Steps[last] == replacement.Steps[last]:
			return errors.New("diff: name two members of one object, as in args.edits[*].from args.edits[*].to")
		}
	}
	return nil
}

func (t *Tool) compileDisplay() error {
	return cmp.Or(CheckSecrets(t.Secrets), CheckDiffs(t.Diffs), t.compileSummary())
}
