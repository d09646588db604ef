package caddymodule

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/dustin/go-humanize"

	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/text"
)

// An option reads one line of a block, and any block that the line opens. It
// starts with d on the option's name. It never quotes an argument that may be a
// token, as Caddy's ArgErr would.
type option func(d *caddyfile.Dispenser) error

// options is the grammar of a block.
type options map[string]option

// parseBlock reads the block that follows, if one does. Errors call its owner what.
func parseBlock(d *caddyfile.Dispenser, what string, grammars ...options) error {
	known := options{}
	for _, grammar := range grammars {
		maps.Copy(known, grammar)
	}
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		parse, found := known[d.Val()]
		if !found {
			names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			if len(d.Val()) >= identity.MinTokenLength {
				return d.Errf("unknown option: %s takes %s", what, names)
			}
			return d.Errf("unknown option %q: %s takes %s", d.Val(), what, names)
		}
		if err := parse(d); err != nil {
			return err
		}
	}
	return nil
}

// checked runs check once o has been read, and reports its error at o's line.
func (o option) checked(check func() error) option {
	return func(d *caddyfile.Dispenser) error {
		if err := o(d); err != nil {
			return err
		}
		return here(d, check())
	}
}

// flag is an option with no argument.
func flag(on *bool) option {
	return func(d *caddyfile.Dispenser) error {
		if name := d.Val(); d.NextArg() {
			return d.Errf("%s takes no argument", name)
		}
		*on = true
		return nil
	}
}

// list is an option that takes one or more arguments, and may be repeated.
func list(into *[]string, what string) option {
	return func(d *caddyfile.Dispenser) error {
		if d.CountRemainingArgs() == 0 {
			return d.Errf("%s takes one or more %s", d.Val(), what)
		}
		*into = append(*into, d.RemainingArgs()...)
		return nil
	}
}

// repeated is an option that adds one item to a slice each time it is given.
func repeated[S ~[]T, T any](into *S, parse func(*caddyfile.Dispenser, *T) error) option {
	return func(d *caddyfile.Dispenser) error {
		var item T
		err := parse(d, &item)
		*into = append(*into, item)
		return err
	}
}

// once is an option that makes *into, and can't be given again.
func once[T any](into **T, parse func(*caddyfile.Dispenser, *T) error) option {
	return func(d *caddyfile.Dispenser) error {
		if *into != nil {
			return d.Errf("%s is given twice", d.Val())
		}
		*into = new(T)
		return parse(d, *into)
	}
}

// single is an option that is given once, with one argument. If parse returns
// the zero value, the argument is refused.
func single[T comparable](into *T, what string, parse func(string) (T, error)) option {
	return func(d *caddyfile.Dispenser) (err error) {
		var zero T
		name, args := d.Val(), d.RemainingArgs()
		if *into != zero {
			return d.Errf("%s is given twice", name)
		}
		if len(args) == 1 {
			*into, err = parse(args[0])
		}
		switch {
		case err != nil:
			return d.Errf("%s: %v", name, err)
		case *into == zero:
			return d.Errf("%s takes %s", name, what)
		}
		return nil
	}
}

func word(into *string, what string) option {
	return single(into, what, func(arg string) (string, error) { return arg, nil })
}

func duration(into *text.Duration) option {
	return single(into, "a duration longer than zero", text.ParseDuration)
}

func size(into *int64) option {
	return single(into, "a size such as 10MiB", func(arg string) (int64, error) {
		n, err := humanize.ParseBytes(arg)
		if err != nil || n > math.MaxInt64 {
			return 0, nil
		}
		return int64(n), nil
	})
}

func count(into *int) option {
	return single(into, "a whole number from 1", func(arg string) (int, error) {
		n, err := strconv.Atoi(arg)
		if err != nil {
			return 0, nil
		}
		return max(n, 0), nil
	})
}

// here gives an error, if there is one, the current file and line.
func here(d *caddyfile.Dispenser, err error) error {
	if err == nil {
		return nil
	}
	return d.WrapErr(err)
}

func position(d *caddyfile.Dispenser) string { return fmt.Sprintf("%s:%d", d.File(), d.Line()) }
