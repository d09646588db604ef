package gate_test

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

const (
	searches = "max_body 1000\ntool search POST /search/** {\nread_only\n}\n"
	withH2C  = "servers {\nprotocols h1 h2c\n}"
	chunks   = "Transfer-Encoding: chunked\r\n\r\n"
)

// noise returns bytes in which any loss or change of order shows.
func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func noiseText(size int64) string {
	b, _ := io.ReadAll(noise(size))
	return string(b)
}

func chunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

func h2cClient(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: testkit.Patience}
}

// upload sends r with another body. A length of -1 is not declared.
func (g rig) upload(t *testing.T, client *http.Client, r testkit.Request, body io.Reader, length int64) testkit.Reply {
	req := g.NewRequest(t, r)
	req.Body, req.GetBody, req.ContentLength = io.NopCloser(body), nil, length
	return testkit.Do(client, req)
}

// forwarded waits for the evidence of the nth read-only request, counted from one.
func (g rig) forwarded(t *testing.T, n int) (found evidence.Event) {
	t.Helper()
	testkit.Eventually(t, "a forwarded event", func() bool {
		seen := 0
		for _, e := range g.Events(t, "") {
			if e.Type == evidence.Forwarded {
				if seen++; seen == n {
					found = e
				}
			}
		}
		return seen >= n
	})
	return found
}

// behind starts a gate in front of a tool that gets each body as it comes.
func behind(t *testing.T, s setup, tool http.HandlerFunc) rig {
	t.Parallel()
	server := httptest.NewServer(tool)
	t.Cleanup(server.Close)
	unrecorded := &testkit.Tool{Addr: server.Listener.Addr().String()}
	return rig{testkit.Start(t, s.config(unrecorded)), unrecorded}
}

func next[T any](t *testing.T, fromTool chan T) T {
	t.Helper()
	testkit.Eventually(t, "word from the tool", func() bool { return len(fromTool) > 0 })
	return <-fromTool
}

func hashBody(w http.ResponseWriter, r *http.Request) {
	hash := sha256.New()
	if _, err := io.Copy(hash, r.Body); err == nil {
		fmt.Fprintf(w, "%x", hash.Sum(nil))
	}
}

func TestALargeReadStreamsThrough(t *testing.T) {
	for name, s := range map[string]setup{
		"to HTTP/1.1":    {gate: searches},
		"to HTTP/2":      {gate: searches, proxy: "transport http {\nversions h2c\n}"},
		"in shadow mode": {gate: searches + "mode shadow"},
	} {
		t.Run(name, func(t *testing.T) {
			s.global = withH2C
			g := start(t, s)
			n := 0
			for _, client := range []*http.Client{testkit.NewClient(t), h2cClient(t)} {
				for _, c := range []struct{ body, encoding string }{
					{noiseText(1001), ""}, {noiseText(3 << 20), ""}, {gzipped(noiseText(5000) + text(20<<20)), "gzip"},
				} {
					for _, length := range []int64{int64(len(c.body)), -1} {
						n++
						r := testkit.Request{Path: fmt.Sprint("/search/", n)}.With("Content-Encoding", c.encoding, "Expect", "100-continue")
						g.upload(t, client, r, strings.NewReader(c.body), length).Want(t, 200, "forwarded")
						got := g.tool.Want(t, r.Path, c.body)[0]
						wantEqual(t, "the length", got.ContentLength, length)
						wantEqual(t, "the encoding", got.Header.Get("Content-Encoding"), c.encoding)
						e := g.forwarded(t, n)
						wantEqual(t, "the evidence", fmt.Sprintln(e.Tool, e.Outcome, e.Status, e.SHA256), fmt.Sprintln("search responded 200", digest(c.body)))
					}
				}
			}
			g.awaitMetric(t, "countersign_in_flight_bytes", 0)
			g.Check(t)
		})
	}
}

