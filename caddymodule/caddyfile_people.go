package caddymodule

import (
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/identity"
)

// peopleOptions are these of the global block:
//
//	agent <name> [<token...>] { ... }
//	approver <name> <token> [<group...>]
//	delegate <name> <token> [<group...>]
//	auditor <name> <token>
//	operator <name> <token>
//	oidc { ... }
//	approver_from <placeholder> { ... }
//	jwt_issuer <name> { ... }
//
// A name that is given again gains the new line's tokens and groups.
// Call checkPeople once all are read.
func peopleOptions(d *caddyfile.Dispenser, cfg *identity.Config) options {
	return options{
		"agent":         func() error { return parseAgent(d, cfg) },
		"approver":      func() error { return parseAccount(d, &cfg.Approvers, true) },
		"delegate":      func() error { return parseAccount(d, &cfg.Delegates, true) },
		"auditor":       func() error { return parseAccount(d, &cfg.Auditors, false) },
		"operator":      func() error { return parseAccount(d, &cfg.Operators, false) },
		"oidc":          func() error { return parseOIDC(d, cfg) },
		"approver_from": func() error { return parseApproverFrom(d, cfg) },
		"jwt_issuer":    func() error { return parseJWTIssuer(d, cfg) },
	}
}

// checkPeople finds mistakes while their lines are still known. A Caddyfile
// may be adapted far from its secrets, so missing ones are left to the server.
func checkPeople(d *caddyfile.Dispenser, cfg identity.Config) error {
	err := checkVariables(d, func(line []string) int {
		switch line[0] {
		case "approver", "delegate", "auditor", "operator":
			return 2
		case "allow", "allow_group", "group":
			return 1
		case "agent": // any of its tokens may be left out, if it can still sign in
			if slices.ContainsFunc(cfg.Agents, func(a identity.AgentConfig) bool { return a.Name == line[1] && a.HasCredential() }) {
				return 1
			}
			return 2
		}
		return 0
	})
	if err != nil {
		return err
	}
	_, err = identity.New(cfg.Expand(expand).Offline())
	return err
}

// parseAgent reads:
//
//	agent <name> [<token...>] {
//		token <token...>
//		owner <person>
//		jwt <jwt_issuer> <subject>
//		certificate <name...>
//	}
func parseAgent(d *caddyfile.Dispenser, cfg *identity.Config) error {
	agent := identity.AgentConfig{At: position(d)}
	if !d.Args(&agent.Name) {
		return d.Err(`write "agent NAME TOKEN"`)
	}
	agent.Tokens = d.RemainingArgs()
	err := parseBlock(d, "an agent", options{
		"token":       func() error { return parseList(d, &agent.Tokens, "tokens") },
		"owner":       func() error { return parseText(d, &agent.Owner, "one person's name") },
		"certificate": func() error { return parseList(d, &agent.Certificates, "names") },
		"jwt": func() error {
			var jwt identity.JWTSubject
			if !d.AllArgs(&jwt.Issuer, &jwt.Subject) {
				return d.Err(`write "jwt ISSUER SUBJECT", where ISSUER is the name of a jwt_issuer`)
			}
			agent.JWTs = append(agent.JWTs, jwt)
			return nil
		},
	})
	cfg.Agents = append(cfg.Agents, agent)
	return err
}

func parseAccount(d *caddyfile.Dispenser, accounts *[]identity.Account, hasGroups bool) error {
	role, at := d.Val(), position(d)
	args := d.RemainingArgs()
	switch {
	case hasGroups && len(args) < 2:
		return d.Errf(`write "%s NAME TOKEN [GROUP...]"`, role)
	case !hasGroups && len(args) != 2:
		return d.Errf(`write "%s NAME TOKEN", and repeat the line for a second token`, role)
	}
	*accounts = append(*accounts, identity.Account{Name: args[0], Tokens: args[1:2], Groups: args[2:], At: at})
	return nil
}

