package mcp_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func cancel(id any, session string) testkit.Request {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%#v}}`, id)
	return with(post(body), "Mcp-Session-Id", session)
}

// hold is a request that the gate is holding.
type hold struct {
	g               rig
	tool, arguments string
	ref             string
	request         testkit.Request
	answer          <-chan testkit.Reply
}

func (g rig) hold(t *testing.T, tool string, id any, agent, session string) hold {
	t.Helper()
	h := hold{g: g, tool: tool, arguments: fmt.Sprintf(`{"for":%q}`, tool)}
	h.request = with(held(call(id, tool, h.arguments)), "Mcp-Session-Id", session)
	h.request.Agent = agent
	h.answer = g.Go(t, h.request)
	h.ref = g.awaitHold(t, h.arguments, true)
	return h
}

// wasCancelled approves the call, and checks that only a retry runs it.
func (h hold) wasCancelled(t *testing.T) {
	t.Helper()
	h.g.Approve(t, "dana", h.ref)
	refusal(t, <-h.answer, "pending")
	h.g.ran(t, h.tool)
	if ran := h.g.Send(t, h.request).Want(t, 200, "executed"); ran.Ref != h.ref {
		t.Errorf("the retry ran as %s, not %s", ran.Ref, h.ref)
	}
	h.g.ran(t, h.tool, h.arguments)
}

// stillHeld approves the call, and checks that the held request runs it.
func (h hold) stillHeld(t *testing.T) {
	t.Helper()
	h.g.Approve(t, "dana", h.ref)
	(<-h.answer).Want(t, 200, "executed")
	h.g.ran(t, h.tool, h.arguments)
}

func TestCancellation(t *testing.T) {
	g := start(t, plain, "hold 5m")

	t.Run("ends only the request that it names", func(t *testing.T) {
		named := g.hold(t, "named", 1, "bot", "s1")
		others := []hold{
			g.hold(t, "other_id", 2, "bot", "s1"),
			g.hold(t, "string_id", "1", "bot", "s1"),
			g.hold(t, "other_session", 1, "bot", "s2"),
			g.hold(t, "no_session", 1, "bot", ""),
			g.hold(t, "other_agent", 1, "bot2", "s1"),
		}
		g.Send(t, cancel(1, "s1")).Want(t, 202, "forwarded")
		named.wasCancelled(t)
		for _, h := range others {
			h.stillHeld(t)
		}
	})

	t.Run("answers ambiguous holds as pending", func(t *testing.T) {
		a, b := g.hold(t, "ambiguous_a", 3, "bot", ""), g.hold(t, "ambiguous_b", 3, "bot", "")
		g.Send(t, cancel(3, ""))
		a.wasCancelled(t)
		b.wasCancelled(t)
		g.hold(t, "next_connection", 3, "bot", "").stillHeld(t)
	})

	t.Run("in a batch", func(t *testing.T) {
		h := g.hold(t, "batched", 4, "bot", "s1")
		batch := cancel(4, "s1")
		batch.Body = "[" + batch.Body + "]"
		g.Send(t, batch)
		h.wasCancelled(t)
	})

	t.Run("that overtakes its request", func(t *testing.T) {
		g.Send(t, cancel(5, "s1"))
		refusal(t, g.Send(t, with(held(call(5, "overtaken", `{}`)), "Mcp-Session-Id", "s1")), "pending")
		g.ran(t, "overtaken")
	})

	t.Run("by ending the session", func(t *testing.T) {
		h := g.hold(t, "ended", 1, "bot", "s3")
		g.Send(t, testkit.Request{Method: "DELETE", Path: "/mcp", Header: map[string]string{"Mcp-Session-Id": "s3"}})
		h.wasCancelled(t)
	})

	t.Run("by hanging up", func(t *testing.T) {
		const arguments = `{"for":"hung_up"}`
		r := held(call(6, "hung_up", arguments))
		ctx, hangUp := context.WithCancel(t.Context())
		go testkit.Do(testkit.NewClient(t), g.NewRequest(t, r).WithContext(ctx))
		g.awaitHold(t, arguments, true)
		hangUp()
		g.Approve(t, "dana", g.awaitHold(t, arguments, false))
		g.ran(t, "hung_up")
		g.Send(t, r).Want(t, 200, "executed")
		g.ran(t, "hung_up", arguments)
	})

	t.Run("after the approval, while the proxy waits for the server", func(t *testing.T) {
		g.Reload(t, config(g.server.Addr+" {\nlb_try_duration 5m\n}", "hold 5m"))
		h := g.hold(t, "last_moment", 7, "bot", "s1")
		g.server.Down()
		g.Approve(t, "dana", h.ref)
		g.event(t, h.ref, evidence.Finished) // the first try, which sent nothing
		passed := g.Go(t, cancel(7, "s1"))
		refusal(t, <-h.answer, "pending")
		g.server.Up(t)
		<-passed
		g.ran(t, h.tool)
	})

	g.Check(t)
}
