package policy_test

import (
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/idp"
)

// browser keeps cookies and follows redirects, to the provider and back.
type browser struct {
	g      *testkit.Gate
	client *http.Client
}

func (b browser) get(t *testing.T, path string) testkit.Reply {
	t.Helper()
	return testkit.Do(b.client, b.g.NewRequest(t, testkit.Request{Agent: "-", Method: "GET", Path: b.g.ConsoleURL + path}))
}

var hiddenField = regexp.MustCompile(`name="(csrf|binding)" value="([^"]+)"`)

// approve posts the form of the call's page, with the button or without it.
func (b browser) approve(t *testing.T, ref string) testkit.Reply {
	t.Helper()
	form := url.Values{"decision": {"approve"}, "binding": {b.g.Call(t, "audit", ref).Binding}}
	for _, field := range hiddenField.FindAllStringSubmatch(b.get(t, "/calls/"+ref).Body, -1) {
		form.Set(field[1], html.UnescapeString(field[2]))
	}
	return testkit.Do(b.client, b.g.NewRequest(t, testkit.Request{
		Agent: "-", Path: b.g.ConsoleURL + "/calls/" + ref + "/decision", Body: form.Encode(),
		Header: map[string]string{"Content-Type": "application/x-www-form-urlencoded", "Origin": b.g.ConsoleURL},
	}))
}

func (b browser) signedIn(t *testing.T) bool {
	t.Helper()
	return strings.Contains(b.get(t, "/").Body, `id="sign-out"`)
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	tool, provider := testkit.NewTool(t, nil), idp.Start(t)
	config := func(admission string) testkit.Config {
		return testkit.Config{
			Env: []string{"OIDC_SECRET=" + idp.ClientSecret}, Site: site(tool, rules), People: people + `
			oidc {
				issuer ` + provider.Issuer + `
				client_id ` + idp.ClientID + `
				client_secret {env.OIDC_SECRET}
				scopes email groups
				allow kim@example.com
				` + admission + `
			}`,
		}
	}
	provider.SetDown(true)
	g := testkit.Start(t, config("allow_group payments finance"))
	signIn := func(claims idp.Claims) (browser, testkit.Reply) {
		jar, _ := cookiejar.New(nil)
		b := browser{g, &http.Client{Jar: jar, Timeout: testkit.Patience}}
		provider.Next(claims)
		return b, b.get(t, "/sign-in/oidc")
	}
	refused := func(t *testing.T, claims idp.Claims, status int, why string) {
		t.Helper()
		b, reply := signIn(claims)
		if reply.Code != status || !strings.Contains(reply.Body, why) || b.signedIn(t) {
			t.Errorf("want %d and %q, got %d %v: %s", status, why, reply.Code, reply.Err, reply.Body)
		}
	}
	admitted := func(t *testing.T, claims idp.Claims) browser {
		t.Helper()
		b, reply := signIn(claims)
		if !b.signedIn(t) {
			t.Fatalf("got %d %v: %s", reply.Code, reply.Err, reply.Body)
		}
		return b
	}
	kim, lee := idp.Person("kim@example.com", "finance"), idp.Person("lee@example.com", "sales", "payments")

	t.Run("the provider is down at the start", func(t *testing.T) {
		refused(t, kim, 503, "not available")
		r := call(t, "refund", `{"amount":100}`)
		g.Approved(t, r)
		runs(t, g, tool, r)
		provider.SetDown(false)
	})

	t.Run("tokens and people that are refused", func(t *testing.T) {
		refused(t, kim.With("aud", "another-app"), 401, "audience")
		refused(t, kim.With("exp", time.Now().Add(-time.Second).Unix()), 401, "expired")
		refused(t, kim.With("nonce", "old"), 401, "another sign-in")
		refused(t, kim.With("email_verified", false), 401, "not verified")
		refused(t, idp.Person("max@example.com", "sales", "finance"), 401, "not among the people who may approve")
		refused(t, idp.Person("bot", "payments"), 401, "agent")
	})

	t.Run("groups come from the claim, and evidence names the source", func(t *testing.T) {
		r := call(t, "refund", `{"amount":1001}`)
		ref := pending(t, g, r)
		if reply := admitted(t, kim).approve(t, ref); reply.Code != 403 || !strings.Contains(reply.Body, "other groups") {
			t.Errorf("a group that the config does not name counted: %d %s", reply.Code, reply.Body)
		}
		admitted(t, lee).approve(t, ref)
		admitted(t, lee.With("email", "LEE@example.com")).approve(t, ref)
		wantCall(t, g.Call(t, "audit", ref), "pending", 2, "lee@example.com")
		if e := event(t, g, ref, evidence.Approved); e.Approver != "lee@example.com" || e.IdentitySource != "oidc:"+provider.Issuer || e.Asserted {
			t.Errorf("got %+v", e)
		}
		g.Approve(t, "erin", ref)
		g.Restart(t)
		runs(t, g, tool, r)
	})

	t.Run("the provider rotates its keys", func(t *testing.T) {
		admitted(t, kim)
		provider.Rotate(t)
		admitted(t, kim)
	})

	t.Run("the provider goes down after a sign-in", func(t *testing.T) {
		b := admitted(t, kim)
		provider.SetDown(true)
		defer provider.SetDown(false)
		if other, _ := signIn(lee); other.signedIn(t) {
			t.Error("someone signed in")
		}
		r := call(t, "refund", `{"amount":100}`)
		b.approve(t, pending(t, g, r))
		runs(t, g, tool, r)
	})

	t.Run("a reload that drops a group ends its sign-ins and votes", func(t *testing.T) {
		r, b, stays := call(t, "refund", `{"amount":100}`), admitted(t, lee), admitted(t, kim)
		ref := pending(t, g, r)
		b.approve(t, ref)
		wantCall(t, g.Call(t, "audit", ref), "approved", 1, "lee@example.com")
		g.Reload(t, config(""))
		if b.signedIn(t) || !stays.signedIn(t) {
			t.Errorf("signed in: lee %v, kim %v", b.signedIn(t), stays.signedIn(t))
		}
		pending(t, g, r)
		tool.Want(t, r.Path)
	})

	wantNowhere(t, g, idp.ClientSecret, "eyJhbGci")
	g.Check(t)
}
