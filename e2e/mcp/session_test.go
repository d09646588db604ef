package mcp_test

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestARunOnApprovalHasItsOwnSession(t *testing.T) {
	for _, revision := range []string{"2025-03-26", "2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			g := start(t, fileServer(revision == "2026-07-28"), "token_in_url\nresume\nhold 0\non_approval run")
			connect := func() *client { return official{"Go", "1", revision}.connect(t, g) }
			arguments := swapped("a.txt", "one")
			c := connect()
			c.begin("write_file", arguments)
			c.want(t, true, "The gate will run it")
			before := len(g.server.Received(""))
			ref := g.awaitHold(t, arguments, false)
			g.Approve(t, "dana", ref)
			g.AwaitState(t, ref, "responded")

			want := []string{"POST initialize", "POST notifications/initialized", "POST tools/call", "DELETE "}
			if revision == "2026-07-28" {
				want = []string{"POST tools/call"}
			}
			testkit.Eventually(t, "the gate's own requests", func() bool {
				var got []string
				for _, r := range g.server.Received("")[before:] {
					if r.Method != http.MethodGet { // which is the client's own stream
						got = append(got, r.Method+" "+gjson.Get(r.Body, "method").Str)
					}
				}
				return slices.Equal(got, want)
			})

			c = connect()
			c.begin("write_file", arguments)
			c.want(t, false, "wrote a.txt")
			c.begin(resumeTool, byRef(ref))
			c.want(t, false, "wrote a.txt")
			collected := g.Send(t, testkit.Request{Method: "POST", Path: "/.countersign/calls/" + ref + "/resume"}).Want(t, 200, "replayed")
			says(t, gjson.Get(collected.Body, "result.content.0.text").Str, "wrote a.txt")
			g.ran(t, "write_file", arguments)
			g.Check(t)
		})
	}
}

func TestASessionThatCannotBeOpenedCostsNoApproval(t *testing.T) {
	var up atomic.Bool
	server := fileServer(false)
	g := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		server.ServeHTTP(w, r)
	}), "resume")
	ref := g.approved(t, with(call(1, "write_file", file("a", "b")), "Mcp-Session-Id", "long gone", "Idempotency-Key", "k1"))
	overHTTP := testkit.Request{Method: "POST", Path: "/.countersign/calls/" + ref + "/resume"}
	says(t, g.Send(t, overHTTP).Want(t, 502, "not_sent").Body, "status 503")
	g.ran(t, "write_file")
	up.Store(true)
	says(t, g.Send(t, overHTTP).Want(t, 200, "executed").Body, "wrote a")
	g.ran(t, "write_file", file("a", "b"))
	for _, r := range g.server.Received("") {
		if method, key := gjson.Get(r.Body, "method").Str, r.Header.Get("Idempotency-Key"); (method == "tools/call") != (key == "k1") {
			t.Errorf("%s %s has the key %q", r.Method, method, key)
		}
	}
}

func TestTheGateResumesItsOwnStream(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "slow", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "slow"}, func(_ context.Context, r *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 10 * time.Millisecond})
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "at last"}}}, nil, nil
	})
	options := &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}
	g := start(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options), "on_approval run")
	g.AwaitState(t, g.approved(t, call(1, "slow", `{}`)), "responded")
	says(t, g.Send(t, call(2, "slow", `{}`)).Want(t, 200, "replayed").Body, "at last")
	if !slices.ContainsFunc(g.server.Received(""), func(r testkit.Received) bool { return r.Header.Get("Last-Event-Id") != "" }) {
		t.Error("no stream was resumed")
	}
	g.ran(t, "slow", `{}`)
}

func TestHangingUpOnARunningCall(t *testing.T) {
	for name, tc := range map[string]struct {
		options, revision string
		want              evidence.Result
	}{
		"is passed on":                 {"pass_hangup", "2026-07-28", evidence.Unknown},
		"is hidden by default":         {"", "2026-07-28", evidence.Responded},
		"means nothing before 2026-07": {"pass_hangup", "2025-11-25", evidence.Responded},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			began, finish, stopped := make(chan struct{}), make(chan struct{}), make(chan struct{})
			g := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				close(began)
				select {
				case <-r.Context().Done():
					close(stopped)
				case <-finish:
					plain(w, r)
				}
			}), tc.options)
			r := with(call(1, "long", `{}`), "Mcp-Protocol-Version", tc.revision, "Countersign-Call-Id", "1")
			ref := g.approved(t, r)
			ctx, hangUp := context.WithCancel(t.Context())
			go func() { <-began; hangUp() }()
			testkit.Do(testkit.NewClient(t), g.NewRequest(t, r).WithContext(ctx))

			if tc.want == evidence.Unknown {
				<-stopped
			} else {
				refusal(t, g.Send(t, r), "in_progress")
				close(finish)
			}
			if got := g.event(t, ref, evidence.Finished).Outcome; got != tc.want {
				t.Errorf("the outcome is %s", got)
			}
			g.Send(t, r)
			g.ran(t, "long", `{}`)
		})
	}
}
