package caddymodule

import (
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/identity"
)

// The readers here never quote an argument, as Caddy's ArgErr does: it may be a token.

// options maps each option of a block to its reader, which starts on its name.
type options map[string]func() error

// parseBlock reads the block that follows, if one does. What names its owner.
func parseBlock(d *caddyfile.Dispenser, what string, known options) error {
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		parse, found := known[d.Val()]
		if !found {
			names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			if len(d.Val()) >= identity.MinTokenLength {
				return d.Errf("unknown option: %s takes %s", what, names)
			}
			return d.Errf("unknown option %q: %s takes %s", d.Val(), what, names)
		}
		if err := parse(); err != nil {
			return err
		}
	}
	return nil
}

func parseSwitch(d *caddyfile.Dispenser, on *bool) error {
	if option := d.Val(); d.NextArg() {
		return d.Errf("%s takes no argument", option)
	}
	*on = true
	return nil
}

func parseText(d *caddyfile.Dispenser, text *string, what string) error {
	option := d.Val()
	if *text != "" {
		return d.Errf("%s is given twice", option)
	}
	if !d.AllArgs(text) || *text == "" {
		return d.Errf("%s takes %s", option, what)
	}
	return nil
}

func parseList(d *caddyfile.Dispenser, list *[]string, what string) error {
	option := d.Val()
	args := d.RemainingArgs()
	if len(args) == 0 {
		return d.Errf("%s takes one or more %s", option, what)
	}
	*list = append(*list, args...)
	return nil
}