func TestALargeBodyThatMustBeReadIsRefused(t *testing.T) {
	const rules = searches + allowPay + "resume\nbind_header X-HTTP-Method-Override\n" +
		"tool query POST /query {\nread_only\ndeny `args.drop`\n}\n" +
		"tool mine POST /mine {\nread_only\nask `agent == 'bot'`\n}\n"
	const aws = "credential aws {\naccess_key_id AKID\nsecret_access_key a-secret-key\nregion eu-west-1\nservice es\n}"
	type request struct{ path, header string }
	gated := []request{
		{"/unlisted", ""}, {"/pay/1", ""}, {"/query", ""}, {"/mine", ""},
		{"/search/1", "X-HTTP-Method-Override: DELETE\r\n"}, {"/search/.countersign/calls/1/resume", ""},
	}
	for name, c := range map[string]struct {
		gate     string
		requests []request
	}{
		"by a rule or a person": {rules, gated},
		"in shadow mode":        {rules + "mode shadow", gated},
		"by a signature":        {searches + aws, []request{{"/search/1", ""}}},
		"by MCP":                {"max_body 1000\nmcp /mcp\ntool * {\nread_only\n}", []request{{"/mcp", ""}}},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, setup{gate: c.gate})
			for _, r := range c.requests {
				want := "413 too_large"
				if strings.HasSuffix(r.path, "/resume") {
					want = "400 bad_request"
				}
				// Neither body ever ends, so the answer does not wait for that.
				for _, rest := range []string{"Content-Length: 999999999999\r\nExpect: 100-continue\r\n\r\n", chunks + chunk(text(1001))} {
					wantEqual(t, "the answer at "+r.path, answerOn(t, g.begin(t, "bot", r.path, r.header+rest)), want)
				}
			}
			g.tool.Want(t, "")
			for _, e := range g.Events(t, "") {
				if e.Type == evidence.Forwarded || e.SHA256 != "" {
					t.Errorf("the evidence has %+v", e)
				}
			}
			if strings.HasPrefix(c.gate, rules) {
				g.Send(t, testkit.Request{Agent: "bot2", Path: "/mine", Body: text(2000)}).Want(t, 200, "forwarded")
				g.tool.Want(t, "", text(2000))
			}
		})
	}
}

func TestAnUploadThatBreaksOffIsNeverWholeAtTheTool(t *testing.T) {
	began, ended := make(chan bool, 100), make(chan error, 100)
	g := behind(t, setup{gate: searches + "body_timeout 2s", proxy: "fail_duration 5m\nlb_retries 3\nlb_retry_match {\nmethod POST\n}"}, func(_ http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			return
		}
		began <- true
		_, err := io.Copy(io.Discard, r.Body)
		ended <- err
	})
	n := 0
	for _, c := range []struct {
		name string
		then func(*testing.T, net.Conn)
		want string
	}{
		{"a broken chunk", func(_ *testing.T, conn net.Conn) { fmt.Fprint(conn, "zz\r\n") }, "400 bad_request"},
		{"a hang-up", func(_ *testing.T, conn net.Conn) { conn.Close() }, ""},
		{"a trickle", func(_ *testing.T, conn net.Conn) {
			go func() {
				for err := error(nil); err == nil; time.Sleep(100 * time.Millisecond) {
					_, err = fmt.Fprint(conn, chunk("x"))
				}
			}()
		}, "408 too_slow"},
		{"a freeze", func(t *testing.T, conn net.Conn) {
			g.Run(t, "ops", "freeze", "--agent", "bot").Want(t, 0)
			fmt.Fprint(conn, chunk("x")+chunk(""))
		}, "503 frozen"},
	} {
		t.Run(c.name, func(t *testing.T) {
			// A freeze takes a command, which must not be raced against a short timeout.
			if c.name == "a freeze" {
				g.Reload(t, setup{gate: searches, proxy: "fail_duration 5m"}.config(g.tool))
			}
			conn := g.begin(t, "bot", "/search/1", chunks+chunk(text(1500)))
			next(t, began)
			c.then(t, conn)
			if c.want != "" {
				wantEqual(t, "the answer", answerOn(t, conn), c.want)
			}
			if next(t, ended) == nil {
				t.Error("the tool took the body for whole")
			}
			n += 2
			e := g.forwarded(t, n-1)
			wantEqual(t, "the outcome and digest", string(e.Outcome)+e.SHA256, "unknown")
			// The tool is not taken for unhealthy.
			g.Send(t, testkit.Request{Agent: "bot2", Path: "/search/2"}).Want(t, 200, "forwarded")
		})
	}
	wantEqual(t, "the answer during a freeze", answerOn(t, g.begin(t, "bot", "/search/1", "Content-Length: 5000\r\n\r\n")), "503 frozen")
	wantEqual(t, "the number of other uploads at the tool", len(began), 0)
	g.awaitMetric(t, "countersign_in_flight_bytes", 0)
	g.Check(t)
}

