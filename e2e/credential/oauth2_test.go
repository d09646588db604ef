package credential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

// provider is a strict token endpoint, and the API that takes its tokens. It
// takes each refresh token once, and only its latest access token is good.
type provider struct {
	endpoint, api *testkit.Tool

	mu      sync.Mutex
	issued  int
	revoked bool
	broken  http.Handler
}

func newProvider(t *testing.T) *provider {
	p := new(provider)
	p.endpoint, p.api = testkit.NewTool(t, http.HandlerFunc(p.issue)), testkit.NewTool(t, http.HandlerFunc(p.serve))
	return p
}

func (p *provider) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *provider) revoke() { p.set(func() { p.revoked = true }) }

func (p *provider) issue(w http.ResponseWriter, r *http.Request) {
	time.Sleep(50 * time.Millisecond) // so that fetches which could overlap, do
	p.mu.Lock()
	if broken := p.broken; broken != nil {
		p.mu.Unlock()
		broken.ServeHTTP(w, r)
		return
	}
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if r.FormValue("client_secret") != key || r.FormValue("grant_type") == "refresh_token" && r.FormValue("refresh_token") != fmt.Sprint("refresh-", p.issued) {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	p.issued++
	p.revoked = false
	_ = json.NewEncoder(w).Encode(map[string]any{
		"access_token": fmt.Sprint("access-token-", p.issued), "refresh_token": fmt.Sprint("refresh-", p.issued), "expires_in": 3600,
	})
}

func (p *provider) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.revoked || r.Header.Get("Authorization") != fmt.Sprint("Bearer access-token-", p.issued) {
		w.WriteHeader(http.StatusUnauthorized)
	}
	fmt.Fprint(w, "access-token-1 ", r.Header.Get("Authorization"))
}

func (p *provider) config(lines string) testkit.Config {
	return config(gateFor(p.api, `credential oauth2 {
		token_url `+p.endpoint.URL+`/token
		client_id gate
		client_secret {env.KEY}
		auth_style post
		`+lines+`
	}`, ""))
}

func (p *provider) wantFetches(t *testing.T, want int) {
	t.Helper()
	equal(t, "the number of fetches", len(p.endpoint.Received("")), want)
}

// burst sends reads to each gate at once, which must all succeed.
func burst(t *testing.T, gates ...*testkit.Gate) {
	t.Helper()
	var replies []<-chan testkit.Reply
	for range 8 {
		for _, g := range gates {
			replies = append(replies, g.Go(t, get("/")))
		}
	}
	for _, reply := range replies {
		(<-reply).Want(t, 200, "forwarded")
	}
}

func TestClientCredentials(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	g := testkit.Start(t, p.config("scopes read write\nparam audience https://api.example"))
	g.Send(t, testkit.Request{Path: "/ask"}).Want(t, 428, "pending")
	p.wantFetches(t, 0)
	burst(t, g)
	p.wantFetches(t, 1)
	for _, want := range []string{"grant_type=client_credentials", "scope=read+write", "audience=https%3A%2F%2Fapi.example"} {
		contains(t, p.endpoint.Received("")[0].Body, want)
	}

	p.revoke()
	g.Send(t, get("/")).Want(t, 401, "forwarded")
	equal(t, "the echo of the old token and the new", g.Send(t, get("/")).Want(t, 200, "forwarded").Body, "[redacted] Bearer [redacted]")
	p.wantFetches(t, 2)
}

func TestNoTokenSpendsNothing(t *testing.T) {
	t.Parallel()
	elsewhere := testkit.NewTool(t, nil)
	for name, broken := range map[string]http.Handler{
		"refusal":   serve(401, `{"error":"invalid_client","error_description":"not `+key+`"}`, "Content-Type", "application/json"),
		"silence":   http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
		"redirect":  http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect),
		"bad token": serve(200, `{"access_token":"two\nlines"}`, "Content-Type", "application/json"),
	} {
		t.Run(name, func(t *testing.T) {
			p := newProvider(t)
			p.set(func() { p.broken = broken })
			g := testkit.Start(t, p.config("timeout 1s"))
			call := testkit.Request{Path: "/ask", CallID: "c1", Body: "{}"}
			ref := g.Send(t, call).Want(t, 428, "pending").Ref
			g.Approve(t, "dana", ref)
			g.Send(t, call).Want(t, 502, "not_sent")
			g.Send(t, get("/")).Want(t, 502, "not_sent")
			equal(t, "the call's state", g.Call(t, "dana", ref).State, "approved")
			p.api.Want(t, "")
			elsewhere.Want(t, "")

			p.set(func() { p.broken = nil })
			testkit.Eventually(t, "the call to run", func() bool { return g.Send(t, call).Status == "executed" })
			p.api.Want(t, "", "{}")
			g.Check(t)
			contains(t, g.Output(), "could not get the tool's credential")
			if strings.Contains(g.Output(), key[:8]) {
				t.Errorf("the log has the secret:\n%s", g.Output())
			}
		})
	}
}

func TestRotatedRefreshTokenOutlastsReloadAndCrash(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	c := p.config("refresh_token refresh-0")
	g := testkit.Start(t, c)
	burst(t, g)
	for i, interrupt := range []func(){func() { g.Reload(t, c) }, func() { g.Kill(); g.Start(t) }} {
		interrupt()
		burst(t, g)
		p.wantFetches(t, 1+i)
		p.revoke()
		g.Send(t, get("/")).Want(t, 401, "forwarded")
		burst(t, g)
		p.wantFetches(t, 2+i)
	}
	g.Stop(t)
	testkit.Must(t, filepath.WalkDir(g.DataDir, func(path string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); bytes.Contains(text, []byte("refresh-3")) {
			t.Errorf("%s has the refresh token in the clear", path)
		}
		return err
	}))
}

func TestNodesShareOneRefreshToken(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	c := p.config("refresh_token refresh-0")
	c.App = "postgres " + fmt.Sprintf("%q", pgtest.Start(t).DSN(t))
	a, b := testkit.Start(t, c), testkit.New(t, c)
	b.DataDir = a.DataDir // for its keys
	b.Configure(t, c)
	b.Start(t)
	for fetches := 1; fetches <= 3; fetches++ {
		burst(t, a, b)
		p.wantFetches(t, fetches)
		p.revoke()
		a.Send(t, get("/")).Want(t, 401, "forwarded")
		b.Send(t, get("/")).Want(t, 401, "forwarded")
	}
}
