package caddymodule

import (
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/notify"
)

// parseTarget reads a notification target:
//
//	notify <name> {
//		webhook <url>
//		secret <secret...>
//		slack <url>
//		group <group...>
//		all_calls
//		events <pending|decided|unknown...>
//		include_arguments
//		retry_for <duration>
//	}
func parseTarget(d *caddyfile.Dispenser, targets *notify.Targets) error {
	t := notify.Target{At: position(d)}
	if !d.AllArgs(&t.Name) {
		return d.Err("notify takes a name for the target, and a block")
	}
	err := parseBlock(d, "a notification target", options{
		"webhook":           func() error { return parseText(d, &t.Webhook, "one URL") },
		"secret":            func() error { return parseList(d, &t.Secrets, "secrets") },
		"slack":             func() error { return parseText(d, &t.Slack, "one URL") },
		"group":             func() error { return parseList(d, &t.Groups, "groups") },
		"all_calls":         func() error { return parseSwitch(d, &t.AllCalls) },
		"events":            func() error { return parseList(d, &t.Events, "of pending, decided and unknown") },
		"include_arguments": func() error { return parseSwitch(d, &t.IncludeArguments) },
		"retry_for":         func() error { return parseLifetime(d, &t.RetryFor) },
	})
	*targets = append(*targets, t)
	return err
}
