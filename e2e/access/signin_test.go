// Package access_test checks who gets through a gate, and who sees its calls, against the real binary.
package access_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/idp"
)

const allowAll = "tool any * /** {\nallow\n}\n"

func gate(name string, tool *testkit.Tool, lines string) string {
	return fmt.Sprintf("countersign /%s/* %[1]s {\n%s\nreverse_proxy %s\n}\n", name, lines, tool.Addr)
}

// anonymous is a request whose only credentials are in those headers.
func anonymous(path string, headers ...string) testkit.Request {
	return testkit.Request{Agent: "-", Path: path}.With(headers...)
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func sigV4(key string) string {
	return "AWS4-HMAC-SHA256 Credential=" + key + "/20260101/us-east-1/s3/aws4_request, SignedHeaders=host;x-amz-date, Signature=00"
}

// forms returns each header in which a token signs in, as a name and a value.
func forms(token string) [][]string {
	return [][]string{
		{"Countersign-Token", token},
		{"Authorization", "Bearer " + token},
		{"Authorization", "token " + token},
		{"Authorization", basic("x-access-token", token)},
		{"Authorization", basic(token, "")},
		{"Authorization", sigV4(token)},
		{"Authorization", "AWS4-ECDSA-P256-SHA256 Credential=" + token + "/20260101/s3/aws4_request,SignedHeaders=host,Signature=00"},
		{"x-api-key", token},
		{"api-key", token},
		{"X-Goog-Api-Key", token},
		{"PRIVATE-TOKEN", token},
		{"DD-API-KEY", token},
		{"DD-API-KEY", "Bearer " + token},
	}
}

func TestATokenSignsInInEveryFormAndGoesNoFurther(t *testing.T) {
	t.Parallel()
	tool, provider := testkit.NewTool(t, nil), idp.Start(t)
	token := "with/slashes/" + identity.NewToken() + "=="
	jwt := provider.JWT(t, idp.Claims{"aud": "gate", "sub": "job-1"})
	const names = " Authorization X-Api-Key Api-Key X-Goog-Api-Key Private-Token DD-API-KEY Apikey"
	gates := map[string]string{"plain": "", "pass": "pass_header" + names, "bind": "bind_header" + names, "rest": "other_headers bind", "strict": "other_headers refuse"}
	site := "log\n"
	for name, lines := range gates {
		site += gate(name, tool, allowAll+"token_header dd-api-key\n"+lines)
	}
	g := testkit.Start(t, testkit.Config{Global: "debug\nservers {\nlog_credentials\n}", Site: site, App: `
		jwt_issuer cluster {
			issuer ` + provider.Issuer + `
			audience gate
		}
		agent job ` + identity.TokenDigest(token) + ` {
			jwt cluster job-1
		}`})

	secrets := []string{token, jwt, testkit.Token("dana")}
	sent := 0
	send := func(path string, headers ...string) {
		t.Helper()
		sent++
		reply := g.Send(t, anonymous(path, headers...)).Want(t, 200, "executed")
		if dropped := reply.Header.Get("Countersign-Dropped"); dropped != "" {
			t.Errorf("%s with %s: dropped %s", path, headers, dropped)
		}
	}
	for name := range gates {
		path := "/" + name + "/x"
		for _, form := range append(forms(token), forms(jwt)...) {
			send(path, form...)
			secrets = append(secrets, form[1])
		}
		for _, form := range forms(testkit.Token("dana"))[1:] {
			send(path, append(form, "Countersign-Token", token)...)
			g.Send(t, anonymous(path, form...)).Want(t, 401, "unauthenticated")
			secrets = append(secrets, form[1])
		}
		send(path, "Authorization", "Bearer "+token, "Apikey", token)
		send(path, "X-Api-Key", token, "Authorization", basic(token, "x-oauth-basic"))
		secrets = append(secrets, basic(token, "x-oauth-basic"))
	}
	mistyped, presigned := token[:len(token)-3], identity.NewToken()
	for _, name := range []string{"X-Api-Key", "DD-API-KEY"} {
		g.Send(t, anonymous("/plain/x", name, mistyped)).Want(t, 401, "unauthenticated")
	}
	g.Send(t, anonymous("/plain/last?X-Amz-Credential="+presigned+"%2F20260101")).Want(t, 401, "unauthenticated")
	g.Await(t, `/plain/last\?X-Amz-Credential=REDACTED`)

	received := tool.Received("")
	if len(received) != sent {
		t.Errorf("the tool received %d requests of %d", len(received), sent)
	}
	for _, r := range received {
		if agent := r.Header.Get("Countersign-Agent"); agent != "job" {
			t.Errorf("the agent is %q", agent)
		}
	}
	for where, text := range map[string]string{"the tool": fmt.Sprint(received), "the log": g.Output(), "the evidence": g.Export(t)} {
		for _, secret := range append(secrets, mistyped, presigned) {
			if strings.Contains(text, secret) {
				t.Errorf("%s has %s", where, secret)
			}
		}
	}
}

func TestTheToolsOwnKeyGoesThroughBesideAToken(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, allowAll+"pass_header Authorization X-Api-Key")})
	const key = "the-key-that-the-tool-issued"
	for i, c := range []struct{ mine, name, value string }{
		{"Countersign-Token", "X-Api-Key", key},
		{"Countersign-Token", "Authorization", "Bearer " + key},
		{"Countersign-Token", "Authorization", basic("me", key)},
		{"Countersign-Token", "Authorization", sigV4(key)},
		{"Authorization", "X-Api-Key", key},
		{"X-Api-Key", "Authorization", "Bearer " + key},
	} {
		path, token := fmt.Sprint("/a/", i), testkit.Token("bot")
		if c.mine == "Authorization" {
			token = "Bearer " + token
		}
		g.Send(t, anonymous(path, c.mine, token, c.name, c.value)).Want(t, 200, "executed")
		if got := tool.Want(t, path, "")[0].Header; got.Get(c.name) != c.value || got.Get(c.mine) != "" {
			t.Errorf("%+v: the tool received %v", c, got)
		}
	}
}

