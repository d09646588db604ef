package identity_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/identity"
)

func token(name string) string { return "secret-secret-secret-" + name }

func account(name string, groups ...string) identity.Account {
	return identity.Account{Name: name, Tokens: []string{token(name)}, Groups: groups}
}

func stock() identity.Config {
	return identity.Config{
		Agents: []identity.AgentConfig{
			{Name: "bot", Tokens: []string{token("bot"), identity.TokenDigest(token("next")), identity.TokenDigest("short")}, Owner: "Dana"},
			{Name: "batch", Certificates: []string{"spiffe://example.com/batch", "CN=batch"}},
			{Name: "cron", Certificates: []string{"cron.example.com"}},
		},
		Approvers: []identity.Account{account("dana", "finance"), account("erin", "finance"), account("omar")},
		Auditors:  []identity.Account{account("audit")},
		Delegates: []identity.Account{account("chat", "support")},
	}
}

func load(t *testing.T, cfg identity.Config) *identity.Directory {
	t.Helper()
	d, err := identity.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func request(headers ...string) *http.Request {
	r := &http.Request{Header: http.Header{}}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func bearer(token string) *http.Request { return request("Authorization", "Bearer "+token) }

func TestAgentTokens(t *testing.T) {
	d := load(t, stock())
	for name, c := range map[string]struct {
		r    *http.Request
		err  error
		owns bool
	}{
		"bearer":               {bearer(token("bot")), nil, true},
		"scheme in lower case": {request("Authorization", "bearer  "+token("bot")), nil, true},
		"configured as digest": {bearer(token("next")), nil, true},
		"beside the tool's":    {request(identity.TokenHeader, token("bot"), "Authorization", "Bearer for-the-tool"), nil, false},
		"beside a person's":    {request(identity.TokenHeader, token("bot"), "Authorization", "Token "+token("dana")), nil, true},
		"none":                 {request(), identity.ErrNoCredential, false},
		"unknown":              {bearer(token("who")), identity.ErrBadCredential, false},
		"the digest itself":    {bearer(identity.TokenDigest(token("next"))), identity.ErrBadCredential, false},
		"short, by digest":     {bearer("short"), identity.ErrBadCredential, false},
		"a person's":           {bearer(token("dana")), identity.ErrForbidden, true},
		"no second chance":     {request(identity.TokenHeader, "x", "Authorization", "Bearer "+token("bot")), identity.ErrBadCredential, true},
		"two":                  {request(identity.TokenHeader, token("bot"), identity.TokenHeader, token("bot")), identity.ErrBadCredential, false},
	} {
		who, err := d.Agent(c.r, identity.Places{})
		owns := d.Owns(identity.Places{}, "Authorization", c.r.Header["Authorization"])
		if !errors.Is(err, c.err) || (who.Name == "bot") != (c.err == nil) || owns != c.owns {
			t.Errorf("%s: got %+v, %v, owns %v", name, who, err, owns)
		}
	}
	if _, err := d.Person(bearer(token("bot"))); !errors.Is(err, identity.ErrForbidden) {
		t.Errorf("an agent as a person: %v", err)
	}
	if _, err := d.PersonByToken(token("bot")); !errors.Is(err, identity.ErrForbidden) {
		t.Errorf("an agent in the form: %v", err)
	}
}

func TestARefusalNamesTheKindOfCredentialThatCame(t *testing.T) {
	cfg := stock()
	cfg.JWTIssuers = []identity.JWTIssuer{{Name: "ci", Issuer: "http://127.0.0.1:1", Audience: "gate"}}
	d := load(t, cfg)
	if _, err := d.Agent(bearer("e30.e30.x"), identity.Places{}); !errors.Is(err, identity.ErrBadCredential) || !strings.Contains(err.Error(), "its audience") {
		t.Errorf("a JWT for someone else: %v", err)
	}
	r, chain := bearer(""), []*x509.Certificate{{DNSNames: []string{"other"}}}
	r.TLS = &tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}}
	if _, err := d.Agent(r, identity.Places{}); !errors.Is(err, identity.ErrNoCredential) || !strings.Contains(err.Error(), "client certificate") {
		t.Errorf("a certificate that names no agent: %v", err)
	}
}

