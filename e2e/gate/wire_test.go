package gate_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestBodiesOfAnyTypeArriveExactly(t *testing.T) {
	g := start(t, setup{})
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	for name, c := range map[string]struct{ contentType, body string }{
		"JSON":         {"application/json", " {\"n\" : 1.10, \"s\":\"\\u00e9é<\", \"big\":12345678901234567890}\r\n"},
		"form":         {"application/x-www-form-urlencoded", "b=%20+&a=1&a=2"},
		"multipart":    {"multipart/form-data; boundary=X", "--X\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\n\x00\xff\r\n--X--\r\n"},
		"binary":       {"application/octet-stream", string(everyByte)},
		"placeholders": {"text/plain", "{env.HOME} {http.request.host}"},
		"no type":      {"", "text"},
		"empty":        {"", ""},
		"the largest":  {"application/octet-stream", strings.Repeat(string(everyByte), 10<<20/256)},
	} {
		t.Run(name, func(t *testing.T) {
			call := with(withBody(newCall(t), c.body), "Content-Type", c.contentType)
			if shown := g.Call(t, "dana", g.Approved(t, call)); shown.Body == nil || string(shown.Body) != c.body {
				t.Errorf("the approver is shown %.200q", shown.Body)
			}
			g.Send(t, call).Want(t, 200, "executed")
			got := g.tool.Want(t, call.Path, c.body)[0]
			wantEqual(t, "Content-Type", got.Header.Get("Content-Type"), c.contentType)
			wantEqual(t, "Content-Length", got.ContentLength, int64(len(c.body)))
		})
	}

	t.Run("chunked, with a trailer", func(t *testing.T) {
		call := newCall(t)
		g.Approved(t, call)
		req := g.NewRequest(t, call)
		req.ContentLength, req.Trailer = -1, http.Header{"X-Force": {"yes"}}
		reply := testkit.Do(testkit.NewClient(t), req).Want(t, 200, "executed")
		wantEqual(t, "Countersign-Dropped", reply.Header.Get("Countersign-Dropped"), "X-Force")
		wantEqual(t, "the number of trailers", len(g.tool.Want(t, call.Path, refund)[0].Trailer), 0)
	})

	t.Run("Expect 100-continue", func(t *testing.T) {
		call := with(newCall(t), "Expect", "100-continue")
		g.Approved(t, call)
		var continued atomic.Bool
		client := testkit.NewClient(t)
		client.Transport.(*http.Transport).ExpectContinueTimeout = testkit.Patience
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { continued.Store(true) }})
		testkit.Do(client, g.NewRequest(t, call).WithContext(ctx)).Want(t, 200, "executed")
		wantEqual(t, "whether 100 Continue came", continued.Load(), true)
		g.tool.Want(t, call.Path, refund)
	})

	t.Run("the target as it was spelled", func(t *testing.T) {
		call := newCall(t)
		call.Path = "/Files/a%2Fb;v=1/%7e%20?z=%41&a=b+c;d&{env.HOME}"
		wantEqual(t, "the URL shown", g.Call(t, "dana", g.Approved(t, call)).URL, g.URL+call.Path)
		g.Send(t, call).Want(t, 200, "executed")
		wantEqual(t, "the target", g.tool.Want(t, "/Files/a/b;v=1/~ ", refund)[0].URI, call.Path)
	})
}

func TestRepliesComeBackAsTheyAre(t *testing.T) {
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	fmt.Fprint(z, "result")
	z.Close()
	finish := make(chan struct{})
	g := start(t, setup{gate: readOnlyOrders, tool: func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path[strings.LastIndexAny(r.URL.Path, "-/")+1:] {
		case "redirect":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "gzip":
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(zipped.Bytes())
		case "events":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: 1\n\n")
			_ = http.NewResponseController(w).Flush()
			stall(finish)(w, r)
		}
	}})

	t.Run("redirect", func(t *testing.T) {
		call := newCall(t)
		g.Approved(t, call)
		call.Path = g.Send(t, call).Want(t, 307, "executed").Header.Get("Location")
		wantEqual(t, "Location", call.Path, "/elsewhere")
		g.Send(t, call).Want(t, 409, "already_executed") // the approval does not follow it
		g.tool.Want(t, "/elsewhere")
	})

	t.Run("gzip", func(t *testing.T) {
		call := with(newCall(t), "Accept-Encoding", "gzip")
		ref := g.Approved(t, call)
		wantEqual(t, "the reply", g.Send(t, call).Want(t, 200, "executed").Body, zipped.String())
		wantEqual(t, "result_sha256", g.AwaitState(t, ref, "responded").Attempts[0].ResultSHA256, digest(zipped.String()))
	})

	t.Run("events", func(t *testing.T) {
		call := newCall(t)
		ref := g.Approved(t, call)
		var streams []*bufio.Reader
		for _, r := range []testkit.Request{call, {Method: "GET", Path: "/orders/events"}} {
			res, err := testkit.NewClient(t).Do(g.NewRequest(t, r))
			if err != nil {
				t.Fatal(err)
			}
			defer res.Body.Close()
			stream := bufio.NewReader(res.Body)
			first, _ := stream.ReadString('\n')
			wantEqual(t, "the first line, while the tool is still writing,", first, "data: 1\n")
			streams = append(streams, stream)
		}
		close(finish)
		for _, stream := range streams {
			rest, _ := io.ReadAll(stream)
			wantEqual(t, "the rest", string(rest), "\ndone")
		}
		wantEqual(t, "result_sha256", g.AwaitState(t, ref, "responded").Attempts[0].ResultSHA256, digest("data: 1\n\ndone"))
	})
}

