package proxy_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/idp"
)

func TestACallRunsOnceUnderTheGatesKey(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ origin, proto, gate string }{
		{shop, "HTTP/1.1", ""}, {shop, "HTTP/2.0", "other_headers bind"}, {shop + ":8443", "HTTP/2.0", "other_headers refuse"}, {"http://api.shop.test", "HTTP/1.1", "other_headers bind"},
	} {
		t.Run(c.origin+" "+c.proto, func(t *testing.T) {
			t.Parallel()
			w := start(t, nil, "", c.gate)
			bot := w.agent(t, "bot2", c.proto == "HTTP/2.0")
			res, err := bot.client.Do(bot.request(t, get(c.origin+"/orders?a=1")))
			if err != nil || res.Proto != c.proto || res.Header.Get("Countersign-Status") != "forwarded" {
				t.Fatalf("a read got %+v, %v", res, err)
			}

			r := refund(c.origin, "1").With("X-Api-Key", "placeholder", "X-Shop-Key", "placeholder")
			pending := bot.send(t, r).Want(t, 428, "pending")
			call := w.Call(t, "dana", pending.Ref)
			if call.Agent != "bot2" || len(call.Dropped) > 0 || pending.Header["Countersign-Dropped"] != nil {
				t.Errorf("the call is %s's, and dropped %v", call.Agent, call.Dropped)
			}
			w.tool.Want(t, "/refunds")
			w.Approve(t, "dana", pending.Ref)
			other := r
			other.Body = `{"amount":2500}`
			bot.send(t, other).Want(t, 409, "digest_mismatch")
			bot.send(t, r).Want(t, 200, "executed")
			bot.send(t, r).Want(t, 409, "already_executed")

			got := w.tool.Want(t, "/refunds", r.Body)[0]
			all := fmt.Sprint(w.tool.Received(""))
			if got.URI != "/refunds" || got.Header.Get("Authorization") != "Bearer "+toolKey || strings.Contains(all, "placeholder") || strings.Contains(all, "Proxy-") {
				t.Errorf("the tool got %s", all)
			}
			w.Check(t)
		})
	}
}

func TestAKeyThatTheGateDoesNotReplaceIsStillWarnedOf(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	w := startWith(t, tool, testkit.Config{Site: "countersign_proxy\ncountersign shop {\nfor_host api.shop.test\nreverse_proxy " + tool.Addr + "\n}"})
	says(t, w.agent(t, "bot", true).send(t, refund(shop, "1")).Want(t, 428, "pending").Header.Get("Countersign-Dropped"), "Authorization")
}

func TestResumeLinksAndErrorStylesNameTheToolsHost(t *testing.T) {
	t.Parallel()
	var w *world
	w = start(t, func(rw http.ResponseWriter, _ *http.Request) { rw.Header().Set("Location", w.tool.URL+"/refunds/1") }, "", "resume\nerrors stripe")
	for i, origin := range []string{shop, "http://api.shop.test"} {
		bot := w.agent(t, "bot", true)
		r := refund(origin, fmt.Sprint(i))
		r.Body = fmt.Sprintf(`{"amount":%d}`, i)
		pending := bot.send(t, r)
		resume := origin + "/.countersign/calls/" + pending.Ref + "/resume"
		says(t, pending.Body, `{"error":{`, resume)
		w.Approve(t, "dana", pending.Ref)
		says(t, w.agent(t, "bot2", true).send(t, testkit.Request{Path: resume}).Status, "not_found")
		says(t, bot.send(t, testkit.Request{Path: resume}).Want(t, 200, "executed").Header.Get("Location"), origin+"/refunds/1")
	}
	w.tool.Want(t, "", `{"amount":0}`, `{"amount":1}`)
}

