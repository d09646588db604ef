package credential

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

type compressor interface {
	io.WriteCloser
	Flush() error
}

var compressors = map[string]func(io.Writer) compressor{
	"gzip":    func(w io.Writer) compressor { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) compressor { return zlib.NewWriter(w) },
	"Deflate": func(w io.Writer) compressor { c, _ := flate.NewWriter(w, 6); return c }, // bare
	"br":      func(w io.Writer) compressor { return brotli.NewWriter(w) },
	"zstd":    func(w io.Writer) compressor { c, _ := zstd.NewWriter(w); return c },
}

func compress(coding, text string) string {
	var out bytes.Buffer
	c := compressors[coding](&out)
	fmt.Fprint(c, text)
	c.Close()
	return out.String()
}

// serve answers with that body, its length, and headers given as names and values in turn.
func serve(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// wantResult fails unless the evidence has an outcome with that body's digest.
func wantResult(t *testing.T, g *testkit.Gate, body string) {
	t.Helper()
	contains(t, g.Export(t), fmt.Sprintf(`"result_sha256":"%x"`, sha256.Sum256([]byte(body))))
}

func TestReplies(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	tool := testkit.NewTool(t, mux)
	g := testkit.Start(t, config(gateFor(tool, "replay_results 1h", withKey)))
	padding := strings.Repeat("0123456789", 10_000)

	t.Run("an error that repeats the key", func(t *testing.T) {
		body := `{"error":"bad key ` + key + `"}`
		mux.Handle("/error", serve(401, body, "X-Seen", "Bearer "+key, "Content-Md5", "x", "Set-Cookie", "session=1", "Location", tool.URL+"/next"))
		call := testkit.Request{Path: "/error", CallID: "error"}
		for _, status := range []string{"executed", "replayed"} {
			reply := g.Send(t, call).Want(t, 401, status)
			equal(t, "the body", reply.Body, `{"error":"bad key [redacted]"}`)
			equal(t, "Content-Length", reply.Header.Get("Content-Length"), strconv.Itoa(len(reply.Body)))
			equal(t, "Location", reply.Header.Get("Location"), g.URL+"/next")
			equal(t, "the cookie and the checksum", reply.Header.Get("Set-Cookie")+reply.Header.Get("Content-Md5"), "")
			if status == "executed" {
				equal(t, "X-Seen", reply.Header.Get("X-Seen"), "Bearer [redacted]")
			}
		}
		equal(t, "the tool's credential", tool.Want(t, "/error", "")[0].Header.Get("Authorization"), "Bearer "+key)
		wantResult(t, g, body)
	})

	t.Run("a long body keeps its length", func(t *testing.T) {
		mux.Handle("/long", serve(200, padding+key+padding))
		reply := g.Send(t, get("/long"))
		equal(t, "the body", reply.Body, padding+"[redacted]"+strings.Repeat("*", len(key)-10)+padding)
		equal(t, "Content-Length", reply.Header.Get("Content-Length"), strconv.Itoa(len(reply.Body)))
	})

	t.Run("ranges, HEAD and 304", func(t *testing.T) {
		mux.HandleFunc("/file", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Etag", `"1"`)
			http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader("0123"+key+"4567"))
		})
		part := g.Send(t, get("/file").With("Range", "bytes=2-")).Want(t, 206, "forwarded")
		equal(t, "the range", part.Body, "23[redacted]"+strings.Repeat("*", len(key)-10)+"4567")
		head := g.Send(t, testkit.Request{Method: "HEAD", Path: "/file"}).Want(t, 200, "forwarded")
		equal(t, "HEAD's length", head.Header.Get("Content-Length"), strconv.Itoa(len(key)+8))
		g.Send(t, get("/file").With("If-None-Match", `"1"`)).Want(t, 304, "forwarded")
	})

	t.Run("interim headers and trailers", func(t *testing.T) {
		mux.HandleFunc("/around", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "<"+tool.URL+"/a>; key="+key)
			w.Header().Set("Set-Cookie", "session=1")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "X-Announced")
			fmt.Fprint(w, "body")
			w.Header().Set("X-Announced", key)
			w.Header().Set(http.TrailerPrefix+"X-Late", key)
		})
		var interim textproto.MIMEHeader
		req := g.NewRequest(t, get("/around"))
		res, err := testkit.NewClient(t).Do(req.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { interim = h; return nil },
		})))
		testkit.Must(t, err)
		_, err = io.ReadAll(res.Body)
		testkit.Must(t, err)
		equal(t, "the interim header", interim.Get("Link")+interim.Get("Set-Cookie"), "<"+g.URL+"/a>; key=[redacted]")
		equal(t, "the trailers", res.Trailer.Get("X-Announced")+res.Trailer.Get("X-Late"), "[redacted][redacted]")
	})

	for coding, open := range compressors {
		ask := func(path string) testkit.Request { return get("/"+coding+path).With("Accept-Encoding", coding) }
		t.Run(coding+" with no secret is unchanged", func(t *testing.T) {
			mux.Handle("/"+coding+"/clean", serve(200, compress(coding, padding), "Content-Encoding", coding, "X-Amz-Checksum-Crc32", "sum"))
			reply := g.Send(t, ask("/clean"))
			equal(t, "the body", reply.Body, compress(coding, padding))
			equal(t, "the headers", reply.Header.Get("Content-Encoding")+reply.Header.Get("X-Amz-Checksum-Crc32"), coding+"sum")
		})
		t.Run(coding+" with a secret is decoded, also when replayed", func(t *testing.T) {
			mux.Handle("/"+coding+"/echo", serve(200, compress(coding, padding+key), "Content-Encoding", coding))
			call := ask("/echo")
			call.Method, call.CallID = "POST", "echo-"+coding
			for _, status := range []string{"executed", "replayed"} {
				reply := g.Send(t, call).Want(t, 200, status)
				equal(t, "the body", reply.Body, padding+"[redacted]")
				equal(t, "Content-Encoding", reply.Header.Get("Content-Encoding"), "")
			}
			wantResult(t, g, compress(coding, padding+key))
		})
		t.Run(coding+" streams", func(t *testing.T) {
			next := make(chan struct{})
			mux.HandleFunc("/"+coding+"/stream", func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Encoding", coding)
				c := open(w)
				defer c.Close()
				for _, part := range []string{"one;" + key[:9], key[9:] + ";"} {
					fmt.Fprint(c, part)
					c.Flush()
					w.(http.Flusher).Flush()
					select {
					case <-next:
					case <-r.Context().Done():
					}
				}
			})
			res, err := testkit.NewClient(t).Do(g.NewRequest(t, ask("/stream")))
			testkit.Must(t, err)
			defer res.Body.Close()
			parts := bufio.NewReader(res.Body)
			for _, want := range []string{"one;", "[redacted];"} {
				got, err := parts.ReadString(';')
				testkit.Must(t, err)
				equal(t, "the part", got, want)
				next <- struct{}{}
			}
		})
	}

	t.Run("what can't be searched is withheld", func(t *testing.T) {
		for name, handler := range map[string]http.Handler{
			"unknown": serve(200, key, "Content-Encoding", "compress"),
			"twice":   serve(200, compress("gzip", compress("gzip", key)), "Content-Encoding", "gzip, gzip"),
			"corrupt": serve(200, key, "Content-Encoding", "gzip"),
			"range":   serve(206, compress("gzip", key), "Content-Encoding", "gzip", "Content-Range", "bytes 0-9/900"),
			"bomb":    serve(200, compress("zstd", strings.Repeat("0", 80<<20)), "Content-Encoding", "zstd"),
		} {
			path := "/withheld/" + name
			mux.Handle(path, handler)
			read := g.Send(t, get(path).With("Accept-Encoding", "gzip")).Want(t, 502, "unsupported_encoding")
			contains(t, read.Problem.Detail, "withheld")
			call := testkit.Request{Path: path, CallID: name}.With("Accept-Encoding", "gzip")
			contains(t, g.Send(t, call).Want(t, 409, "already_executed").Problem.Detail, "withheld")
			g.Send(t, call).Want(t, 409, "already_executed")
			tool.Want(t, path, "", "")
		}
	})
	g.Check(t)
}

