package policy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/idp"
)

const allowAll = "tool any * /** {\nallow\n}\n"

func with(r testkit.Request, header, value string) testkit.Request {
	r.Agent, r.Header = "-", map[string]string{header: value}
	return r
}

func wantAgent(t *testing.T, g *testkit.Gate, reply testkit.Reply, agent, source string) {
	t.Helper()
	if e := event(t, g, reply.Want(t, 200, "executed").Ref, evidence.Proposed); e.Agent != agent || e.IdentitySource != source {
		t.Errorf("got %+v, want %s by %s", e, agent, source)
	}
}

func TestTokensRotateAndNeverLeak(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	old, next := identity.NewToken(), identity.NewToken()
	config := func(tokens string) testkit.Config {
		return testkit.Config{
			Global: "debug", App: "agent job " + tokens, Env: []string{"OLD=" + old},
			Site:  "log\nerror /fail 500\n" + site(tool, allowAll+"pass_header Authorization"),
			Sites: `http://:{{port "other"}} {` + "\nlog\nerror 500\n}",
		}
	}
	g := testkit.Start(t, config("{env.OLD} "+identity.TokenDigest(next)))
	send := func(name, header, value string) testkit.Reply {
		return g.Send(t, with(call(t, name, `{}`), header, value))
	}

	wantAgent(t, g, send("a", "Authorization", "Bearer "+old), "job", "token")
	wantAgent(t, g, send("b", "Countersign-Token", next), "job", "token")
	both := with(call(t, "c", `{}`), "Countersign-Token", next)
	both.Header["Authorization"] = "Bearer " + testkit.Token("dana")
	g.Send(t, both).Want(t, 200, "executed")
	send("d", "Countersign-Token", testkit.Token("dana")).Want(t, 401, "unauthenticated")
	for _, path := range []string{"/fail", fmt.Sprintf("http://127.0.0.1:%d/elsewhere", g.Port("other")), g.ConsoleURL + "/api/v1/calls"} {
		g.Send(t, with(testkit.Request{Method: "GET", Path: path}, "Countersign-Token", old))
	}

	g.Reload(t, config(identity.TokenDigest(next)))
	send("e", "Countersign-Token", old).Want(t, 401, "unauthenticated")
	send("f", "Authorization", "Bearer "+next).Want(t, 200, "executed")
	received := tool.Received("")
	if text := fmt.Sprint(received); len(received) != 4 || strings.Contains(text, "cs_") || strings.Contains(text, "test-token") {
		t.Errorf("the tool received %s", text)
	}

	for _, line := range []string{`http.log.access.*/b/`, `http.log.access.*/e/`, `http.log.error.*/fail`, `http.log.access.*/elsewhere`} {
		g.Await(t, line+`.*"Countersign-Token":\["REDACTED"\]`)
	}
	wantNowhere(t, g, old, next, testkit.Token("dana"), testkit.Token("audit"))
}

func TestAgentJWT(t *testing.T) {
	t.Parallel()
	tool, provider := testkit.NewTool(t, nil), idp.Start(t)
	provider.SetDown(true)
	g := testkit.Start(t, testkit.Config{Site: site(tool, allowAll+"pass_header Authorization"), App: `
		jwt_issuer cluster {
			issuer ` + provider.Issuer + `
			audience gate
		}
		jwt_issuer mesh {
			issuer spiffe://example.com
			audience gate
			jwks_url ` + provider.JWKSURL + `
		}
		agent job {
			jwt cluster job-1
			jwt mesh job-2
		}`})
	job := idp.Claims{"aud": "gate", "sub": "job-1"}
	send := func(token string) testkit.Reply {
		return g.Send(t, with(testkit.Request{Path: "/jobs"}, "Authorization", "Bearer "+token))
	}

	first := provider.JWT(t, job)
	if reply := send(first).Want(t, 503, "not_sent"); strings.Contains(reply.Body, provider.Issuer) {
		t.Errorf("a stranger is told of the provider: %s", reply.Body)
	}
	provider.SetDown(false)
	for _, claims := range []idp.Claims{
		job.With("aud", "another"), job.With("exp", time.Now().Add(-time.Second).Unix()),
		job.With("sub", "job-2"), job.With("iss", "https://127.0.0.1:1"),
	} {
		send(provider.JWT(t, claims)).Want(t, 401, "unauthenticated")
	}
	tool.Want(t, "")

	wantAgent(t, g, send(first), "job", "jwt:"+provider.Issuer)
	wantAgent(t, g, send(provider.JWT(t, job.With("iss", "spiffe://example.com").With("sub", "job-2"))), "job", "jwt:spiffe://example.com")
	_, err := (&api.Client{URL: g.ConsoleURL, Token: first}).Calls(t.Context(), api.Filter{})
	testkit.WantProblem(t, err, 403)

	provider.Rotate(t)
	second := provider.JWT(t, job)
	send(second).Want(t, 200, "executed")
	send(first).Want(t, 401, "unauthenticated")
	provider.SetDown(true)
	send(second).Want(t, 200, "executed")

	for _, received := range tool.Want(t, "", "", "", "", "") {
		if received.Header.Get("Authorization") != "" {
			t.Error("the JWT reached the tool")
		}
	}
	wantNowhere(t, g, first, second)
}