func TestCertificates(t *testing.T) {
	d := load(t, stock())
	spiffe, _ := url.Parse("spiffe://example.com/batch")
	for name, c := range map[string]struct {
		cert x509.Certificate
		want string
	}{
		"URI":                {x509.Certificate{URIs: []*url.URL{spiffe}}, "batch"},
		"common name":        {x509.Certificate{Subject: pkix.Name{CommonName: "batch"}}, "batch"},
		"DNS":                {x509.Certificate{DNSNames: []string{"other", "cron.example.com"}}, "cron"},
		"DNS name as CN":     {x509.Certificate{Subject: pkix.Name{CommonName: "cron.example.com"}}, ""},
		"other kinds as DNS": {x509.Certificate{DNSNames: []string{"CN=batch", spiffe.String()}}, ""},
		"two agents":         {x509.Certificate{URIs: []*url.URL{spiffe}, DNSNames: []string{"cron.example.com"}}, ""},
	} {
		r := bearer("for-the-tool")
		r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{&c.cert}}
		if who, err := d.Agent(r, identity.Places{}); err == nil {
			t.Errorf("%s: unverified, it signed in as %s", name, who.Name)
		}
		r.TLS.VerifiedChains = [][]*x509.Certificate{{&c.cert}}
		if who, err := d.Agent(r, identity.Places{}); who.Name != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s: got %+v, %v", name, who, err)
		}
	}
}

func TestMistakes(t *testing.T) {
	approver := func(a identity.Account) func(*identity.Config) {
		return func(c *identity.Config) { c.Approvers = append(c.Approvers, a) }
	}
	agent := func(a identity.AgentConfig) func(*identity.Config) {
		return func(c *identity.Config) { c.Agents = append(c.Agents, a) }
	}
	oidc := func(issuer string, allow ...identity.Member) func(*identity.Config) {
		return func(c *identity.Config) {
			c.OIDC = &identity.OIDCConfig{Issuer: issuer, ClientID: "console", Admission: identity.Admission{Allow: allow}}
		}
	}
	for want, change := range map[string]func(*identity.Config){
		"too short":                 approver(identity.Account{Name: "x", Tokens: []string{"secret-secret"}}),
		"64 hex digits":             approver(identity.Account{Name: "x", Tokens: []string{"sha256:secret"}}),
		"{env.X} is empty":          approver(identity.Account{Name: "x", Tokens: []string{"{env.X}"}}),
		"needs a token":             approver(identity.Account{Name: "x"}),
		`same token as agent "bot"`: approver(identity.Account{Name: "x", Tokens: []string{token("next")}}),
		"looks like a token":        approver(account("x", "cs_secret")),
		"can hold no other role":    approver(account("BOT")),
		`only in case from "dana"`:  approver(account("Dana")),
		"printable":                 approver(account("da\u200bna")),
		"must be a person":          agent(identity.AgentConfig{Name: "x", Owner: "bot"}),
		"already has the owner":     agent(identity.AgentConfig{Name: "bot", Owner: "erin"}),
		`also signs in as "batch"`:  agent(identity.AgentConfig{Name: "x", Certificates: []string{"CN=batch"}}),
		"no jwt_issuer named":       agent(identity.AgentConfig{Name: "x", JWTs: []identity.JWTSubject{{Issuer: "k8s", Subject: "x"}}}),
		"say who may approve":       oidc("https://id.example.com"),
		"must be an https URL":      oidc("http://id.example.com", identity.Member{Name: "x"}),
		"no wildcards":              oidc("https://id.example.com", identity.Member{Name: "*@example.com"}),
		`"Bot" is also an agent's`:  oidc("https://id.example.com", identity.Member{Name: "Bot"}),
		"is the console's client_id": func(c *identity.Config) {
			oidc("https://id.example.com", identity.Member{Name: "x"})(c)
			c.JWTIssuers = []identity.JWTIssuer{{Name: "same", Issuer: "https://id.example.com", Audience: "console"}}
		},
	} {
		cfg := stock()
		change(&cfg)
		if _, err := identity.New(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no token", err, want)
		}
	}
}

