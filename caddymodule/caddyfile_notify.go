package caddymodule

import (
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/notify"
)

// parseTarget reads "notify NAME { … }" in the global block.
func parseTarget(d *caddyfile.Dispenser, t *notify.Target) error {
	t.At = position(d)
	if !d.AllArgs(&t.Name) {
		return d.Err("notify takes a name for the target, and a block")
	}
	return parseBlock(d, "a notification target", options{
		"webhook":           word(&t.Webhook, "one URL"),
		"secret":            list(&t.Secrets, "secrets"),
		"slack":             word(&t.Slack, "one URL"),
		"group":             list(&t.Groups, "groups"),
		"agent":             list(&t.Agents, "agents"),
		"all_calls":         flag(&t.AllCalls),
		"events":            list(&t.Events, "of pending, decided, unknown and reply"),
		"include_arguments": flag(&t.IncludeArguments),
		"retry_for":         duration(&t.RetryFor),
	})
}
