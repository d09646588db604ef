package access_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

const app = "https://app.example"

func preflight(path, origin string) testkit.Request {
	r := anonymous(path, "Origin", origin, "Access-Control-Request-Method", "PUT", "Access-Control-Request-Headers", "authorization,prefer")
	r.Method = "OPTIONS"
	return r
}

func TestTheGateAnswersAPreflightItself(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, allowAll+"allow_origin "+app) + gate("any", tool, "allow_origin *") + gate("none", tool, allowAll)})
	events := len(g.Events(t, ""))
	for path, origin := range map[string]string{"/a/x": app, "/any/x": "*"} {
		h := g.Send(t, preflight(path, app)).Want(t, 204, "preflight").Header
		if h.Get("Access-Control-Allow-Origin") != origin || h.Get("Access-Control-Allow-Methods") != "PUT" || h.Get("Access-Control-Allow-Headers") != "authorization,prefer" {
			t.Errorf("%s: got %v", path, h)
		}
	}
	for _, origin := range []string{app + ".other.example", "http://app.example", "null"} {
		if h := g.Send(t, preflight("/a/x", origin)).Want(t, 403, "denied").Header; h.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s: got %v", origin, h)
		}
	}
	if now := g.Events(t, ""); len(now) != events {
		t.Errorf("preflights left %+v", now[events:])
	}
	g.Send(t, preflight("/none/x", app)).Want(t, 401, "unauthenticated")
	g.Send(t, preflight("/a/x", app).With("Access-Control-Request-Method", "")).Want(t, 401, "unauthenticated")
	tool.Want(t, "")
}

func TestTheGatesCORSHeadersReplaceTheTools(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "https://tool.example")
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		w.Header().Set("Vary", "Accept")
	}))
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, allowAll+"allow_origin "+app) + gate("none", tool, allowAll)})
	for origin, want := range map[string][]string{app: {app}, "https://tool.example": nil, "": nil} {
		h := g.Send(t, testkit.Request{Path: "/a/x"}.With("Origin", origin)).Want(t, 200, "executed").Header
		if !slices.Equal(h["Access-Control-Allow-Origin"], want) || h["Access-Control-Allow-Credentials"] != nil || !slices.Equal(h["Vary"], []string{"Accept", "Origin"}) {
			t.Errorf("%q: got %v", origin, h)
		}
	}
	if h := g.Send(t, testkit.Request{Path: "/none/x"}.With("Origin", app)).Header; h.Get("Access-Control-Allow-Origin") != "https://tool.example" {
		t.Errorf("without allow_origin: got %v", h)
	}
}

func TestBasicCountsOnlyFromNoPageOrANamedOne(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: gate("a", tool, allowAll+"allow_origin * "+app)})
	r := anonymous("/a/x", "Authorization", basic("bot", testkit.Token("bot")))
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
		{"Origin", "https://other.example"}, {"Origin", "null"}, {"Origin", "*"}, {"Referer", "https://other.example/page"},
	} {
		if h := g.Send(t, r.With(headers...)).Want(t, 403, "denied").Header; h["Www-Authenticate"] != nil {
			t.Errorf("%s: the browser is told to ask for a password", headers)
		}
	}
	tool.Want(t, "")
	for _, headers := range [][]string{
		{"Sec-Fetch-Mode", "cors"}, {"Sec-Fetch-Site", "none"}, {"Origin", g.URL}, {"Origin", app, "Sec-Fetch-Site", "cross-site"},
		{"Origin", "https://other.example", "X-Api-Key", testkit.Token("bot")},
	} {
		g.Send(t, r.With(headers...)).Want(t, 200, "executed")
	}
}