func TestAnUploadMayOutlastBodyTimeout(t *testing.T) {
	const timeout = 2 * time.Second
	g := behind(t, setup{global: withH2C, gate: searches + fmt.Sprint("body_timeout ", timeout)}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/search/slow" {
			time.Sleep(timeout + timeout/4)
		}
		hashBody(w, r)
	})
	t.Run("if the agent keeps its pace", func(t *testing.T) {
		t.Parallel()
		conn := g.begin(t, "bot", "/search/1", chunks+chunk(text(1001)))
		for range 25 {
			time.Sleep(timeout / 20)
			fmt.Fprint(conn, chunk(text(1000)))
		}
		fmt.Fprint(conn, chunk(""))
		wantEqual(t, "the answer", answerOn(t, conn), "200 forwarded")
	})
	t.Run("if the tool is the slow one", func(t *testing.T) {
		t.Parallel()
		const size = 32 << 20 // more than sockets hold
		reply := g.upload(t, h2cClient(t), testkit.Request{Path: "/search/slow"}, noise(size), size).Want(t, 200, "forwarded")
		wantEqual(t, "the tool's digest", reply.Body, digest(noiseText(size)))
	})
}

func TestAToolMayAnswerBeforeAnUploadEnds(t *testing.T) {
	g := behind(t, setup{gate: searches}, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		if r.URL.Path == "/search/refused" {
			w.Header().Set("Connection", "close")
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_ = control.Flush()
		hashBody(w, r)
	})
	body := noiseText(100_000)
	conn := g.begin(t, "bot", "/search/1", chunks+chunk(body[:2000]))
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Must(t, err)
	fmt.Fprint(conn, chunk(body[2000:])+chunk(""))
	got, err := io.ReadAll(res.Body)
	testkit.Must(t, err)
	wantEqual(t, "the tool's digest", string(got), digest(body))
	wantEqual(t, "the digest in the evidence", g.forwarded(t, 1).SHA256, digest(body))

	wantEqual(t, "the answer", answerOn(t, g.begin(t, "bot", "/search/refused", chunks+chunk(body[:2000]))), "403 forwarded")
	e := g.forwarded(t, 2)
	wantEqual(t, "the status and digest", fmt.Sprint(e.Status, e.SHA256), "403")
	g.awaitMetric(t, "countersign_in_flight_bytes", 0)
	g.Check(t)
}

func TestAnUploadIsTriedAgainOnlyIfNoneOfItWasSent(t *testing.T) {
	closed := fmt.Sprint("127.0.0.1:", testkit.Port(t))
	g := start(t, setup{gate: searches, proxy: "to " + closed + "\nlb_policy round_robin\nlb_retries 3\nlb_retry_match {\nmethod POST\n}", tool: func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/search/dropped" {
			panic(http.ErrAbortHandler)
		}
	}})
	body := noiseText(50_000)
	for range 2 { // one of them meets the closed port first
		g.upload(t, testkit.NewClient(t), testkit.Request{Path: "/search/1"}, strings.NewReader(body), -1).Want(t, 200, "forwarded")
	}
	g.tool.Want(t, "/search/1", body, body)
	g.upload(t, testkit.NewClient(t), testkit.Request{Path: "/search/dropped"}, strings.NewReader(body), -1).Want(t, 502, "outcome_unknown")
	g.tool.Want(t, "/search/dropped", body)
	wantEqual(t, "the digest in the evidence", g.forwarded(t, 3).SHA256, digest(body))
}

func TestUploadsAreBoundedInSizeAndNumber(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	config := setup{app: "max_in_flight 40KiB", gate: searches}.config(tool)
	config.Site = "request_body {\nmax_size 5000\n}\n" + config.Site
	g := rig{testkit.Start(t, config), tool}
	wantEqual(t, "the answer past request_body", answerOn(t, g.begin(t, "bot", "/search/1", chunks+chunk(text(6000))+chunk(""))), "413 too_large")
	g.awaitMetric(t, "countersign_in_flight_bytes", 0)

	const claim = "Content-Length: 4000\r\n\r\n"
	g.begin(t, "bot", "/search/2", claim)
	g.begin(t, "bot", "/search/2", claim)
	g.awaitMetric(t, "countersign_in_flight_bytes", 2*(8<<10+1000))
	wantEqual(t, "the answer to a third", answerOn(t, g.begin(t, "bot", "/search/3", claim+text(4000))), "429 overloaded")
	tool.Want(t, "/search/3")
}
