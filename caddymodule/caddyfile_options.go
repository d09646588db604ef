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

func parseLifetime(d *caddyfile.Dispenser, ttl *text.Duration) error {
	option := d.Val()
	if *ttl != 0 {
		return d.Errf("%s is given twice", option)
	}
	var content string
	err := parseText(d, &content, "a duration")
	if err != nil {
		return err
	}
	if *ttl, err = text.ParseDuration(content); err != nil {
		return d.Errf("%s: %v", option, err)
	}
	if *ttl == 0 {
		return d.Errf("%s must be longer than zero", option)
	}
	return nil
}

func parseSize(d *caddyfile.Dispenser, size *int64) error {
	option, text := d.Val(), ""
	ok := d.AllArgs(&text)
	parsed, err := humanize.ParseBytes(text)
	if !ok || err != nil || parsed == 0 || parsed > math.MaxInt64 || *size != 0 {
		return d.Errf("%s is given once, with a size such as 10MiB", option)
	}
	*size = int64(parsed)
	return nil
}

func parseCount(d *caddyfile.Dispenser, count *int) error {
	option, text := d.Val(), ""
	ok := d.AllArgs(&text)
	parsed, err := strconv.Atoi(text)
	if !ok || err != nil || parsed < 1 || *count != 0 {
		return d.Errf("%s is given once, with a whole number from 1", option)
	}
	*count = parsed
	return nil
}

// here gives an error, if there is one, the current file and line.
func here(d *caddyfile.Dispenser, err error) error {
	if err == nil {
		return nil
	}
	return d.WrapErr(err)
}

func position(d *caddyfile.Dispenser) string { return fmt.Sprintf("%s:%d", d.File(), d.Line()) }
