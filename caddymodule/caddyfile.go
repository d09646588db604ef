package caddymodule

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/text"
)

func init() {
	httpcaddyfile.RegisterGlobalOption(appName, parseApp)
	httpcaddyfile.RegisterHandlerDirective("countersign", parseGate)
	httpcaddyfile.RegisterHandlerDirective("countersign_console", parseConsole)
	// Before reverse_proxy, so that a stray one in the same site can't get round the gate.
	httpcaddyfile.RegisterDirectiveOrder("countersign_console", httpcaddyfile.Before, "reverse_proxy")
	httpcaddyfile.RegisterDirectiveOrder("countersign", httpcaddyfile.Before, "reverse_proxy")
}

// parseApp reads the global option:
//
//	countersign {
//		data_dir    DIR
//		postgres    DSN
//		console_url URL
//		max_in_flight SIZE
//		max_held    N
//		notify      NAME { … see parseTarget }
//		agent, approver, … see peopleOptions
//	}
func parseApp(d *caddyfile.Dispenser, earlier any) (any, error) {
	if d.Next(); earlier != nil || d.NextArg() {
		return nil, d.Err("the global options take one countersign block, with no argument")
	}
	app := new(App)
	known := options{
		"data_dir":      func() error { return parseText(d, &app.DataDir, "a directory") },
		"postgres":      func() error { return parseText(d, &app.Postgres, "one connection string") },
		"max_in_flight": func() error { return parseSize(d, &app.MaxInFlight) },
		"max_held":      func() error { return parseCount(d, &app.MaxHeld) },
		"notify":        func() error { return parseTarget(d, &app.Notify) },
		"console_url": func() error {
			if err := parseText(d, &app.ConsoleURL, "a URL"); err != nil || strings.Contains(app.ConsoleURL, "{") {
				return err
			}
			return here(d, checkConsoleURL(app.ConsoleURL))
		},
	}
	maps.Copy(known, peopleOptions(d, &app.Config))
	if err := parseBlock(d, "countersign", known); err != nil {
		return nil, err
	}
	if err := checkPeople(d, app.Config); err != nil {
		return nil, err
	}
	if err := app.Notify.Offline().Check(app.ConsoleURL, app.Config); err != nil {
		return nil, err
	}
	return httpcaddyfile.App{Name: appName, Value: caddyconfig.JSON(app, nil)}, nil
}

// parseGate reads the directive:
//
//	countersign [MATCHER] NAME {
//		reverse_proxy …
//		tool, unlisted, … see policyOptions
//		mode, hold, … see gateOptions
//		mcp, bind_meta, … see addMCPOptions
//	}
func parseGate(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	g, d := new(Gate), h.Dispenser
	if d.Next(); !d.AllArgs(&g.Name) {
		return nil, d.Err("countersign takes a name for the gate, and a block")
	}
	start := caddyfile.NewDispenser([]caddyfile.Token{d.Token()})
	start.Next()

	var rp *reverseproxy.Handler
	var rpAt *caddyfile.Dispenser
	known := gateOptions(d, &g.Options)
	maps.Copy(known, policyOptions(d, &g.Config))
	mcpConfig := addMCPOptions(d, known)
	known["reverse_proxy"] = func() error {
		if rp != nil {
			return d.Err("a gate takes one reverse_proxy: list several upstreams in it, or use several gates")
		}
		rp, rpAt = new(reverseproxy.Handler), d.NewFromNextSegment()
		if err := rp.UnmarshalCaddyfile(rpAt); err != nil {
			return err
		}
		return rp.FinalizeUnmarshalCaddyfile(h.WithDispenser(rpAt))
	}
	if err := parseBlock(d, "a gate", known); err != nil {
		return nil, err
	}
	// Without its condition, allow would match every call.
	err := checkVariables(d, func(line []string) int { return map[string]int{"allow": 1}[line[0]] })
	if err != nil {
		return nil, err
	}
	g.MCP, err = mcpConfig()
	if err != nil {
		return nil, err
	}
	if rp == nil {
		return nil, here(start, errNoProxy)
	}
	if err := checkProxy(rp, g.proxyOptions()); err != nil {
		return nil, atBlamedLine(rpAt, err)
	}
	g.ReverseProxy = caddyconfig.JSON(rp, nil)

	// Provision checks all this again, but can no longer name a line.
	var app App
	if global, ok := h.Option(appName).(httpcaddyfile.App); ok {
		if err := json.Unmarshal(global.Value, &app); err != nil {
			return nil, err
		}
	}
	if err := g.CheckGate(g.Name, len(app.Agents) > 0); err != nil {
		return nil, here(start, err)
	}
	if _, err := policy.Compile(g.Config, g.MCP != nil, app.Config); err != nil {
		return nil, err
	}
	return g, app.Notify.CheckRules(g.Config)
}

