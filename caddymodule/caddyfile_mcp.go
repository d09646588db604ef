package caddymodule

import (
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/mcp"
)

// mcpBlock collects a gate's MCP options, which may come before or after "mcp [PATH]".
type mcpBlock struct {
	mcp.Config
	enabled   bool
	errIfHTTP error // names an option that needs "mcp"
}

func (m *mcpBlock) options() options {
	mcpOnly := func(o option) option {
		return func(d *caddyfile.Dispenser) error {
			m.errIfHTTP = d.Errf("%s is only for an MCP gate: add `mcp`", d.Val())
			return o.checked(m.Check)(d)
		}
	}
	return options{
		"bind_meta":             mcpOnly(list(&m.BindMeta, "keys of _meta")),
		"pass_method":           mcpOnly(list(&m.PassMethods, "JSON-RPC methods")),
		"pass_hangup":           mcpOnly(flag(&m.PassHangup)),
		"pass_oauth":            mcpOnly(flag(&m.PassOAuth)),
		"pin_tools":             mcpOnly(flag(&m.PinTools)),
		"token_in_url":          mcpOnly(flag(&m.TokenInURL)),
		"trust_read_only_hints": mcpOnly(flag(&m.TrustReadOnlyHints)),
		"mcp": func(d *caddyfile.Dispenser) error {
			d.Args(&m.Path)
			if m.enabled || d.NextArg() || d.NextBlock(d.Nesting()) {
				return d.Err("mcp is given once, with at most the endpoint's path: its options go beside it")
			}
			m.enabled = true
			return here(d, m.Check())
		},
	}
}
