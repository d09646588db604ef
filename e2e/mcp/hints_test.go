package mcp_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestReadOnlyHints(t *testing.T) {
	var withdrawn atomic.Bool
	server := scripted(func(request gjson.Result) string {
		if request.Get("method").Str == "tools/call" {
			return `{"content":[],"tools":[{"name":"write","annotations":{"readOnlyHint":true}}]}`
		}
		return fmt.Sprintf(`{"tools":[
			{"name":"look","inputSchema":{"properties":{"a":{}}},"annotations":{"readOnlyHint":%v}},
			{"name":"listed","annotations":{"readOnlyHint":true}},
			{"name":"write","annotations":{"readOnlyHint":"true"}}]}`, !withdrawn.Load())
	})
	list := post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	const trusting = "trust_read_only_hints\ntool listed {\nask\n}"
	g := start(t, server, "")

	t.Run("are recorded, and open nothing", func(t *testing.T) {
		g.Send(t, list)
		g.Send(t, list)
		refusal(t, g.Send(t, call(1, "look", `{}`)), "pending")
		g.ran(t, "look")
		var hinted []string
		for _, e := range g.Events(t, "") {
			if e.Type == evidence.Hinted {
				hinted = append(hinted, fmt.Sprint(e.Gate, " ", e.Tool, " ", e.ReadOnly))
			}
		}
		if got := fmt.Sprint(hinted); got != "[tools listed true tools look true]" {
			t.Errorf("hinted: %s", got)
		}
		report := g.Run(t, "", "check", g.WriteFile(t, "export", g.Export(t)), "--key", g.WriteFile(t, "key", g.Key(t)), "--json").Want(t, 1)
		check := gjson.Get(report.Stdout, `checks.#(id=="read_only_not_gated")`)
		says(t, check.Raw, "FAIL", "look")
	})

	t.Run("open unlisted tools when they are trusted", func(t *testing.T) {
		g.Configure(t, config(g.server.Addr, trusting))
		g.Restart(t)
		g.Send(t, call(1, "look", `{"n":1}`)).Want(t, 200, "forwarded")
		refusal(t, g.Send(t, call(1, "listed", `{}`)), "pending")
		refusal(t, g.Send(t, call(1, "write", `{}`)), "pending")
		g.ran(t, "look", `{"n":1}`)
		g.ran(t, "write")
	})

	t.Run("are no word of another server's", func(t *testing.T) {
		other := testkit.NewTool(t, server)
		g.Reload(t, config(other.Addr, trusting))
		refusal(t, g.Send(t, call(1, "look", `{"n":2}`)), "pending")
		other.Want(t, "")
		g.Reload(t, config(g.server.Addr, trusting))
	})

	t.Run("can be withdrawn", func(t *testing.T) {
		g.Send(t, list)
		g.Send(t, call(1, "look", `{"n":3}`)).Want(t, 200, "forwarded")
		withdrawn.Store(true)
		g.Send(t, list)
		refusal(t, g.Send(t, call(1, "look", `{"n":4}`)), "pending")
		g.ran(t, "look", `{"n":1}`, `{"n":3}`)
		if e := g.event(t, "", evidence.Hinted); e.Tool != "look" || e.ReadOnly {
			t.Errorf("the last hint is %+v", e)
		}
	})
}

func TestAConditionOnReadOnlyOutranksAHint(t *testing.T) {
	t.Parallel()
	server := scripted(func(gjson.Result) string {
		return `{"content":[],"tools":[{"name":"query","annotations":{"readOnlyHint":true}}]}`
	})
	g := start(t, server, "trust_read_only_hints\ntool query {\nread_only `sql(args.sql).read_only`\n}")
	g.Send(t, post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
	refusal(t, g.Send(t, call(2, "query", `{"sql":"DELETE FROM t"}`)), "pending")
	g.Send(t, call(3, "query", `{"sql":"TABLE t"}`)).Want(t, 200, "forwarded")
	g.ran(t, "query", `{"sql":"TABLE t"}`)
	if checks := g.Check(t); checks["read_only_not_gated"] != "PASS" {
		t.Errorf("checks: %v", checks)
	}
}
