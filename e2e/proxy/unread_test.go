package proxy_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestAnUnreadHostIsReachedAsItIsAndRecorded(t *testing.T) {
	t.Parallel()
	model := testkit.NewTool(t, nil)
	secure := httptest.NewTLSServer(model)
	defer secure.Close()
	e, down := newEcho(t), fmt.Sprint("127.0.0.1:", testkit.Port(t))
	w := start(t, nil, fmt.Sprintln("tunnel", secure.Listener.Addr(), model.Addr, e.address, down), "")
	w.roots.AddCert(secure.Certificate())

	for _, origin := range []string{secure.URL, model.URL} {
		w.agent(t, "bot", false).send(t, testkit.Request{Path: origin + "/chat?a=1;b", Body: "hello"}).Want(t, 200, "")
		_, host, _ := strings.Cut(origin, "//")
		w.awaitEvent(t, evidence.Tunneled, "bot", host, "")
	}
	for _, got := range model.Want(t, "/chat", "hello", "hello") {
		if got.URI != "/chat?a=1;b" || got.Header.Get("Authorization") != "Bearer placeholder" || got.Header["Proxy-Authorization"] != nil {
			t.Errorf("the host got %+v", got)
		}
	}

	w.agent(t, "bot", false).send(t, testkit.Request{Path: model.URL + "/token"}.With("Countersign-Token", testkit.Token("bot"))).Want(t, 200, "")
	if got := model.Want(t, "/token", "")[0].Header.Get("Countersign-Token"); got != "" {
		t.Error("the host got the agent's token")
	}

	// A client may send before it has the answer, and close its half before it reads.
	conn, err := net.Dial("tcp", w.address())
	testkit.Must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Bearer %s\r\n\r\nearly", e.address, testkit.Token("bot"))
	testkit.Eventually(t, "the early bytes", func() bool { return e.bytes.Load() > 0 })
	fmt.Fprint(conn, " and late")
	testkit.Must(t, conn.(*net.TCPConn).CloseWrite())
	all, _ := io.ReadAll(conn)
	says(t, string(all), "\r\n\r\nearly and late")

	w.refused(t, "bot", down, 502, "not_sent")
	w.Check(t)
}

func TestAnUnreadTunnelTakesNoTLSForAnotherName(t *testing.T) {
	t.Parallel()
	e := newEcho(t)
	w := start(t, nil, "tunnel "+e.address, "")
	if tls.Client(w.open(t, "bot", e.address), &tls.Config{ServerName: "api.shop.test"}).Handshake() == nil || e.bytes.Load() > 0 {
		t.Fatalf("the host got %d bytes", e.bytes.Load())
	}
	w.awaitEvent(t, evidence.Refused, "bot", e.address, "misdirected")
}

func TestAReloadOrAFreezeReachesAnUnreadTunnel(t *testing.T) {
	t.Parallel()
	stays, goes := newEcho(t), newEcho(t)
	w := start(t, nil, "tunnel "+stays.address+" "+goes.address, "")
	kept, ofAgent, toHost := w.open(t, "bot", stays.address), w.open(t, "bot2", stays.address), w.open(t, "bot", goes.address)

	c := config(w.tool, "tunnel "+stays.address, "")
	w.Reload(t, c)
	closes(t, toHost)
	echoes(t, ofAgent)
	c.People = strings.Replace(testkit.StockPeople, `{{token "bot2"}}`, `{{token "new"}}`, 1)
	w.Reload(t, c)
	closes(t, ofAgent)

	other := w.open(t, "new", stays.address)
	w.freeze(t, api.Freeze{Gate: "shop"})
	w.freeze(t, api.Freeze{Agent: "bot2"})
	closes(t, other)
	echoes(t, kept)
	w.freeze(t, api.Freeze{})
	closes(t, kept)
	w.refused(t, "bot", stays.address, 503, "frozen")
	if n := stays.accepted.Load(); n != 3 {
		t.Errorf("the host had %d connections, want 3", n)
	}
}

func TestTunnelsAreSharedFairly(t *testing.T) {
	t.Parallel()
	e := newEcho(t)
	w := start(t, nil, "max_tunnels 4\ntunnel "+e.address, "")
	first := w.open(t, "bot", e.address)
	w.open(t, "bot", "api.shop.test:443")
	w.refused(t, "bot", e.address, 429, "overloaded")
	w.refused(t, "bot", "api.shop.test:443", 429, "overloaded")
	second := w.open(t, "bot2", e.address)
	echoes(t, second)
	first.Close()
	second.Close()
	testkit.Eventually(t, "a free place", func() bool {
		_, res := w.connect(t, "bot", e.address)
		return res.StatusCode == 200
	})
}

func TestIdleTunnelsAreClosedButNotAHeldRequests(t *testing.T) {
	t.Parallel()
	e := newEcho(t)
	w := start(t, nil, "idle_timeout 1s\ntunnel "+e.address, "hold 1m")
	held := w.agent(t, "bot", false).begin(t, refund(shop, "1"))
	ref := awaitHeld(t, w, "1")
	used := w.open(t, "bot", "api.shop.test:80")
	says(t, exchange(t, used, "GET /a HTTP/1.1\r\nHost: api.shop.test"), "forwarded")
	for _, conn := range []net.Conn{used, w.open(t, "bot", "api.shop.test:443"), w.open(t, "bot", e.address)} {
		closes(t, conn)
	}
	w.Approve(t, "dana", ref)
	(<-held).Want(t, 200, "executed")
}

func TestAnUnreadHostGetsNoPlainRequestOnPort443(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "tunnel model.test", "")
	// Had the proxy tried to dial, the answer would be not_sent.
	w.agent(t, "bot", false).send(t, get("http://model.test:443/chat")).Want(t, 421, "misdirected")
	w.awaitEvent(t, evidence.Refused, "bot", "model.test:443", "misdirected")
	w.tool.Want(t, "")
}