// issue makes a certificate, which signs itself if there is no parent.
func issue(t *testing.T, template *x509.Certificate, parent *tls.Certificate) *tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template.NotAfter, template.BasicConstraintsValid = time.Now().Add(time.Hour), true
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func TestAgentCertificate(t *testing.T) {
	t.Parallel()
	tool, dir := testkit.NewTool(t, nil), t.TempDir()
	ca := issue(t, &x509.Certificate{IsCA: true}, nil)
	server := issue(t, &x509.Certificate{DNSNames: []string{"localhost"}}, ca)
	key, _ := x509.MarshalPKCS8PrivateKey(server.PrivateKey)
	for name, block := range map[string]*pem.Block{
		"ca": {Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}, "cert": {Type: "CERTIFICATE", Bytes: server.Leaf.Raw}, "key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		if err := os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	secure := func(name, auth string) string {
		return fmt.Sprintf("https://localhost:{{port %q}} {\ntls %s/cert %[2]s/key {\nclient_auth {\n%s\n}\n}\n%s}\n", name, dir, auth, namedSite(name, tool, allowAll))
	}
	g := testkit.Start(t, testkit.Config{
		App: "agent batch {\ncertificate spiffe://example.com/batch\n}", Site: site(tool, ""),
		Sites: secure("verified", "mode verify_if_given\ntrust_pool file "+dir+"/ca") + secure("unverified", "mode request"),
	})
	send := func(gate, name string, parent *tls.Certificate) testkit.Reply {
		cert := issue(t, &x509.Certificate{URIs: []*url.URL{{Scheme: "spiffe", Host: "example.com", Path: name}}}, parent)
		config := &tls.Config{RootCAs: x509.NewCertPool(), GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }}
		config.RootCAs.AddCert(ca.Leaf)
		address := net.JoinHostPort("localhost", fmt.Sprint(g.Port(gate)))
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		return testkit.Do(client, g.NewRequest(t, testkit.Request{Agent: "-", Path: "https://" + address + "/run"}))
	}

	send("verified", "/other", ca).Want(t, 401, "unauthenticated")
	send("unverified", "/batch", nil).Want(t, 401, "unauthenticated")
	if reply := send("verified", "/batch", nil); reply.Err == nil {
		t.Errorf("a certificate that signs itself got %+v", reply)
	}
	tool.Want(t, "")
	wantAgent(t, g, send("verified", "/batch", ca), "batch", "certificate")
}

func TestCaddyProviders(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	// It vouches for whoever the cookie names, as NAME:GROUPS.
	portal := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, groups, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Cookie"), "who="), ":"); name != "" {
			w.Header().Set("Remote-User", name)
			w.Header().Set("Remote-Groups", groups)
		}
	}))
	t.Cleanup(portal.Close)
	const hiccup = "$2a$04$f8yOJEXuWh9vk6A/JbgSTOtWOjwbJDd1nioeeKP1MDVQ3wJVtm2nO" // bcrypt of "hiccup"
	g := testkit.Start(t, testkit.Config{Caddyfile: `{
		admin unix/{{.Dir}}/admin.sock|0600
		persist_config off
		default_bind 127.0.0.1
		countersign {
			data_dir {{.DataDir}}
			agent job
			auditor audit {{token "audit"}}
			approver_from {http.request.header.Remote-User} {
				groups_from {http.request.header.Remote-Groups}
				allow kim
				allow_group payments finance
			}
		}
	}
	http://:{{port "gate"}} {
		basic_auth {
			job ` + hiccup + `
			kim ` + hiccup + `
			lee ` + hiccup + `
		}
		` + site(tool, "agent_from {http.auth.user.id}\ntool pay POST /pay/* {\nask {\nfrom finance\n}\n}") + `
	}
	http://:{{port "console"}} {
		forward_auth ` + portal.URL + ` {
			uri /verify
			copy_headers Remote-User Remote-Groups
		}
		countersign_console
	}`})
	as := func(name string) testkit.Request {
		return with(call(t, "pay", `{}`), "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(name+":hiccup")))
	}
	g.Send(t, as("kim")).Want(t, 401, "unauthenticated")
	g.Send(t, as("lee")).Want(t, 401, "unauthenticated")
	ref := pending(t, g, as("job"))

	body := fmt.Sprintf(`{"decision":"approve","binding":%q}`, g.Call(t, "audit", ref).Binding)
	decide := func(header ...string) int {
		r := with(testkit.Request{Path: g.ConsoleURL + "/api/v1/calls/" + ref + "/decision", Body: body}, header[0], header[1])
		if len(header) > 2 {
			r.Header[header[2]] = header[3]
		}
		return g.Send(t, r).Code
	}
	for name, c := range map[string][2]int{
		"an unlisted person":    {decide("Cookie", "who=max:sales"), 403},
		"outside the group":     {decide("Cookie", "who=kim:sales"), 403},
		"an agent":              {decide("Cookie", "who=job:payments"), 403},
		"a header of one's own": {decide("Remote-User", "lee", "Remote-Groups", "payments"), 401},
		"another site's page":   {decide("Cookie", "who=lee:payments", "Sec-Fetch-Site", "cross-site"), 403},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %d, want %d", name, c[0], c[1])
		}
	}
	pending(t, g, as("job"))
	if code := decide("Cookie", "who=Lee:sales,payments"); code != 200 {
		t.Fatalf("got %d", code)
	}
	if e := event(t, g, ref, evidence.Approved); e.Approver != "lee" || e.IdentitySource != "provider" {
		t.Errorf("got %+v", e)
	}
	tool.Want(t, "")
	wantAgent(t, g, g.Send(t, as("job")), "job", "provider")
}