func TestExpandLeavesTheConfigAlone(t *testing.T) {
	cfg := identity.Config{Agents: []identity.AgentConfig{{Name: "bot", Tokens: []string{"{file.token}"}}}}
	d := load(t, cfg.Expand(func(string) string { return "\uFEFF" + token("bot") + "\r\n" }))
	if _, err := d.Agent(bearer(token("bot")), identity.Places{}); err != nil || cfg.Agents[0].Tokens[0] != "{file.token}" {
		t.Errorf("got %v, and the config holds %q", err, cfg.Agents[0].Tokens)
	}
}

func withProvider(cfg identity.Config, groups ...identity.ClaimedGroup) identity.Config {
	cfg.ApproverFrom = &identity.ProviderConfig{Name: "{user}", GroupsFrom: "{groups}", Admission: identity.Admission{
		Allow: []identity.Member{{Name: "kim", Groups: []string{"legal"}}}, Groups: groups,
	}}
	return cfg
}

func TestProviders(t *testing.T) {
	closed := load(t, withProvider(stock(), identity.ClaimedGroup{Claim: "g1", As: "finance"}))
	open := load(t, withProvider(stock(), identity.ClaimedGroup{Claim: "g1", As: "finance", Allow: true}))
	for _, c := range []struct {
		d                  *identity.Directory
		name, claims, want string
	}{
		{closed, "KIM", "other", "kim legal"},
		{closed, "kim", "other, g1", "kim finance legal"},
		{closed, "\u212aim", "", ""},
		{closed, "lee", "g1", ""},
		{closed, "dana", "", ""},
		{open, "Lee", "g1", "lee finance"},
		{open, "lee", "finance", ""},
		{open, "bot", "g1", ""},
	} {
		who, err := c.d.ProviderPerson(func(p string) string { return map[string]string{"{user}": c.name, "{groups}": c.claims}[p] })
		if got := strings.Join(append([]string{who.Name}, who.Groups...), " "); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s in %q: got %q, %v", c.name, c.claims, got, err)
		}
	}
	for name, want := range map[string][2]bool{"bot": {true, true}, "new": {true, false}, "Dana": {}, "kim": {}, "chat": {}, "a\nb": {}} {
		for i, d := range []*identity.Directory{closed, open} {
			if _, err := d.ProviderAgent(name); (err == nil) != want[i] {
				t.Errorf("agent %q, directory %d: %v", name, i, err)
			}
		}
	}
}

func TestStandingFollowsTheConfig(t *testing.T) {
	before := load(t, withProvider(stock(), identity.ClaimedGroup{Claim: "g1", As: "finance", Allow: true}))
	cfg := withProvider(stock())
	cfg.Approvers, cfg.Auditors, cfg.Delegates = []identity.Account{account("dana")}, []identity.Account{account("erin")}, nil
	after := load(t, cfg)
	standing := func(d *identity.Directory, p identity.Principal) string {
		if groups, ok := d.Standing(p.Name, p.Source, p.Delegate, p.Claims); ok {
			return strings.Join(groups, " ")
		}
		return "void"
	}
	for _, c := range []struct {
		vote          identity.Principal
		before, after string
	}{
		{identity.Principal{Name: "dana", Source: "token"}, "finance", ""},
		{identity.Principal{Name: "erin", Source: "token"}, "finance", "void"},
		{identity.Principal{Name: "dana", Source: "delegate", Delegate: "chat"}, "support", "void"},
		{identity.Principal{Name: "lee", Source: "provider", Claims: []string{"g1"}}, "finance", "void"},
		{identity.Principal{Name: "kim", Source: "provider", Claims: []string{"g1"}}, "finance legal", "legal"},
		{identity.Principal{Name: "kim", Source: "oidc:https://gone.example.com"}, "void", "void"},
		{identity.Principal{Name: "bot", Source: "token"}, "void", "void"},
	} {
		if b, a := standing(before, c.vote), standing(after, c.vote); b != c.before || a != c.after {
			t.Errorf("%+v: %q, then %q", c.vote, b, a)
		}
	}
	if before.Digest() == after.Digest() {
		t.Error("the digest did not change")
	}
}