func TestWhichHeadersAreSecrets(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	g := testkit.New(t, testkit.Config{})
	file := g.WriteFile(t, "key", "first-from-a-file\n")
	g.Configure(t, config(gateFor(tool, "not_secret X-Shop", `
		header_up Authorization "Basic `+base64.StdEncoding.EncodeToString([]byte("service-account:a-password"))+`"
		header_up X-Odd {file.`+file+`}
		header_up X-Shop {env.KEY}
		header_up Host {upstream_hostport}
		header_up Stripe-Version 2024-06-20`)))
	g.Start(t)
	echo := func(text string) string {
		return g.Send(t, testkit.Request{Path: "/", Body: text}.With("Content-Type", "text/plain")).Body
	}
	public := "service-account 2024-06-20 " + tool.Addr + " " + key
	equal(t, "the echo", echo("a-password first-from-a-file "+public), "[redacted] [redacted] "+public)
	g.WriteFile(t, "key", "second-from-a-file\n")
	equal(t, "the echo", echo("first-from-a-file second-from-a-file"), "[redacted] [redacted]")
}

func TestEventsAreNotHeldBack(t *testing.T) {
	t.Parallel()
	next := make(chan struct{})
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, part := range []string{"", "data: 1\n", "data: 2\ndata: " + key[:9], key[9:] + "\n"} {
			fmt.Fprint(w, part)
			w.(http.Flusher).Flush()
			select {
			case <-next:
			case <-r.Context().Done():
			}
		}
	}))
	g := testkit.Start(t, config(gateFor(tool, "", withKey)))
	for _, method := range []string{"GET", "POST"} {
		res, err := testkit.NewClient(t).Do(g.NewRequest(t, testkit.Request{Method: method, Path: "/events"}))
		testkit.Must(t, err)
		defer res.Body.Close()
		lines := bufio.NewReader(res.Body)
		for _, want := range []string{"data: 1\n", "data: 2\n", "data: [redacted]\n"} {
			next <- struct{}{}
			got, err := lines.ReadString('\n')
			testkit.Must(t, err)
			equal(t, "the line", got, want)
		}
		next <- struct{}{}
	}
}