func gateOptions(d *caddyfile.Dispenser, o *call.Options) options {
	headers := func(list *[]string) error {
		if err := parseList(d, list, "header names"); err != nil {
			return err
		}
		return here(d, call.CheckHeaderNames(*list...))
	}
	return options{
		"mode": func() error {
			if err := parseText(d, &o.Mode, "enforce or shadow"); err != nil {
				return err
			}
			return here(d, call.CheckMode(o.Mode))
		},
		"agent_from":        func() error { return parseText(d, &o.AgentFrom, "one placeholder") },
		"call_id_from":      func() error { return parseText(d, &o.CallIDFrom, "one gjson path") },
		"bind_header":       func() error { return headers(&o.BindHeaders) },
		"pass_header":       func() error { return headers(&o.PassHeaders) },
		"hold":              func() error { return parseHold(d, &o.Hold) },
		"max_hold":          func() error { return parseLifetime(d, &o.MaxHold) },
		"answer_timeout":    func() error { return parseLifetime(d, &o.AnswerTimeout) },
		"body_timeout":      func() error { return parseLifetime(d, &o.BodyTimeout) },
		"keep_arguments":    func() error { return parseLifetime(d, &o.KeepArguments) },
		"replay_results":    func() error { return parseLifetime(d, &o.ReplayResults) },
		"max_body":          func() error { return parseSize(d, &o.MaxBody) },
		"max_replay":        func() error { return parseSize(d, &o.MaxReplay) },
		"max_json_depth":    func() error { return parseCount(d, &o.MaxJSONDepth) },
		"max_pending_bytes": func() error { return parseSize(d, &o.MaxPendingBytes) },
		"max_pending":       func() error { return parseCount(d, &o.MaxPending) },
	}
}

// parseHold takes zero too, which switches off MCP's default.
func parseHold(d *caddyfile.Dispenser, hold **text.Duration) error {
	var content string
	ok := d.AllArgs(&content)
	parsed, err := text.ParseDuration(content)
	if !ok || err != nil || parsed < 0 || *hold != nil {
		return d.Err("hold is given once, with a duration such as 45s, or 0")
	}
	*hold = &parsed
	return nil
}

// parseConsole reads the directive:
//
//	countersign_console [MATCHER]
func parseConsole(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	if h.Next(); h.NextArg() || h.NextBlock(0) {
		return nil, h.Err("countersign_console takes no options: they are in the global countersign block")
	}
	return new(Console), nil
}

// atBlamedLine gives an error the line of d that it blames, or else d's first.
func atBlamedLine(d *caddyfile.Dispenser, err error) error {
	blamed, _ := errors.AsType[blamedError](err)
	for d.Reset(); d.Next(); {
		line := strings.ToLower(strings.Join(append([]string{d.Val()}, d.RemainingArgs()...), " ")) + " "
		if slices.ContainsFunc(blamed.starts, func(start string) bool { return strings.HasPrefix(line, strings.ToLower(start)+" ") }) {
			return d.WrapErr(err)
		}
	}
	d.Reset()
	d.Next()
	return d.WrapErr(err)
}
