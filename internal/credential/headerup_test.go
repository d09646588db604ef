package credential

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/countersign-proxy/countersign/internal/scrub"
)

func TestHeaderUpFindsSecrets(t *testing.T) {
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for _, c := range []struct{ name, template, value, echo, want string }{
		{"Authorization", "Bearer {env.K}", "Bearer the-secret", "Bearer the-secret", "Bearer [redacted]"},
		{"Authorization", "{env.K}", "token the-secret", "the-secret", "[redacted]"},
		{"Authorization", "Bearer the-secret", "", "the-secret", "[redacted]"},
		{"Authorization", "Bearer {env.K}", "Bearer abc", "abc, Bearer abc", "abc, [redacted]"},
		{"Authorization", "Bearer {per_agent}", "Bearer the-secret", "the-secret", "[redacted]"},
		{"Authorization", "Basic {env.K}", basic("someone@example.com:the-secret"), "someone@example.com the-secret", "someone@example.com [redacted]"},
		{"Authorization", "Basic {env.K}", basic("the-secret:"), "the-secret", "[redacted]"},
		{"Authorization", basic("the-secret:x-oauth-basic"), "", "the-secret", "[redacted]"},
		{"Authorization", `Token token="the-secret", realm="production"`, "", "the-secret production", "[redacted] production"},
		{"Cookie", "theme=midnight; session={env.K}", "theme=midnight; session=the-secret", "midnight the-secret", "midnight [redacted]"},
		{"X-Odd", "v1/{file./k}/{http.request.host}", "v1/the-secret/gate.example", "the-secret gate.example", "[redacted] gate.example"},
		{"X-Odd", "a1b2c3d4e5f6a7b8c9d0e1", "", "a1b2c3d4e5f6a7b8c9d0e1", "[redacted]"},

		{"X-Odd", "production", "", "production", "production"},
		{"X-Api-Key", "{env.K}", "short", "short", "short"},
		{"X-Api-Key", "{http.request.header.X-Mine}", "the-agent's", "the-agent's", "the-agent's"},
		{"X-Auth-Time", "{time.now.unix}", "1700000000", "1700000000", "1700000000"},
		{"Host", "{env.H}", "api.example.com", "api.example.com", "api.example.com"},
		{"X-GitHub-Api-Version", "{env.V}", "2022-11-28", "2022-11-28", "2022-11-28"},
		{"Stripe-Account", "acct_1Nv0FGQ9RKHgCVdK", "", "acct_1Nv0FGQ9RKHgCVdK", "acct_1Nv0FGQ9RKHgCVdK"},
	} {
		var added Added
		if h := NewHeaderUp(c.name, c.template); h != nil {
			added, _ = h.Add(&Request{Out: &http.Request{Header: http.Header{http.CanonicalHeaderKey(c.name): {c.value}}}})
		}
		if got := scrub.New(added.Secrets...).Text(c.echo); got != c.want {
			t.Errorf("header_up %s %s: the echo is %q, want %q", c.name, c.template, got, c.want)
		}
	}
}