func TestTwoAgentsInOneRequestAreRefused(t *testing.T) {
	t.Parallel()
	tool, provider := testkit.NewTool(t, nil), idp.Start(t)
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, allowAll+"token_header DD-API-KEY X-Second"), App: `
		jwt_issuer cluster {
			issuer ` + provider.Issuer + `
			audience gate
		}
		agent job {
			jwt cluster job-1
		}`})
	for _, form := range append(forms(testkit.Token("bot2")), forms(provider.JWT(t, idp.Claims{"aud": "gate", "sub": "job-1"}))...) {
		reply := g.Send(t, anonymous("/a/x", form...).With("X-Second", testkit.Token("bot"))).Want(t, 401, "unauthenticated")
		if !strings.Contains(reply.Problem.Detail, "two agents") {
			t.Errorf("%s: %s", form[0], reply.Problem.Detail)
		}
	}
	tool.Want(t, "")
}

func TestAnySchemeIsAnOption(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, allowAll) + gate("b", tool, allowAll+"token_header Authorization")})
	for _, value := range []string{testkit.Token("bot"), "SSWS " + testkit.Token("bot")} {
		g.Send(t, anonymous("/a/x", "Authorization", value)).Want(t, 401, "unauthenticated")
		g.Send(t, anonymous("/b/x", "Authorization", value)).Want(t, 200, "executed")
	}
	tool.Want(t, "/a/x")
	tool.Want(t, "/b/x", "", "")
}

func TestTheConsoleTakesOnlyItsOwnForms(t *testing.T) {
	t.Parallel()
	g := testkit.Start(t, testkit.Config{Site: gate("a", testkit.NewTool(t, nil), "token_header DD-API-KEY")})
	for i, form := range forms(testkit.Token("dana")) {
		r := anonymous(g.ConsoleURL+"/api/v1/calls", form...)
		r.Method = "GET"
		reply := g.Send(t, r)
		if ok := i < 2; (reply.Code == 200) != ok || strings.Contains(fmt.Sprint(reply.Header), "Basic") {
			t.Errorf("%s: %d %v", form, reply.Code, reply.Header)
		}
	}
}