func TestOnlyAnAgentSignsIn(t *testing.T) {
	t.Parallel()
	e := newEcho(t)
	w := start(t, nil, "tunnel "+e.address, "agents bot")
	for _, name := range []string{"-", "stranger", "dana"} {
		for _, target := range []string{"api.shop.test:443", e.address, "other.test:443"} {
			says(t, w.refused(t, name, target, 407, "unauthenticated").Header.Get("Proxy-Authenticate"), "Basic")
		}
	}
	w.Send(t, get("/ca.pem")).Want(t, 407, "unauthenticated")
	// A token where a site would take it is no sign-in to the proxy.
	w.agent(t, "stranger", false).send(t, get("http://api.shop.test/").With("Authorization", "Bearer "+testkit.Token("bot"))).Want(t, 407, "unauthenticated")
	w.Send(t, get("/orders").With("Host", "api.shop.test", "Proxy-Authorization", "Bearer "+testkit.Token("bot"))).Want(t, 400, "bad_request")

	w.agent(t, "bot2", true).send(t, get(shop+"/a").With("Countersign-Token", testkit.Token("bot"))).Want(t, 401, "unauthenticated")
	w.agent(t, "bot2", true).send(t, get(shop+"/a")).Want(t, 403, "denied")
	w.agent(t, "bot", true).send(t, get(shop+"/a").With("Sec-Fetch-Site", "cross-site")).Want(t, 403, "denied")
	w.agent(t, "bot", true).send(t, get("http://api.shop.test/a").With("Referer", "http://page.test/")).Want(t, 403, "denied")
	w.awaitEvent(t, evidence.Refused, "", "", "unauthenticated")
	w.tool.Want(t, "")
	w.agent(t, "bot", true).send(t, get(shop+"/a").With("Referer", "https://redirected.test/")).Want(t, 200, "forwarded")
	if e.accepted.Load() > 0 {
		t.Error("the unread host was dialed")
	}
}

func TestASignInThatExpiresEndsInAnOpenTunnel(t *testing.T) {
	t.Parallel()
	tool, provider := testkit.NewTool(t, nil), idp.Start(t)
	c := config(tool, "", "")
	c.App = "jwt_issuer cluster {\nissuer " + provider.Issuer + "\naudience gate\n}\nagent job {\njwt cluster job-1\n}"
	w := startWith(t, tool, c)
	const read = "GET /a HTTP/1.1\r\nHost: api.shop.test"
	var conn net.Conn
	var expiry time.Time
	testkit.Eventually(t, "a read before the JWT expires", func() bool {
		expiry = time.Now().Add(2 * time.Second)
		jwt := provider.JWT(t, idp.Claims{"aud": "gate", "sub": "job-1", "exp": expiry.Unix()})
		var res *http.Response
		conn, res = w.connectWith(t, "Proxy-Authorization: Bearer "+jwt+"\r\n", "api.shop.test:80")
		return res.StatusCode == 200 && exchange(t, conn, read) == "forwarded"
	})
	time.Sleep(time.Until(expiry))
	says(t, exchange(t, conn, read), "unauthenticated")
	says(t, tool.Want(t, "", "")[0].Header.Get("Countersign-Agent"), "job")
}

func TestOtherHostsAndPortsAreRefusedUndialed(t *testing.T) {
	t.Parallel()
	listed, unlisted := newEcho(t), newEcho(t)
	w := start(t, nil, "tunnel "+listed.address, "")
	for _, target := range []string{unlisted.address, w.tool.Addr, "api.shop.test:22", "www.api.shop.test:443", "other.invalid:443"} {
		says(t, w.refused(t, "bot", target, 403, "unknown_host").Status, "does not serve "+target, "for_host")
		w.awaitEvent(t, evidence.Refused, "bot", target, "unknown_host")
		w.agent(t, "bot", false).send(t, get("http://"+target+"/")).Want(t, 403, "unknown_host")
	}
	w.refused(t, "bot", "a..test:443", 400, "bad_request")
	w.tool.Want(t, "")
	if n := listed.accepted.Load() + unlisted.accepted.Load(); n > 0 {
		t.Errorf("%d connections were made", n)
	}
	w.Check(t)
}

func exchange(t *testing.T, conn net.Conn, request string) string {
	t.Helper()
	fmt.Fprint(conn, request+"\r\n\r\n")
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Must(t, err)
	res.Body.Close() // which reads it, so that another may follow
	return res.Header.Get("Countersign-Status")
}

