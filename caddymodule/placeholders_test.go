package caddymodule

import (
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"

	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/notify"
)

func TestCheckPlaceholders(t *testing.T) {
	t.Setenv("SET", "{evn.A}${B}")
	t.Setenv("EMPTY", "")
	for want, texts := range map[string][]string{
		"": {
			"", "./data", "{env.SET}", "/srv/{system.os}/{env.SET}", "/srv/{blue}/data", "password=p{a}s}s{", "x9{Q}$k{7.a}${",
			`/srv/\{a.b\}`, "{7c9e6679-7425}", "$2a$14$abc", "env.d",
		},
		"no value": {"{env.EMPTY}", "/srv/{env.EMPTY}", "{env.SET}{file.testdata/none}"},
		"misspelt": {
			"{evn.SECRET}", "/srv/{ENV.SECRET}/data", "{env.SET}{flie./SECRET}", "{ env.SECRET }", "{http.request.host}", "{SECRET}/a", "{dir}",
			"${SECRET}", "${env.SET}", "$SECRET", "{env:SECRET}", "a{env.SECRET", "{evn.SECRET", "env.SECRET}", "(env.SECRET)", "env.SECRET",
		},
	} {
		for _, text := range texts {
			got := ""
			if err := checkPlaceholders(text); err != nil {
				got = err.Error()
			}
			if (got == "") != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
				t.Errorf("%s: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestNoSettingTakesAMisspeltPlaceholder(t *testing.T) {
	const bad, url = "a-long-enough-{evn.X}", "https://example.com/"
	accounts := []identity.Account{{Name: "dana", Tokens: []string{bad}}}
	oidc := &identity.OIDCConfig{Issuer: url, ClientID: "console", ClientSecret: bad}
	oidc.Allow = []identity.Member{{Name: "dana"}}
	for name, app := range map[string]*App{
		"data_dir":      {DataDir: "{evn.X}"},
		"postgres":      {Postgres: "dbname=" + bad},
		"console_url":   {ConsoleURL: url + bad},
		"agent":         {Config: identity.Config{Agents: []identity.AgentConfig{{Name: "bot", Tokens: []string{bad}}}}},
		"approver":      {Config: identity.Config{Approvers: accounts}},
		"operator":      {Config: identity.Config{Operators: accounts}},
		"client_secret": {Config: identity.Config{OIDC: oidc}},
		"audience":      {Config: identity.Config{JWTIssuers: []identity.JWTIssuer{{Name: "ci", Issuer: url, Audience: bad}}}},
		"slack":         {ConsoleURL: url, Notify: notify.Targets{{Name: "chat", Slack: url + bad}}},
	} {
		ctx, cancel := caddy.NewContext(caddy.Context{Context: t.Context()})
		if err := app.Provision(ctx); err == nil || !strings.Contains(err.Error(), `"{evn.…" looks like a misspelt placeholder`) {
			t.Errorf("%s: got %v", name, err)
		}
		cancel()
	}
}
