package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/idp"
)

const metadataPath = "/.well-known/oauth-protected-resource/mcp"

// authorizationServer exchanges the code "ann" for the token "ann-token".
func authorizationServer(w http.ResponseWriter, r *http.Request) {
	self := "http://" + r.Host
	switch r.URL.Path {
	case "/.well-known/oauth-authorization-server":
		api.JSON(200, "application/json", map[string]any{
			"issuer": self, "authorization_endpoint": self + "/authorize", "token_endpoint": self + "/token",
			"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
		}).Write(w)
	case "/token":
		api.JSON(200, "application/json", map[string]any{"access_token": r.FormValue("code") + "-token", "token_type": "Bearer", "expires_in": 3600}).Write(w)
	default:
		http.NotFound(w, r)
	}
}

// protected is an SDK server that demands a token, and names the gate as its own URL.
func protected(gateURL, issuer string) http.Handler {
	verify := func(context.Context, string, *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour)}, nil
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{ResourceMetadataURL: gateURL + metadataPath})(sdkServer(true, "refund")))
	mux.Handle(metadataPath, auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource: gateURL + "/mcp", AuthorizationServers: []string{issuer},
	}))
	return mux
}

type asAgent string

func (name asAgent) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Countersign-Token", testkit.Token(string(name)))
	return http.DefaultTransport.RoundTrip(r)
}

// signedInAs is the Go client, which finds the authorization server by itself.
func signedInAs(t *testing.T, g rig, user string) *client {
	t.Helper()
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		PreregisteredClient: &oauthex.ClientCredentials{ClientID: "agent"},
		RedirectURL:         "http://127.0.0.1/unused",
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			u, err := url.Parse(args.URL)
			if err != nil {
				return nil, err
			}
			return &auth.AuthorizationResult{Code: user, State: u.Query().Get("state")}, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return goClient(t, &mcp.StreamableClientTransport{Endpoint: g.URL + "/mcp", HTTPClient: &http.Client{Transport: asAgent("bot")}, OAuthHandler: handler})
}