func TestMCPReplayHasNoSecret(t *testing.T) {
	t.Parallel()
	const result = `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + key + `"}]}}`
	for contentType, body := range map[string]string{"application/json": result, "text/event-stream": "data: " + result + "\n\n"} {
		tool := testkit.NewTool(t, serve(200, body, "Content-Type", contentType))
		g := testkit.Start(t, config(`countersign api {
			mcp
			replay_results 1h
			tool echo {
				allow
			}
			reverse_proxy `+tool.Addr+` {
				`+withKey+`
			}
		}`))
		call := testkit.Request{Path: "/mcp", CallID: "c1", Body: `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{}}}`}
		for _, status := range []string{"executed", "replayed"} {
			unpadded := strings.ReplaceAll(g.Send(t, call).Want(t, 200, status).Body, "*", "")
			contains(t, unpadded, `"text":"[redacted]"`)
		}
		tool.Want(t, "/mcp", call.Body)
	}
}

func TestLinksAndCookies(t *testing.T) {
	t.Parallel()
	var tool *testkit.Tool
	tool = testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve(200, "", "Location", "/items/2", "Content-Location", "http://"+r.Host+"/items/1", "Set-Cookie", "session=1",
			"Link", `<`+tool.URL+`/items?page=2>; rel="next", <https://docs.example/a>; rel="help"`)(w, r)
	}))
	named := func(name, options, proxy string) string {
		return "handle_path /" + name + "/* {\n" + strings.Replace(gateFor(tool, options, proxy), "api", name, 1) + "}\n"
	}
	g := testkit.Start(t, config(named("plain", "", "")+named("host", "pass_header Cookie", "header_up Host api.example")+named("down", "", "header_down Location ^/ /down/")))
	for name, cookie := range map[string]string{"plain": "", "host": "session=1", "down": ""} {
		h, base := g.Send(t, get("/"+name+"/items")).Want(t, 200, "forwarded").Header, g.URL+"/"+name
		equal(t, name+": Location", h.Get("Location"), "/"+name+"/items/2")
		equal(t, name+": Content-Location", h.Get("Content-Location"), base+"/items/1")
		equal(t, name+": Link", h.Get("Link"), `<`+base+`/items?page=2>; rel="next", <https://docs.example/a>; rel="help"`)
		equal(t, name+": Set-Cookie", h.Get("Set-Cookie"), cookie)
	}
}
