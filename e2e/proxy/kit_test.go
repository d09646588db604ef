// Package proxy_test drives the forward proxy. Its host names end in .test and are never
// looked up: a gate's upstream comes from the config, and every unread host is on loopback.
package proxy_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const (
	toolKey = "only-the-gate-knows-this-key"
	shop    = "https://api.shop.test"
)

// A world is a proxy with the gate "shop" in its site.
type world struct {
	*testkit.Gate
	tool  *testkit.Tool
	roots *x509.CertPool
}

func config(tool *testkit.Tool, proxy, gate string) testkit.Config {
	return testkit.Config{Env: []string{"KEY=" + toolKey}, Site: `
	countersign shop {
		for_host api.shop.test api.shop.test:8443
		tool read GET /* {
			read_only
		}
		` + gate + `
		reverse_proxy ` + tool.Addr + ` {
			header_up Authorization "Bearer {env.KEY}"
			header_up X-Shop-Key {env.KEY}
		}
	}
	countersign_proxy {
		` + proxy + `
	}`}
}

func start(t *testing.T, handler http.HandlerFunc, proxy, gate string) *world {
	t.Helper()
	tool := testkit.NewTool(t, nil)
	if handler != nil {
		tool = testkit.NewTool(t, handler)
	}
	return startWith(t, tool, config(tool, proxy, gate))
}

func startWith(t *testing.T, tool *testkit.Tool, c testkit.Config) *world {
	t.Helper()
	w := &world{Gate: testkit.Start(t, c), tool: tool, roots: x509.NewCertPool()}
	if ca := w.ca(t); !w.roots.AppendCertsFromPEM([]byte(ca)) {
		t.Fatalf("the CA is %q", ca)
	}
	return w
}

func (w *world) ca(t *testing.T) string {
	t.Helper()
	r := testkit.Request{Agent: "-", Method: "GET", Path: "/ca.pem"}.With("Proxy-Authorization", "Bearer "+testkit.Token("bot"))
	return w.Send(t, r).Want(t, 200, "").Body
}

// An agent calls through the proxy, with a placeholder for its key.
type agent struct {
	*world
	client *http.Client
}

func (w *world) agent(t *testing.T, name string, h2 bool) agent {
	client := testkit.NewClient(t)
	transport := client.Transport.(*http.Transport)
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: w.address(), User: url.UserPassword("any", testkit.Token(name))})
	transport.TLSClientConfig, transport.ForceAttemptHTTP2 = &tls.Config{RootCAs: w.roots}, h2
	return agent{w, client}
}

func (w *world) address() string { return strings.TrimPrefix(w.URL, "http://") }

func (a agent) request(t *testing.T, r testkit.Request) *http.Request {
	r.Agent = "-"
	req := a.NewRequest(t, r)
	if req.Header["Authorization"] == nil {
		req.Header.Set("Authorization", "Bearer placeholder")
	}
	return req
}

func (a agent) send(t *testing.T, r testkit.Request) testkit.Reply {
	return testkit.Do(a.client, a.request(t, r))
}

func (a agent) begin(t *testing.T, r testkit.Request) <-chan testkit.Reply {
	req, reply := a.request(t, r), make(chan testkit.Reply, 1)
	go func() { reply <- testkit.Do(a.client, req) }()
	return reply
}

func get(url string) testkit.Request { return testkit.Request{Method: "GET", Path: url} }

func refund(origin, id string) testkit.Request {
	return testkit.Request{Path: origin + "/refunds", CallID: id, Body: `{"amount":25}`}
}

// connect sends CONNECT with a name's token, or with none for "-".
func (w *world) connect(t *testing.T, name, target string) (net.Conn, *http.Response) {
	t.Helper()
	if name == "-" {
		return w.connectWith(t, "", target)
	}
	return w.connectWith(t, "Proxy-Authorization: Bearer "+testkit.Token(name)+"\r\n", target)
}

func (w *world) connectWith(t *testing.T, signIn, target string) (net.Conn, *http.Response) {
	t.Helper()
	conn, err := net.Dial("tcp", w.address())
	testkit.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	testkit.Must(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", target, signIn)
	res, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: "CONNECT"})
	testkit.Must(t, err)
	return conn, res
}

func (w *world) open(t *testing.T, name, target string) net.Conn {
	t.Helper()
	conn, res := w.connect(t, name, target)
	if res.StatusCode != 200 {
		t.Fatalf("CONNECT %s: %s", target, res.Status)
	}
	return conn
}

func (w *world) refused(t *testing.T, name, target string, status int, code string) *http.Response {
	t.Helper()
	_, res := w.connect(t, name, target)
	if got := res.Header.Get("Countersign-Status"); res.StatusCode != status || got != code {
		t.Fatalf("CONNECT %s as %s: %s (%s), want %d (%s)", target, name, res.Status, got, status, code)
	}
	return res
}

// awaitEvent waits for an event with these members.
func (w *world) awaitEvent(t *testing.T, kind evidence.Type, agent, host, code string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("the event %s %s %s %s", kind, agent, host, code), func() bool {
		for _, e := range w.Events(t, "") {
			if e.Type == kind && e.Agent == agent && e.Host == host && e.Code == code {
				return true
			}
		}
		return false
	})
}

func (w *world) freeze(t *testing.T, f api.Freeze) {
	t.Helper()
	testkit.Must(t, w.Console("ops").Do(t.Context(), "POST", "/freeze", f, new(api.FreezeList)))
}

// An echo is a TCP server that sends back what it gets.
type echo struct {
	address         string
	accepted, bytes atomic.Int64
}

func newEcho(t *testing.T) *echo {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	e := &echo{address: listener.Addr().String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			e.accepted.Add(1)
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.TeeReader(conn, e))
			}()
		}
	}()
	return e
}

func (e *echo) Write(p []byte) (int, error) {
	e.bytes.Add(int64(len(p)))
	return len(p), nil
}

func echoes(t *testing.T, conn net.Conn) {
	t.Helper()
	fmt.Fprint(conn, "ping")
	got := make([]byte, 4)
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != "ping" {
		t.Fatalf("the tunnel gave %q, %v", got, err)
	}
}

// closes waits for the proxy to close the connection. It is sooner than any recheck by the clock.
func closes(t *testing.T, conn net.Conn) {
	t.Helper()
	testkit.Must(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	if _, err := io.ReadAll(conn); err != nil && strings.Contains(err.Error(), "timeout") {
		t.Fatal("the tunnel is still open")
	}
}

func says(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("%q is not in %q", want, got)
		}
	}
}