func TestEitherHTTPVersionOnEitherSideOverTLS(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	secure := httptest.NewUnstartedServer(tool)
	secure.EnableHTTP2 = true
	secure.Config.ErrorLog = log.New(t.Output(), "", 0)
	secure.StartTLS()
	defer secure.Close()

	site := func(version string) string {
		s := setup{proxy: "transport http {\ntls_trust_pool file cert.pem\nversions " + version + "\n}"}
		return "handle /" + version + "/* {\n" + s.block("over-"+version, secure.URL) + "\n}\n"
	}
	g := rig{testkit.New(t, testkit.Config{
		Sites: `https://:{{port "tls"}} {` + "\ntls cert.pem key.pem\n" + site("1.1") + site("2") + "}",
		Site:  setup{}.block("distrustful", secure.URL),
	}), tool}
	key, err := x509.MarshalPKCS8PrivateKey(secure.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	g.WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	g.WriteFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	g.Start(t)

	for _, agentMajor := range []int{1, 2} {
		for version, proto := range map[string]string{"1.1": "HTTP/1.1", "2": "HTTP/2.0"} {
			t.Run(fmt.Sprintf("agent %d tool %s", agentMajor, version), func(t *testing.T) {
				client := testkit.NewClient(t)
				transport := client.Transport.(*http.Transport)
				transport.TLSClientConfig = secure.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
				transport.TLSClientConfig.NextProtos = nil
				transport.Protocols = new(http.Protocols)
				transport.Protocols.SetHTTP1(agentMajor == 1)
				transport.Protocols.SetHTTP2(agentMajor == 2)

				call := newCall(t)
				path := "/" + version + call.Path
				call.Path = fmt.Sprint("https://127.0.0.1:", g.Port("tls"), path)
				send := func(r testkit.Request) testkit.Reply { return testkit.Do(client, g.NewRequest(t, r)) }
				g.Approve(t, "dana", send(call).Want(t, 428, "pending").Ref)
				send(withBody(call, halved)).Want(t, 409, "digest_mismatch")
				res, err := client.Do(g.NewRequest(t, call))
				if err != nil {
					t.Fatal(err)
				}
				res.Body.Close()
				wantEqual(t, "the agent's version", res.ProtoMajor, agentMajor)
				wantEqual(t, "the tool's version", tool.Want(t, path, refund)[0].Proto, proto)
			})
		}
	}

	t.Run("a certificate that is not trusted", func(t *testing.T) {
		call := newCall(t)
		g.Approved(t, call)
		g.Send(t, call).Want(t, 502, "not_sent")
		tool.Want(t, call.Path)
	})
}

func TestLargeReadOnlyBodiesNeverMix(t *testing.T) {
	g := start(t, setup{gate: "tool search POST /search/* {\nread_only\n}"})
	var senders sync.WaitGroup
	for _, letter := range "abcdefgh" {
		senders.Go(func() {
			path, body := "/search/"+string(letter), strings.Repeat(string(letter), 300<<10)
			for range 4 {
				g.Send(t, testkit.Request{Path: path, Body: body}).Want(t, 200, "forwarded")
			}
			g.tool.Want(t, path, body, body, body, body)
		})
	}
	senders.Wait()
}

func TestRetryMatchStillReadsTheRequestsHeaders(t *testing.T) {
	g := start(t, setup{
		gate:  readOnlyOrders,
		proxy: "lb_retries 1\nlb_try_interval 1ms\nlb_retry_match {\nheader Accept-Language en\nexpression `{rp.status_code} == 503`\n}",
		tool:  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	})
	g.Send(t, with(testkit.Request{Method: "GET", Path: "/orders/en"}, "Accept-Language", "en"))
	g.Send(t, with(testkit.Request{Method: "GET", Path: "/orders/fr"}, "Accept-Language", "fr"))
	wantEqual(t, "the header on the second try", g.tool.Want(t, "/orders/en", "", "")[1].Header.Get("Accept-Language"), "en")
	g.tool.Want(t, "/orders/fr", "")
}
