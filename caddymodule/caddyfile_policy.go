package caddymodule

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/policy"
)

// policyOptions are these of a gate:
//
//	tool <name> [<method>[,<method>...] <path>] {
//		read_only
//		trust_inputs
//		allow [`condition`]
//		ask   [`condition`]
//		deny  [`condition`] ["message"]
//	}
//	unlisted ask|deny
//	pending_ttl <duration>
//	approval_ttl <duration>
//
// What they mean is checked by policy.Compile, which cites the lines noted here.
func policyOptions(d *caddyfile.Dispenser, cfg *policy.Config) options {
	return options{
		"tool": func() error {
			tool, err := parseTool(d)
			cfg.Tools = append(cfg.Tools, tool)
			return err
		},
		"unlisted": func() error {
			err := parseText(d, (*string)(&cfg.Unlisted), "ask or deny")
			if err == nil && cfg.Unlisted != evidence.Ask && cfg.Unlisted != evidence.Deny {
				return d.Errf("unlisted must be ask or deny, not %q", cfg.Unlisted)
			}
			return err
		},
		"pending_ttl":  func() error { return parseLifetime(d, &cfg.PendingTTL) },
		"approval_ttl": func() error { return parseLifetime(d, &cfg.ApprovalTTL) },
	}
}

// aroundComma matches a comma and any spaces around it, which a list may have.
var aroundComma = regexp.MustCompile(`\s*,\s*`)

func parseTool(d *caddyfile.Dispenser) (policy.Tool, error) {
	tool := policy.Tool{At: position(d)}
	args := d.RemainingArgs()
	if len(args) != 3 || !strings.HasPrefix(args[2], "/") {
		args = strings.Split(aroundComma.ReplaceAllString(strings.Join(args, "\n"), ","), "\n")
	}
	switch len(args) {
	case 1:
		tool.Name = args[0]
	case 3:
		tool.Name, tool.Methods, tool.Path = args[0], strings.Split(args[1], ","), args[2]
	default:
		return tool, d.Err(`write "tool NAME METHOD PATH", or "tool NAME[,NAME...]" on an MCP gate`)
	}
	return tool, parseBlock(d, "a tool", options{
		"read_only":    func() error { return parseSwitch(d, &tool.ReadOnly) },
		"trust_inputs": func() error { return parseSwitch(d, &tool.TrustInputs) },
		"allow":        func() error { return parseRule(d, &tool) },
		"ask":          func() error { return parseRule(d, &tool) },
		"deny":         func() error { return parseRule(d, &tool) },
	})
}

// looksLikeCondition tells `deny "args.n > 1"` from `deny "Not allowed"`.
var looksLikeCondition = regexp.MustCompile(`\b(args|query|agent|tool)(\.\??\w|\[|\s*[=!<>)]|\s+in\s+\[)`)

// parseRule reads a rule, and its block:
//
//	ask [`condition`] {
//		name <name>
//		approvals <n>
//		from <group...>
//		not_owner
//		notify <name...>
//		pending_ttl <duration>
//		approval_ttl <duration>
//	}
func parseRule(d *caddyfile.Dispenser, tool *policy.Tool) error {
	rule := policy.Rule{Effect: evidence.Effect(d.Val()), At: position(d)}
	args := d.RemainingArgs()
	if last := len(args) - 1; rule.Effect == evidence.Deny {
		quoted := strings.HasPrefix(d.ValRaw(), `"`)
		if last == 1 || last == 0 && quoted && !looksLikeCondition.MatchString(args[0]) {
			rule.Message, args = args[last], args[:last]
		}
	}
	switch {
	case len(args) > 1:
		return d.Errf("%s takes one condition: put it between backticks, and a message, which only deny has, between double quotes", rule.Effect)
	case len(args) == 1 && strings.TrimSpace(args[0]) == "":
		return d.Err("the condition is empty: leave it out if the rule should always match")
	case len(args) == 1:
		rule.If = args[0]
	}
	err := parseBlock(d, "a rule", options{
		"name":         func() error { return parseText(d, &rule.Name, "a name") },
		"approvals":    func() error { return parseApprovals(d, &rule.Approvals) },
		"from":         func() error { return parseList(d, &rule.From, "groups") },
		"not_owner":    func() error { return parseSwitch(d, &rule.NotOwner) },
		"notify":       func() error { return parseList(d, &rule.Notify, "names") },
		"pending_ttl":  func() error { return parseLifetime(d, &rule.PendingTTL) },
		"approval_ttl": func() error { return parseLifetime(d, &rule.ApprovalTTL) },
	})
	tool.Rules = append(tool.Rules, rule)
	return err
}

func parseApprovals(d *caddyfile.Dispenser, n *int) error {
	if *n != 0 {
		return d.Err("approvals is given twice")
	}
	var text string
	err := parseText(d, &text, "a number")
	if err != nil {
		return err
	}
	if *n, err = strconv.Atoi(text); err != nil || *n < 1 {
		return d.Errf("approvals must be a whole number from 1, not %q: for none, use allow", text)
	}
	return nil
}
