package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

type refund struct {
	Amount int    `json:"amount"`
	Order  string `json:"order"`
}

// sdkServer is a server made with the Go SDK. Its tools have an output schema,
// which strict clients hold every result against.
func sdkServer(stateless bool, tools ...string) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	for _, name := range tools {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, _ *mcp.CallToolRequest, in refund) (*mcp.CallToolResult, refund, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("refunded ", in.Amount)}}}, in, nil
		})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

type official struct{ language, major, revision string }

var officialClients = []official{
	{"Go", "1", "2025-03-26"}, {"Go", "1", "2025-06-18"}, {"Go", "1", "2025-11-25"}, {"Go", "1", "2026-07-28"},
	{"TypeScript", "1", "2025-11-25"}, {"TypeScript", "2", "2025-11-25"}, {"TypeScript", "2", "2026-07-28"},
	{"Python", "1", "2025-11-25"}, {"Python", "2", "2025-11-25"}, {"Python", "2", "2026-07-28"},
}

func (o official) String() string { return o.language + o.major + "/" + o.revision }

// connect gives the client a URL and nothing else.
func (o official) connect(t *testing.T, g rig) *client {
	t.Helper()
	url := g.URL + "/mcp?countersign_token=" + testkit.Token("bot")
	switch o.language {
	case "TypeScript":
		return nodeClient(t, "client.mjs", o.major, url)
	case "Python":
		return pythonClient(t, o.major, url)
	}
	return goClient(t, &mcp.StreamableClientTransport{Endpoint: url}, o.revision)
}

func TestOfficialClients(t *testing.T) {
	for _, tc := range officialClients {
		t.Run(tc.String(), func(t *testing.T) {
			t.Parallel()
			g := start(t, sdkServer(tc.revision == "2026-07-28", "refund"), "token_in_url\nhold 100ms")
			exercise(t, g, tc.connect(t, g))

			for _, r := range g.server.Received("") {
				if got := r.Header.Get("Mcp-Protocol-Version"); gjson.Get(r.Body, "method").Str == "tools/call" && got != tc.revision {
					t.Errorf("the client spoke %s", got)
				}
				if strings.Contains(fmt.Sprint(r), testkit.Token("bot")) {
					t.Errorf("the server was given the agent's token: %+v", r)
				}
			}
			if checks := g.Check(t); checks["result_correlated"] != "PASS" {
				t.Errorf("checks: %v", checks)
			}
		})
	}
}

// exercise takes a client through pending, approval, edit, rejection and cancellation.
func exercise(t *testing.T, g rig, c *client) {
	amount := func(n int) string { return fmt.Sprintf(`{"amount":%d,"order":"A1"}`, n) }

	c.begin("refund", amount(1))
	ref := g.awaitHold(t, amount(1), false)
	c.want(t, true, "did not run", g.Call(t, "audit", ref).ReviewURL, "same arguments")
	g.Approve(t, "dana", ref)
	g.ran(t, "refund")
	c.begin("refund", amount(1))
	c.want(t, false, "refunded 1")

	g.Reload(t, config(g.server.Addr, "token_in_url\nhold 5m"))

	// The old server drops a request on a connection that the client opened and had not yet used.
	c.begin("refund", amount(2))
	testkit.Eventually(t, "a request to reach the new server", func() bool {
		if len(c.ends) > 0 {
			if e := c.end(t); e.Error == "" {
				t.Fatalf("a call that nobody approved ended with %+v", e)
			}
			c.begin("refund", amount(2))
		}
		return len(g.Calls(t, api.Filter{State: "pending"})) > 0
	})
	g.Approve(t, "dana", g.awaitHold(t, amount(2), true))
	c.want(t, false, "refunded 2")

	c.begin("refund", amount(300))
	g.Decide(t, "dana", g.awaitHold(t, amount(300), true), api.Decision{Decision: "approve", Body: []byte(amount(3))})
	c.want(t, true, "did not run", amount(3))
	c.begin("refund", amount(3))
	c.want(t, false, "refunded 3")

	c.begin("refund", amount(4))
	g.Reject(t, "dana", g.awaitHold(t, amount(4), true), "wrong order")
	c.want(t, true, "did not run", "wrong order")

	c.begin("refund", amount(5))
	g.awaitHold(t, amount(5), true)
	c.cancel()
	if e := c.end(t); e.Error == "" {
		t.Fatalf("a cancelled call ended with %+v", e)
	}
	g.Approve(t, "dana", g.awaitHold(t, amount(5), false))
	g.ran(t, "refund", amount(1), amount(2), amount(3))
	c.begin("refund", amount(5))
	c.want(t, false, "refunded 5")
	g.ran(t, "refund", amount(1), amount(2), amount(3), amount(5))
}

func TestAnSDKServerThatEndsItsStreamEarly(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "slow", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "slow"}, func(_ context.Context, r *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 10 * time.Millisecond})
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "at last"}}}, nil, nil
	})
	options := &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}
	g := start(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options), "")
	c := goClient(t, &mcp.StreamableClientTransport{Endpoint: g.URL + "/mcp", HTTPClient: &http.Client{Transport: asAgent("bot")}})
	c.begin("slow", `{}`)
	ref := g.awaitHold(t, `{}`, true)
	g.Approve(t, "dana", ref)
	c.want(t, false, "at last")
	g.AwaitState(t, ref, "responded")
	if !slices.ContainsFunc(g.server.Received(""), func(r testkit.Received) bool { return r.Header.Get("Last-Event-Id") != "" }) {
		t.Error("no stream was resumed")
	}
}