func TestConnectServerNameAndHostMustAgree(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "", "for_host files.shop.test")
	for _, name := range []string{"files.shop.test", "other.test", ""} {
		conn := tls.Client(w.open(t, "bot", "api.shop.test:443"), &tls.Config{ServerName: name, InsecureSkipVerify: true})
		if conn.Handshake() == nil {
			t.Errorf("the name %q got a certificate", name)
		}
	}
	w.awaitEvent(t, evidence.Refused, "bot", "api.shop.test:443", "misdirected")

	secure := func() net.Conn {
		return tls.Client(w.open(t, "bot", "API.shop.test.:443"), &tls.Config{ServerName: "api.shop.test", RootCAs: w.roots})
	}
	for request, want := range map[string]string{
		"GET /a HTTP/1.1\r\nHost: files.shop.test":                     "misdirected",
		"GET /a HTTP/1.1\r\nHost: api.shop.test:8443":                  "misdirected",
		"GET https://files.shop.test/ HTTP/1.1\r\nHost: api.shop.test": "misdirected",
		"GET /a HTTP/1.0": "misdirected",
		"CONNECT api.shop.test:443 HTTP/1.1\r\nHost: api.shop.test:443": "bad_request",
		"GET /a HTTP/1.1\r\nHost: api.shop.test\r\nUpgrade: websocket":  "bad_request",
	} {
		if got := exchange(t, secure(), request); got != want {
			t.Errorf("%q is %q, want %s", request, got, want)
		}
	}
	says(t, exchange(t, w.open(t, "bot", "api.shop.test:80"), "GET /a HTTP/1.1\r\nHost: files.shop.test"), "misdirected")
	w.tool.Want(t, "")

	says(t, exchange(t, secure(), "GET /ca.pem HTTP/1.1\r\nHost: Api.Shop.test:443"), "forwarded")
	says(t, exchange(t, w.open(t, "bot", "api.shop.test:80"), "GET /a HTTP/1.1\r\nHost: api.shop.test"), "forwarded")
	w.tool.Want(t, "", "", "")
}

func TestTheToolsCertificateIsVerified(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	untrusted := httptest.NewTLSServer(tool)
	defer untrusted.Close()
	c := config(tool, "", "")
	c.Site = strings.Replace(c.Site, tool.Addr, untrusted.URL, 1)
	startWith(t, tool, c).agent(t, "bot", true).send(t, get(shop+"/a")).Want(t, 502, "not_sent")
	tool.Want(t, "")
}

func TestTheCAStaysInTheDataDirectory(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	c := config(tool, "", "")
	c.Global = "log {\nlevel debug\n}"
	idle := testkit.New(t, c)
	idle.Run(t, "", "validate").Want(t, 0)
	if _, err := os.Stat(idle.DataDir); err == nil {
		t.Error("validate made the data directory")
	}

	w := startWith(t, tool, c)
	before := w.ca(t)
	w.Restart(t)
	stored, err := os.ReadFile(filepath.Join(w.DataDir, "pki/authorities/proxy/root.crt"))
	if err != nil || before != w.ca(t) || before != string(stored) {
		t.Errorf("the CA changed, or is not in its file: %v", err)
	}
	if info, err := os.Stat(filepath.Join(w.DataDir, "pki/authorities/proxy/root.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("its key: %v, %v", info, err)
	}
	if strings.Contains(w.Output(), "ca.proxy") {
		t.Errorf("Caddy's pki app has the CA:\n%s", w.Output())
	}
}

func TestRequestsInATunnelAreLoggedWithoutTheToken(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	c := config(tool, "", "")
	c.Site, c.Global = "log\n"+c.Site, "servers {\nlog_credentials\n}"
	w := startWith(t, tool, c)
	bot := w.agent(t, "bot", true)
	bot.send(t, get(shop+"/inside")).Want(t, 200, "forwarded")
	bot.client.CloseIdleConnections()
	w.Await(t, `"uri":"/inside"`)
	w.Await(t, `"method":"CONNECT".*"Proxy-Authorization":\["REDACTED"\]`)
}

func awaitHeld(t *testing.T, w *world, id string) string {
	t.Helper()
	return w.AwaitCall(t, func(c api.Call) bool { return c.CallID == id }).Ref
}

func TestAReloadOrAFreezeReachesATunnelToAGate(t *testing.T) {
	t.Parallel()
	for _, h2 := range []bool{false, true} {
		w := start(t, nil, "", "hold 1m")
		kept, removed := w.agent(t, "bot", h2).begin(t, refund(shop, "kept")), w.agent(t, "bot2", h2).begin(t, refund(shop, "removed"))
		ref := awaitHeld(t, w, "kept")
		awaitHeld(t, w, "removed")
		idle := tls.Client(w.open(t, "bot2", "api.shop.test:443"), &tls.Config{ServerName: "api.shop.test", RootCAs: w.roots})
		testkit.Must(t, idle.Handshake())

		c := config(w.tool, "", "hold 1m")
		c.People = strings.Replace(testkit.StockPeople, `agent bot2 {{token "bot2"}}`, "", 1)
		w.Reload(t, c)
		(<-removed).Want(t, 401, "unauthenticated")
		closes(t, idle)
		w.refused(t, "bot2", "api.shop.test:443", 407, "unauthenticated")
		w.tool.Want(t, "")
		w.Approve(t, "dana", ref)
		(<-kept).Want(t, 200, "executed")

		bot := w.agent(t, "bot", h2)
		bot.send(t, get(shop+"/orders")).Want(t, 200, "forwarded")
		w.freeze(t, api.Freeze{Agent: "bot"})
		bot.send(t, get(shop+"/orders")).Want(t, 503, "frozen")
		w.tool.Want(t, "", `{"amount":25}`, "")
	}
}

func TestAHeldRequestDoesNotRunOnceItsHostHasLeftTheGate(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "", "hold 1m")
	held := w.agent(t, "bot", true).begin(t, refund(shop, "1"))
	ref := awaitHeld(t, w, "1")
	c := config(w.tool, "", "hold 1m")
	c.Site = strings.Replace(c.Site, "for_host api.shop.test ", "for_host ", 1)
	w.Reload(t, c)
	w.Approve(t, "dana", ref)
	(<-held).Want(t, 403, "unknown_host")
	w.tool.Want(t, "")
}

