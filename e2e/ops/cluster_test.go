//go:build unix

package ops_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

// balanced is a call as it comes through a load balancer: to one host, whichever node gets it.
func balanced(path, id string) testkit.Request {
	r := call(path, id)
	r.Header = map[string]string{"Host": "tools.test"}
	return r
}

// hold sends a request that waits, and returns once its call is pending.
func hold(t *testing.T, g *testkit.Gate, r testkit.Request) (<-chan testkit.Reply, string) {
	t.Helper()
	r.Header["Prefer"] = "wait=300"
	reply := g.Go(t, r)
	return reply, g.AwaitCall(t, func(c api.Call) bool { return c.CallID == r.CallID && c.State == "pending" }).Ref
}

func TestThreeNodesAreOneGate(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	config := payments(tool, pgtest.Shared(t).DSN(t), "tool brief POST /brief {\n ask {\n pending_ttl 2s \n}\n}")
	config.Site = "route /mcp {\n countersign assistant {\n mcp \n reverse_proxy " + tool.Addr + "\n}\n}\n route {" + config.Site + "\n}"
	a := testkit.Start(t, config)
	b, c := join(t, a, config), join(t, a, config)
	nodes := []*testkit.Gate{a, b, c}

	t.Run("a decision on one wakes a request held on another", func(t *testing.T) {
		reply, ref := hold(t, a, balanced("/held", "held"))
		b.Approve(t, "dana", ref)
		(<-reply).Want(t, 200, "executed")
		c.AwaitState(t, ref, "responded")
		c.Send(t, balanced("/held", "held")).Want(t, 409, "already_executed")
		tool.Want(t, "/held", body("held"))
	})

	t.Run("requests that race on every node run once", func(t *testing.T) {
		var want []string
		for round := range 10 {
			r := balanced("/race", fmt.Sprint("race", round))
			nodes[round%3].Approved(t, r)
			var replies []<-chan testkit.Reply
			for i := range 9 {
				replies = append(replies, nodes[i%3].Go(t, r))
			}
			for _, reply := range replies {
				if got := <-reply; !slices.Contains([]string{"executed", "in_progress", "already_executed"}, got.Status) {
					t.Errorf("got %+v", got)
				}
			}
			want = append(want, r.Body)
		}
		tool.Want(t, "/race", want...)
	})

	t.Run("a call expires once", func(t *testing.T) {
		r := balanced("/brief", "brief")
		r.Header["Prefer"] = "wait=300"
		ref := b.Send(t, r).Want(t, 403, "expired").Ref
		if expiries := slices.DeleteFunc(c.Events(t, ref), func(e evidence.Event) bool { return e.Type != evidence.Expired }); len(expiries) != 1 {
			t.Errorf("expiries: %+v", expiries)
		}
		tool.Want(t, "/brief")
	})

	t.Run("a freeze stops them all", func(t *testing.T) {
		reply, _ := hold(t, b, balanced("/frozen", "frozen"))
		a.Run(t, "ops", "freeze").Want(t, 0)
		c.Send(t, balanced("/small", "frozen-too")).Want(t, 503, "frozen")
		(<-reply).Want(t, 503, "frozen")
		order := testkit.Request{Method: http.MethodGet, Path: "/order"}
		testkit.Eventually(t, "reads to stop", func() bool { return c.Send(t, order).Status == "frozen" })
		c.Run(t, "ops", "unfreeze").Want(t, 0)
		for _, g := range nodes {
			testkit.Eventually(t, "reads to go on", func() bool { return g.Send(t, order).Status == "forwarded" })
		}
		tool.Want(t, "/small")
	})

	t.Run("an MCP cancellation reaches the node that holds the request", func(t *testing.T) {
		message := func(json string) testkit.Request {
			return testkit.Request{Path: "/mcp", Body: json, Header: map[string]string{
				"Host": "tools.test", "Mcp-Session-Id": "s1", "Accept": "application/json, text/event-stream",
			}}
		}
		reply, ref := hold(t, a, message(`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"wipe","arguments":{}}}`))
		b.Send(t, message(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`))
		c.Approve(t, "dana", ref)
		<-reply
		c.AwaitState(t, ref, "approved")
		for _, got := range tool.Received("/mcp") {
			if strings.Contains(got.Body, "wipe") {
				t.Errorf("the tool got %s", got.Body)
			}
		}
	})

	t.Run("a sign-in holds on all", func(t *testing.T) {
		browser := testkit.NewClient(t)
		browser.Jar, _ = cookiejar.New(nil)
		page := func(res *http.Response, err error) (int, string) {
			if err != nil {
				t.Fatal(err)
			}
			defer res.Body.Close()
			text, _ := io.ReadAll(res.Body)
			return res.StatusCode, string(text)
		}
		_, form := page(browser.Get(a.ConsoleURL + "/sign-in"))
		csrf := regexp.MustCompile(`name="csrf" value="(\w+)"`).FindStringSubmatch(form)[1]
		page(browser.PostForm(b.ConsoleURL+"/sign-in", url.Values{"csrf": {csrf}, "token": {testkit.Token("dana")}}))
		if status, text := page(browser.Get(c.ConsoleURL + "/")); status != 200 || !strings.Contains(text, "dana") {
			t.Errorf("the third node answered %d", status)
		}
	})

	t.Run("a rotated key is copied to the others", func(t *testing.T) {
		a.Run(t, "ops", "rotate-key").Want(t, 0)
		b.Run(t, "ops", "backup", "-o", "backup").Want(t, 1, "Copy log.key")
		for _, g := range nodes[1:] {
			write(t, read(t, a.DataDir, "log.key"), g.DataDir, "log.key")
		}
		b.Run(t, "ops", "backup", "-o", "backup").Want(t, 0)
	})

	for _, g := range nodes {
		g.Check(t)
	}
}

func TestALaggingNodeIsReportedAndSpendsNothing(t *testing.T) {
	t.Parallel()
	tool, dsn := testkit.NewTool(t, nil), pgtest.Shared(t).DSN(t)
	weak := payments(tool, dsn, "")
	a := testkit.Start(t, weak)
	b := join(t, a, weak)
	strict := weak
	strict.Site = strings.Replace(weak.Site, "allow", "ask", 1)
	a.Reload(t, strict)
	ref := a.Send(t, balanced("/small", "a")).Want(t, 428, "pending").Ref

	for range 2 {
		b.Send(t, balanced("/small", "a")).Want(t, 503, "store_unavailable")
		b.Await(t, "policy is not the one in force")
		_, err := b.Console("dana").Decide(t.Context(), ref, api.Decision{Decision: api.Approve, Binding: b.Call(t, "dana", ref).Binding})
		testkit.WantProblem(t, err, 503)
		b.Restart(t)
	}
	a.AwaitState(t, ref, "pending")
	a.Run(t, "audit", "nodes").Want(t, 0, "in force", "lagging: payments")
	tool.Want(t, "")

	nodes := decode[api.NodeList](t, a.Run(t, "ops", "nodes", "--json")).Nodes
	if len(nodes) != 2 || !nodes[0].Self || len(nodes[1].Lagging) != 1 {
		t.Fatalf("nodes: %+v", nodes)
	}
	a.Run(t, "ops", "nodes", "--enforce", "nobody").Want(t, 1, "No running node")
	b.Run(t, "ops", "nodes", "--enforce", nodes[1].ID).Want(t, 0)
	b.Send(t, balanced("/small", "b")).Want(t, 200, "executed")
	a.Send(t, balanced("/small", "c")).Want(t, 503, "store_unavailable")
	tool.Want(t, "", body("b"))
}

func TestNodesDieAndTheDatabaseRestarts(t *testing.T) {
	t.Parallel()
	tool, answer := holding(t)
	database := pgtest.Start(t)
	config := payments(tool, database.DSN(t), "")
	live := testkit.Start(t, config)
	killed, paused := join(t, live, config), join(t, live, config)

	refs, replies := map[*testkit.Gate]string{}, map[*testkit.Gate]<-chan testkit.Reply{}
	for i, g := range []*testkit.Gate{live, killed, paused} {
		id := fmt.Sprint(i)
		replies[g] = g.Go(t, balanced("/small", id))
		refs[g] = live.AwaitCall(t, func(c api.Call) bool { return c.CallID == id }).Ref
		testkit.Eventually(t, "the tool to get it", func() bool { return len(tool.Received("")) > i })
	}
	approved := balanced("/refund", "approved")
	live.Approved(t, approved)

	database.Crash()
	live.Send(t, approved).Want(t, 503, "store_unavailable")
	live.Await(t, "the store can't write")
	live.Send(t, testkit.Request{Method: http.MethodGet, Path: "/order"}).Want(t, 503, "store_unavailable")
	killed.Kill()
	if err := database.Start(); err != nil {
		t.Fatal(err)
	}
	live.Await(t, "the store can write again")
	paused.Signal(syscall.SIGSTOP)
	defer paused.Signal(syscall.SIGCONT)

	live.AwaitState(t, refs[killed], "unknown")
	live.AwaitState(t, refs[paused], "unknown")
	live.AwaitState(t, refs[live], "running")

	answer()
	paused.Signal(syscall.SIGCONT)
	(<-replies[live]).Want(t, 200, "executed")
	<-replies[paused]
	testkit.Eventually(t, "the woken node to serve", func() bool { return paused.Send(t, approved).Status == "executed" })
	paused.Send(t, balanced("/small", "2")).Want(t, 409, "outcome_unknown")
	paused.AwaitState(t, refs[live], "responded")
	tool.Want(t, "", body("0"), body("1"), body("2"), body("approved"))
	live.Check(t)
}