func TestOAuth(t *testing.T) {
	issuer, workloads := testkit.NewTool(t, http.HandlerFunc(authorizationServer)), idp.Start(t)
	g := rig{Gate: testkit.New(t, testkit.Config{})}
	g.server = testkit.NewTool(t, protected(g.URL, issuer.URL))
	configWith := func(options string) testkit.Config {
		c := config(g.server.Addr, options)
		c.App = fmt.Sprintf("jwt_issuer work {\nissuer %s\naudience tools\njwks_url %s\n}\nagent robot {\njwt work r2\n}", workloads.Issuer, workloads.JWKSURL)
		return c
	}
	g.Configure(t, configWith("pass_oauth\nhold 0"))
	g.Start(t)
	lastAuthorization := func() string {
		all := g.server.Received("/mcp")
		return all[len(all)-1].Header.Get("Authorization")
	}
	ping := post(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	byJWT := with(ping, "Authorization", "Bearer "+workloads.JWT(t, idp.Claims{"sub": "r2", "aud": "tools"}))

	t.Run("one user's approval is not another's", func(t *testing.T) {
		const arguments = `{"amount":1,"order":"A1"}`
		ann, bob := signedInAs(t, g, "ann"), signedInAs(t, g, "bob")
		ann.begin("refund", arguments)
		ann.want(t, true, "did not run")
		shown := g.Approve(t, "dana", g.awaitHold(t, arguments, false))
		bob.begin("refund", arguments)
		bob.want(t, true, "did not run")
		g.ran(t, "refund")
		ann.begin("refund", arguments)
		ann.want(t, false, "refunded 1")
		g.ran(t, "refund", arguments)
		if got := lastAuthorization(); got != "Bearer ann-token" {
			t.Errorf("the server got Authorization: %s", got)
		}
		if strings.Contains(fmt.Sprint(shown, g.Export(t)), "ann-token") {
			t.Error("the user's token was shown or recorded")
		}
	})

	t.Run("nor with a call ID", func(t *testing.T) {
		r := with(call(1, "by_id", `{}`), "Countersign-Call-Id", "c1", "Countersign-Token", testkit.Token("bot"), "Authorization", "Bearer ann-token")
		g.approved(t, r)
		refusal(t, g.Send(t, with(r, "Authorization", "Bearer bob-token")), "binding_mismatch")
		refusal(t, g.Send(t, with(r, "Authorization", "")), "binding_mismatch")
		g.ran(t, "by_id")
	})

	t.Run("an agent's JWT serves both gate and server, but its token never leaves the gate", func(t *testing.T) {
		g.Send(t, byJWT).Want(t, 200, "forwarded")
		if lastAuthorization() != byJWT.Header["Authorization"] {
			t.Error("the server did not get the JWT")
		}
		challenge := g.Send(t, ping).Want(t, 401, "forwarded").Header.Get("WWW-Authenticate")
		says(t, challenge, g.URL+metadataPath)
		if got := lastAuthorization(); got != "" {
			t.Errorf("the server got Authorization: %s", got)
		}
	})

	t.Run("only discovery is open to all", func(t *testing.T) {
		g.Send(t, testkit.Request{Agent: "-", Method: "GET", Path: metadataPath}).Want(t, 200, "forwarded")
		before := len(g.server.Received(""))
		for _, r := range []testkit.Request{
			{Method: "POST", Path: metadataPath},
			{Method: "GET", Path: metadataPath, Body: call(1, "refund", `{}`).Body},
			{Method: "GET", Path: metadataPath + "?x=1"},
			{Method: "GET", Path: metadataPath + "/../../../mcp"},
			{Method: "GET", Path: "/.well-known/other"},
			{Method: "GET", Path: "/mcp"},
		} {
			r.Agent = "-"
			g.Send(t, r).Want(t, 401, "unauthenticated")
		}
		if got := g.server.Received("")[before:]; len(got) > 0 {
			t.Errorf("the server got %+v", got)
		}
	})

	t.Run("nothing passes unless it is configured", func(t *testing.T) {
		g.Reload(t, configWith(""))
		g.Send(t, testkit.Request{Agent: "-", Method: "GET", Path: metadataPath}).Want(t, 401, "unauthenticated")
		g.Send(t, byJWT).Want(t, 401, "forwarded")
		g.Send(t, with(ping, "Countersign-Token", testkit.Token("bot"), "Authorization", "Bearer ann-token")).Want(t, 401, "forwarded")
	})

	g.Check(t)
}

func TestARefreshedTokenSpendsTheApproval(t *testing.T) {
	users, strangers := idp.Start(t), idp.Start(t)
	strangers.Rotate(t) // or both have the same key
	server := testkit.NewTool(t, plain)
	c := config(server.Addr, "pass_oauth\nresume")
	c.App = fmt.Sprintf("jwt_issuer users {\nissuer %s\naudience tools\njwks_url %s\n}", users.Issuer, users.JWKSURL)
	g := rig{testkit.Start(t, c), server}
	issued := 0
	token := func(from *idp.Provider, claims idp.Claims) string {
		issued++
		return "Bearer " + from.JWT(t, claims.With("jti", fmt.Sprint(issued)))
	}
	as := func(r testkit.Request, token string) testkit.Request {
		return with(r, "Countersign-Token", testkit.Token("bot"), "Authorization", token)
	}
	ann := idp.Claims{"sub": "ann", "aud": "tools"}

	r := with(call(1, "retried", `{}`), "Countersign-Call-Id", "1")
	ref := g.approved(t, as(r, token(users, ann)))
	for _, other := range []string{
		token(users, ann.With("sub", "bob")),
		token(users, ann.With("aud", "elsewhere")),
		token(strangers, ann.With("iss", users.Issuer)),
		"Bearer ann", "",
	} {
		refusal(t, g.Send(t, as(r, other)), "binding_mismatch")
		refusal(t, g.Send(t, as(resume(2, ref), other)), "binding_mismatch", "credential")
	}
	// Only a 401 makes a client refresh its token.
	expired := token(users, ann.With("exp", time.Now().Add(-time.Hour).Unix()))
	for _, late := range []testkit.Request{r, resume(2, ref), call(3, "retried", `{}`)} {
		says(t, g.Send(t, as(late, expired)).Want(t, 401, "unauthenticated").Header.Get("WWW-Authenticate"), "Bearer")
	}
	g.ran(t, "retried")
	refreshed := token(users, ann)
	g.Send(t, as(r, refreshed)).Want(t, 200, "executed")
	if got := server.Received("")[0].Header.Get("Authorization"); got != refreshed {
		t.Errorf("the server got %s", got)
	}

	ref = g.approved(t, as(call(1, "resumed", `{}`), token(users, ann)))
	g.Send(t, as(resume(2, ref), token(users, ann))).Want(t, 200, "executed")

	// A call from before the gate could verify the token stays bound to that token.
	unverified := c
	unverified.App = ""
	g.Configure(t, unverified)
	g.Restart(t)
	old := as(call(1, "older", `{}`), token(users, ann))
	ref = g.approved(t, old)
	g.Configure(t, c)
	g.Restart(t)
	if got := g.Send(t, old).Want(t, 200, "executed"); got.Ref != ref {
		t.Errorf("it ran as %s", got.Ref)
	}
	g.Check(t)
}