func TestShutdownAnswersWhatIsInTunnels(t *testing.T) {
	t.Parallel()
	for _, h2 := range []bool{false, true} {
		e, finish := newEcho(t), make(chan struct{})
		w := start(t, func(rw http.ResponseWriter, _ *http.Request) { <-finish; fmt.Fprint(rw, "done") }, "tunnel "+e.address, "hold 1m")
		unread, silent := w.open(t, "bot", e.address), w.open(t, "bot", "api.shop.test:443")
		held, reading := w.agent(t, "bot", h2).begin(t, refund(shop, "1")), w.agent(t, "bot", h2).begin(t, get(shop+"/slow"))
		awaitHeld(t, w, "1")
		testkit.Eventually(t, "the read", func() bool { return len(w.tool.Received("/slow")) > 0 })

		w.Signal(os.Interrupt)
		(<-held).Want(t, 428, "pending")
		closes(t, unread)
		closes(t, silent)
		close(finish)
		says(t, (<-reading).Want(t, 200, "forwarded").Body, "done")
		if status := w.Wait(t); status != 0 {
			t.Errorf("exit status %d", status)
		}
	}
}

func TestMistakesInTheConfigAreRefused(t *testing.T) {
	t.Parallel()
	gate := func(name, line string) string {
		return "\ncountersign " + name + " {\n" + line + "\nreverse_proxy 127.0.0.1:1\n}\n"
	}
	const proxy = "countersign_proxy"
	for want, c := range map[string]testkit.Config{
		"no site has countersign_proxy":    {Site: gate("a", "for_host a.test")},
		"give it for_host":                 {Site: proxy + gate("a", "")},
		"the gate a has it too":            {Site: proxy + gate("a", "for_host a.test") + gate("b", "for_host A.test:443")},
		"in both for_host and tunnel":      {Site: proxy + " {\ntunnel a.test:22\n}" + gate("a", "for_host a.test")},
		"the upstream of gate a":           {Site: proxy + " {\ntunnel 127.0.0.1:1\n}" + gate("a", "for_host a.test")},
		"no scheme or path":                {Site: proxy + gate("a", "for_host https://a.test")},
		"name each host":                   {Site: proxy + gate("a", "for_host *.a.test")},
		"a wildcard needs a domain":        {Site: proxy + " {\ntunnel *.test\n}"},
		"must take every host and path":    {Sites: `http://localhost:{{port "proxy"}} {` + "\n" + proxy + "\n}"},
		"another countersign_proxy has ot": {Site: proxy, Sites: `http://:{{port "proxy"}} {` + "\n" + proxy + " {\ntunnel a.test\n}\n}"},
	} {
		testkit.New(t, c).Run(t, "", "validate").Want(t, 1, want)
	}
}

func TestAGateWithASiteOfItsOwnServesBothWays(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	w := startWith(t, tool, testkit.Config{Site: "countersign_proxy", Sites: `http://:{{port "own"}} {
		countersign /v1/* shop {
			for_host api.shop.test
			resume
			reverse_proxy ` + tool.Addr + `
		}
	}`})
	w.Send(t, testkit.Request{Path: fmt.Sprint("http://127.0.0.1:", w.Port("own"), "/v1/a")}).Want(t, 428, "pending")
	says(t, w.agent(t, "bot", true).send(t, refund(shop, "1")).Want(t, 428, "pending").Problem.ResumeURL, shop+"/.countersign/calls/")
}