// parseOIDC reads:
//
//	oidc {
//		issuer <url>
//		client_id <id>
//		client_secret <secret>
//		scopes <scope...>
//		name_claim <claim>
//		groups_claim <claim>
//		ca_file <path>
//		allow, allow_group, group: see admissionOptions
//	}
func parseOIDC(d *caddyfile.Dispenser, cfg *identity.Config) error {
	if cfg.OIDC != nil {
		return d.Err("oidc is given twice")
	}
	c := &identity.OIDCConfig{At: position(d)}
	if d.NextArg() {
		return d.Err("oidc takes a block, and no argument")
	}
	cfg.OIDC = c
	return parseBlock(d, "oidc", admissionOptions(d, &c.Admission, options{
		"issuer":        func() error { return parseText(d, &c.Issuer, "a URL") },
		"client_id":     func() error { return parseText(d, &c.ClientID, "one ID") },
		"client_secret": func() error { return parseText(d, &c.ClientSecret, "one secret") },
		"scopes":        func() error { return parseList(d, &c.Scopes, "scopes") },
		"name_claim":    func() error { return parseText(d, &c.NameClaim, "a claim's name") },
		"groups_claim":  func() error { return parseText(d, &c.GroupsClaim, "a claim's name") },
		"ca_file":       func() error { return parseText(d, &c.CAFile, "a path") },
	}))
}

// parseApproverFrom reads:
//
//	approver_from <placeholder> {
//		groups_from <placeholder>
//		allow, allow_group, group: see admissionOptions
//	}
func parseApproverFrom(d *caddyfile.Dispenser, cfg *identity.Config) error {
	if cfg.ApproverFrom != nil {
		return d.Err("approver_from is given twice")
	}
	c := &identity.ProviderConfig{At: position(d)}
	if err := parseText(d, &c.Name, "a placeholder, such as {http.auth.user.id}"); err != nil {
		return err
	}
	cfg.ApproverFrom = c
	return parseBlock(d, "approver_from", admissionOptions(d, &c.Admission, options{
		"groups_from": func() error { return parseText(d, &c.GroupsFrom, "a placeholder") },
	}))
}

// admissionOptions adds to others:
//
//	allow <name> [<group...>]
//	allow_group <provider's group> [<group>]
//	group <provider's group> [<group>]
func admissionOptions(d *caddyfile.Dispenser, a *identity.Admission, others options) options {
	group := func() error {
		option := d.Val()
		g := identity.ClaimedGroup{Allow: option == "allow_group"}
		if !d.Args(&g.Claim) || d.Args(&g.As) && d.NextArg() {
			return d.Errf("%s takes one of the provider's groups, and may take the name that rules know it by", option)
		}
		a.Groups = append(a.Groups, g)
		return nil
	}
	maps.Copy(others, options{
		"allow_group": group,
		"group":       group,
		"allow": func() error {
			args := d.RemainingArgs()
			if len(args) == 0 {
				return d.Err(`write "allow NAME [GROUP...]"`)
			}
			for _, group := range args[1:] {
				if strings.Contains(group, "@") {
					return d.Errf("%q would be a group of %q: give each person a line of their own", group, args[0])
				}
			}
			a.Allow = append(a.Allow, identity.Member{Name: args[0], Groups: args[1:]})
			return nil
		},
	})
	return others
}

// parseJWTIssuer reads:
//
//	jwt_issuer <name> {
//		issuer <iss>
//		audience <aud>
//		jwks_url <url>
//		ca_file <path>
//	}
func parseJWTIssuer(d *caddyfile.Dispenser, cfg *identity.Config) error {
	c := identity.JWTIssuer{At: position(d)}
	if err := parseText(d, &c.Name, "a name and a block"); err != nil {
		return err
	}
	err := parseBlock(d, "jwt_issuer", options{
		"issuer":   func() error { return parseText(d, &c.Issuer, "a URL") },
		"audience": func() error { return parseText(d, &c.Audience, "one audience") },
		"jwks_url": func() error { return parseText(d, &c.JWKSURL, "a URL") },
		"ca_file":  func() error { return parseText(d, &c.CAFile, "a path") },
	})
	cfg.JWTIssuers = append(cfg.JWTIssuers, c)
	return err
}
