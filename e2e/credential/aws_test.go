package credential

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

const sessionToken = "FwoGZXIvYXdzEBYaDH+session/token//AAAA=="

func awsCredential(service string) string {
	return `credential aws {
		access_key_id AKIDGATE
		secret_access_key {env.KEY}
		session_token ` + sessionToken + `
		region eu-west-1
		service ` + service + `
	}
	`
}

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKIDGATE/(\S+), SignedHeaders=(\S+), Signature=(\w+)$`)

// verifySigV4 follows AWS's description of the signature, and shares no code with the signer.
func verifySigV4(w http.ResponseWriter, r *http.Request) {
	parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		http.Error(w, "not the gate's key", http.StatusForbidden)
		return
	}
	scope, signed := strings.Split(parts[1], "/"), strings.Split(parts[2], ";")
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	path, rawQuery, _ := strings.Cut(r.RequestURI, "?")
	if scope[2] == "s3" {
		path = r.URL.Path
	}
	var query []string
	for pair := range strings.FieldsFuncSeq(rawQuery, func(r rune) bool { return r == '&' }) {
		pair, _ = url.QueryUnescape(pair)
		name, value, _ := strings.Cut(pair, "=")
		query = append(query, escape(name)+"="+escape(value))
	}
	slices.Sort(query)
	canonical := []string{r.Method, strings.ReplaceAll(escape(path), "%2F", "/"), strings.Join(query, "&")}
	r.Header.Set("Host", r.Host)
	for _, name := range signed {
		canonical = append(canonical, name+":"+r.Header.Get(name))
	}
	payload := r.Header.Get("X-Amz-Content-Sha256")
	canonical = append(canonical, "", parts[2], payload)
	mac := []byte("AWS4" + key)
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256([]byte(strings.Join(canonical, "\n"))))
	for _, text := range append(scope, toSign) {
		h := hmac.New(sha256.New, mac)
		h.Write([]byte(text))
		mac = h.Sum(nil)
	}
	body, _ := io.ReadAll(r.Body)
	valid := fmt.Sprintf("%x", mac) == parts[3] && slices.Contains(signed, "host") &&
		(payload == fmt.Sprintf("%x", sha256.Sum256(body)) || strings.Contains(payload, "UNSIGNED-PAYLOAD"))
	for name := range r.Header {
		valid = valid && (!strings.HasPrefix(name, "X-Amz-") || slices.Contains(signed, strings.ToLower(name)))
	}
	if !valid {
		w.WriteHeader(http.StatusForbidden)
	}
	fmt.Fprintf(w, "token %s signature %s", r.Header.Get("X-Amz-Security-Token"), parts[3])
}

func TestAWSSignsWhatIsSent(t *testing.T) {
	t.Parallel()
	for _, service := range []string{"s3", "execute-api"} {
		t.Run(service, func(t *testing.T) {
			tool := testkit.NewTool(t, http.HandlerFunc(verifySigV4))
			g := testkit.Start(t, config(gateFor(tool, awsCredential(service)+"bind_header X-Amz-*", "")))
			for i, path := range []string{"/b/plain", "/b/a%20b%2B%C3%A9.txt", "/b/a:b+(c)=d", "/b/k?uploads", "/b/?z=1&a=x%20y&m=a+b"} {
				call := testkit.Request{Method: "PUT", Path: path, Body: `{"a": 1}`}.With("X-Amz-Meta-Owner", "dana")
				reply := g.Send(t, call).Want(t, 200, "executed")
				equal(t, "the echo", reply.Body, "token [redacted] signature [redacted]")
				got := tool.Received("")[i]
				equal(t, "the tool's URL", got.URI, path)
				equal(t, "the session token", got.Header.Get("X-Amz-Security-Token"), sessionToken)
			}
			g.Send(t, get("/b/plain")).Want(t, 200, "forwarded")
			g.Check(t)
		})
	}
}

func TestAWSSignsTheHostOfATLSUpstream(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, http.HandlerFunc(verifySigV4))
	server := httptest.NewUnstartedServer(tool)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	g := testkit.Start(t, config(gateFor(&testkit.Tool{Addr: server.URL}, awsCredential("s3"), "transport http {\ntls_insecure_skip_verify\n}")))
	g.Send(t, testkit.Request{Method: "PUT", Path: "/b/k", Body: "{}"}).Want(t, 200, "executed")
	equal(t, "Host", tool.Want(t, "/b/k", "{}")[0].Host, server.Listener.Addr().String())
}

func TestAWSIgnoresTheAgentsSignature(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, http.HandlerFunc(verifySigV4))
	g := testkit.Start(t, config(gateFor(tool, awsCredential("s3")+"other_headers bind", "")))
	signedAt := func(date string) testkit.Request {
		return testkit.Request{Path: "/ask", Body: "{}"}.With("X-Amz-Date", date, "X-Amz-Security-Token", date, "X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	}
	g.Approve(t, "dana", g.Send(t, signedAt("20200101T000000Z")).Want(t, 428, "pending").Ref)
	g.Send(t, signedAt("20200101T000001Z")).Want(t, 200, "executed")
	got := tool.Want(t, "", "{}")[0].Header
	equal(t, "the payload's hash", got.Get("X-Amz-Content-Sha256"), fmt.Sprintf("%x", sha256.Sum256([]byte("{}"))))
	equal(t, "the session token", strings.Join(got["X-Amz-Security-Token"], ","), sessionToken)
}

func TestAWSChunks(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, http.HandlerFunc(verifySigV4))
	g := testkit.Start(t, config(gateFor(tool, awsCredential("s3")+"other_headers bind", "")))
	const unsigned = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
	upload := testkit.Request{Method: "PUT", Path: "/b/k", Body: "5\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n"}.With(
		"Content-Type", "text/plain", "Content-Encoding", "aws-chunked", "X-Amz-Content-Sha256", unsigned,
		"X-Amz-Trailer", "x-amz-checksum-crc32", "X-Amz-Decoded-Content-Length", "5")
	signed := upload.With("X-Amz-Content-Sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD")
	signature := ";chunk-signature=" + strings.Repeat("0", 64)
	signed.Body = "5" + signature + "\r\nhello\r\n0" + signature + "\r\n\r\n"
	for _, refused := range []testkit.Request{signed, signed.With("Content-Encoding", ""), upload.With("Content-Encoding", ""), upload.With("X-Amz-Trailer", "")} {
		g.Send(t, refused).Want(t, 415, "unsupported_encoding")
	}
	tool.Want(t, "")

	g.Send(t, upload).Want(t, 200, "executed")
	equal(t, "the payload's hash", tool.Want(t, "", upload.Body)[0].Header.Get("X-Amz-Content-Sha256"), unsigned)
	g.Check(t)
}
