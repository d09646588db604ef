package mcp_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestATaskIsShownAndAnnouncedAsARunOnApproval(t *testing.T) {
	t.Parallel()
	server, app := testkit.NewTool(t, plain), testkit.NewTool(t, nil)
	c := config(server.Addr, "resume")
	c.App += "\nnotify app {\nwebhook " + app.URL + "\nsecret whsec_" + strings.Repeat("A", 32) + "\nagent bot\nevents reply\n}"
	g := rig{testkit.Start(t, c), server}
	staleID, stale := g.task(t, "write_file", file("a.txt", "one"))
	_, ref := g.task(t, "write_file", swapped("a.txt", "two"))

	shown := g.Call(t, "dana", ref)
	if r := shown.Related; !shown.RunsOnApproval || len(r) != 1 || len(r[0].Differences) != 1 || *r[0].Differences[0].Other != `"one"` {
		t.Fatalf("the approver sees %+v", shown)
	}
	g.Decide(t, "dana", ref, api.Decision{Decision: api.Approve, End: []api.Ending{{Ref: stale}}})
	says(t, g.awaitTask(t, staleID, "completed").Raw, "Ended in favour of call "+ref)

	testkit.Eventually(t, "the webhook", func() bool { return len(app.Received("")) > 0 })
	path := gjson.Get(app.Received("")[0].Body, "data.resume_path").Str
	says(t, g.Send(t, testkit.Request{Path: path}).Want(t, 200, "replayed").Body, done)
	if got := server.Received(""); len(got) != 1 || !strings.Contains(got[0].Body, swapped("a.txt", "two")) {
		t.Errorf("the server received %+v", got)
	}
}
