//go:build unix

package ops_test

import (
	"context"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

func TestEveryNodeKnowsWhetherTheAgentIsWaiting(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	config := payments(tool, pgtest.Shared(t).DSN(t), "resume\non_approval run")
	a := testkit.Start(t, config)
	b := join(t, a, config)
	waiting := func(id string, want bool) string {
		t.Helper()
		return b.AwaitCall(t, func(c api.Call) bool { return c.CallID == id && c.Waiting == want }).Ref
	}
	held := func(id string) testkit.Request { return balanced("/"+id, id).With("Prefer", "wait=300") }

	t.Run("until it hangs up", func(t *testing.T) {
		ctx, hangUp := context.WithCancel(t.Context())
		go testkit.Do(testkit.NewClient(t), a.NewRequest(t, held("leaves")).WithContext(ctx))
		if ref := waiting("leaves", true); !b.Call(t, "dana", ref).Waiting {
			t.Error("the list says that the agent is waiting, and the call does not")
		}
		hangUp()
		waiting("leaves", false)
		tool.Want(t, "/leaves")
	})

	t.Run("and its request runs the call, not the node that took the vote", func(t *testing.T) {
		reply := a.Go(t, held("stays"))
		b.Approve(t, "dana", waiting("stays", true))
		(<-reply).Want(t, 200, "executed")
		tool.Want(t, "/stays", body("stays"))
	})

	t.Run("until its node dies", func(t *testing.T) {
		a.Go(t, held("lost"))
		ref := waiting("lost", true)
		a.Kill()
		b.Approve(t, "dana", ref)
		b.AwaitState(t, ref, "responded") // the runner stops leaving it to that request
		tool.Want(t, "/lost", body("lost"))
	})
}