func TestRotationEndsSignInsButNotVotes(t *testing.T) {
	cfg := stock()
	old := load(t, cfg)
	who, _ := old.PersonByToken(token("dana"))
	stored, _ := json.Marshal(who)
	if strings.Contains(string(stored), identity.TokenDigest(token("dana"))[7:23]) {
		t.Errorf("%s holds the token's digest", stored)
	}
	cfg.Approvers = append(cfg.Approvers, identity.Account{Name: "dana", Tokens: []string{identity.NewToken()}})
	if now, err := load(t, cfg).Refresh(who); err != nil || !slices.Equal(now.Groups, []string{"finance"}) {
		t.Errorf("during the overlap: %+v, %v", now, err)
	}
	cfg.Approvers[0].Tokens = []string{identity.NewToken()}
	rotated := load(t, cfg)
	if _, err := rotated.Refresh(who); !errors.Is(err, identity.ErrBadCredential) {
		t.Errorf("after it: %v", err)
	}
	if rotated.Digest() != old.Digest() {
		t.Error("the digest depends on tokens")
	}
}

func TestOnBehalfOf(t *testing.T) {
	d := load(t, stock())
	chat, _ := d.PersonByToken(token("chat"))
	if who, err := d.OnBehalfOf(chat, "DANA"); err != nil || who.Name != d.Owner("bot") || who.Delegate != "chat" || who.Groups[0] != "support" {
		t.Errorf("got %+v, %v", who, err)
	}
	dana, _ := d.PersonByToken(token("dana"))
	for name, by := range map[string]identity.Principal{"erin": dana, "Bot": chat, "": chat, "dana ": chat} {
		if who, err := d.OnBehalfOf(by, name); err == nil {
			t.Errorf("%s spoke for %+v", by.Name, who)
		}
	}
}

func TestCheckQuorum(t *testing.T) {
	owned := stock()
	owned.Agents = owned.Agents[:1]
	finance := []string{"finance"}
	for _, c := range []struct {
		cfg      identity.Config
		n        int
		from     []string
		notOwner bool
		want     string
	}{
		{stock(), 4, nil, false, ""},
		{stock(), 5, nil, false, "it needs 5, and 4 can approve"},
		{stock(), 3, []string{"finance", "support"}, false, ""},
		{stock(), 3, finance, false, "2 can approve from finance"},
		{stock(), 1, []string{"Finance"}, false, `unknown group "Finance": the groups are finance, support`},
		{stock(), 2, finance, true, ""},
		{owned, 2, finance, true, "1 can approve from finance besides the agent's owner"},
		{identity.Config{Approvers: owned.Approvers}, 1, nil, true, "no agent has an owner"},
		{withProvider(stock(), identity.ClaimedGroup{Claim: "finance"}), 3, finance, false, ""},
		{withProvider(stock(), identity.ClaimedGroup{Claim: "finance"}), 4, finance, false, "3 can approve"},
		{withProvider(stock(), identity.ClaimedGroup{Claim: "finance", Allow: true}), 99, finance, false, ""},
		{withProvider(stock(), identity.ClaimedGroup{Claim: "finance", Allow: true}), 2, []string{"legal"}, false, "1 can approve"},
	} {
		err := c.cfg.CheckQuorum(c.n, c.from, c.notOwner)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d from %v: got %v, want %q", c.n, c.from, err, c.want)
		}
	}
}
