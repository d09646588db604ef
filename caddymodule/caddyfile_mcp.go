package caddymodule

import (
	"errors"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/mcp"
)

// addMCPOptions adds to a gate's options, in any order:
//
//	mcp [PATH]
//	bind_meta KEY…
//	pass_method METHOD…
//	pass_oauth
//	token_in_url
//	trust_read_only_hints
//
// Call the result once the block has been read. It returns nil for an HTTP gate.
func addMCPOptions(d *caddyfile.Dispenser, known options) func() (*mcp.Config, error) {
	var c mcp.Config
	var enabled bool
	var withoutMCP error
	known["mcp"] = func() error {
		if d.Args(&c.Path); enabled || d.NextArg() || d.NextBlock(d.Nesting()) {
			return d.Err("mcp is given once, with at most the endpoint's path: its options go beside it")
		}
		enabled = true
		return here(d, checkMCP(&c))
	}
	for name, parse := range (options{
		"bind_meta":             func() error { return parseList(d, &c.BindMeta, "keys of _meta") },
		"pass_method":           func() error { return parseList(d, &c.PassMethods, "JSON-RPC methods") },
		"pass_oauth":            func() error { return parseSwitch(d, &c.PassOAuth) },
		"token_in_url":          func() error { return parseSwitch(d, &c.TokenInURL) },
		"trust_read_only_hints": func() error { return parseSwitch(d, &c.TrustReadOnlyHints) },
	}) {
		known[name] = func() error {
			withoutMCP = d.Errf("%s is only for an MCP gate: add `mcp`", name)
			if err := parse(); err != nil {
				return err
			}
			return here(d, checkMCP(&c))
		}
	}
	return func() (*mcp.Config, error) {
		if !enabled {
			return nil, withoutMCP
		}
		return &c, nil
	}
}

// checkMCP also refuses a list with commas, which would be one name that nothing has.
func checkMCP(c *mcp.Config) error {
	if strings.Contains(strings.Join(slices.Concat(c.BindMeta, c.PassMethods), " "), ",") {
		return errors.New("divide the names in bind_meta and pass_method with spaces, not commas")
	}
	return c.Check()
}

// proxyOptions returns the options that the gate's proxy is checked against,
// with Authorization among the headers that it may not change if OAuth passes.
func (g *Gate) proxyOptions() *call.Options {
	o := g.Options
	if g.MCP != nil && g.MCP.PassOAuth {
		o.BindHeaders = append(slices.Clip(o.BindHeaders), "Authorization")
	}
	return &o
}
