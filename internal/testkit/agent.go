package testkit

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
)

// Request is what an agent sends.
type Request struct {
	Agent  string // default "bot"; "-" sends no token
	CallID string
	Method string // default POST
	Path   string // with any query; or a whole URL, for another site
	Body   string // sent as JSON unless Header says otherwise

	// Header is set last, and may name Host. An empty value removes the header.
	Header map[string]string
}

// With returns a copy of r with more headers, given as names and values in turn.
func (r Request) With(pairs ...string) Request {
	header := map[string]string{}
	maps.Copy(header, r.Header)
	for pair := range slices.Chunk(pairs, 2) {
		header[pair[0]] = pair[1]
	}
	r.Header = header
	return r
}

// Reply is what the agent gets.
type Reply struct {
	Code    int    // the HTTP status
	Status  string // Countersign-Status
	Ref     string // Countersign-Ref
	Header  http.Header
	Body    string
	Problem api.Problem // if the body is one
	Err     error       // the exchange broke off; only from Go and Do
}

// NewClient returns a client that adds nothing to a request and follows no redirect.
func NewClient(t testing.TB) *http.Client {
	client := &http.Client{
		Transport:     &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 128},
		Timeout:       Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// NewRequest builds r, for a test that must change it or send it itself.
func (g *Gate) NewRequest(t testing.TB, r Request) *http.Request {
	t.Helper()
	url := r.Path
	if !strings.HasPrefix(url, "http") {
		url = g.URL + url
	}
	req, err := http.NewRequestWithContext(context.Background(), cmp.Or(r.Method, http.MethodPost), url, strings.NewReader(r.Body))
	Must(t, err)
	if r.Agent != "-" {
		req.Header.Set("Authorization", "Bearer "+Token(cmp.Or(r.Agent, "bot")))
	}
	if r.CallID != "" {
		req.Header.Set("Countersign-Call-Id", r.CallID)
	}
	if r.Body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	for name, value := range r.Header {
		switch {
		case name == "Host":
			req.Host = value
		case value == "":
			req.Header.Del(name)
		default:
			req.Header.Set(name, value)
		}
	}
	return req
}

// Send sends r and reads the whole reply.
func (g *Gate) Send(t testing.TB, r Request) Reply {
	t.Helper()
	reply := Do(g.client, g.NewRequest(t, r))
	Must(t, reply.Err)
	return reply
}

// Go sends r in the background, as for a request that is held.
func (g *Gate) Go(t testing.TB, r Request) <-chan Reply {
	t.Helper()
	req, reply := g.NewRequest(t, r), make(chan Reply, 1)
	go func() { reply <- Do(g.client, req) }()
	return reply
}

// Do sends any request with any client, and reads the whole reply.
func Do(client *http.Client, req *http.Request) Reply {
	res, err := client.Do(req)
	if err != nil {
		return Reply{Err: err}
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	reply := Reply{
		Code: res.StatusCode, Status: res.Header.Get("Countersign-Status"), Ref: res.Header.Get("Countersign-Ref"),
		Header: res.Header, Body: string(body), Err: err,
	}
	if err == nil && len(body) > 0 && strings.HasPrefix(res.Header.Get("Content-Type"), "application/problem+json") {
		reply.Err = json.Unmarshal(body, &reply.Problem)
	}
	return reply
}

// Want fails the test unless the reply has this HTTP status and Countersign-Status.
func (r Reply) Want(t testing.TB, code int, status string) Reply {
	t.Helper()
	if r.Err != nil {
		t.Fatalf("want %d %s, got %v", code, status, r.Err)
	}
	if r.Code != code || r.Status != status {
		t.Fatalf("want %d %s, got %d %s: %.1000s", code, status, r.Code, r.Status, r.Body)
	}
	return r
}
