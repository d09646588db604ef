package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestReloadAppliesToUnspentApprovals(t *testing.T) {
	t.Parallel()
	tool, elsewhere := testkit.NewTool(t, nil), testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{People: people, Site: site(tool, `
		tool pair POST /pair/* {
			ask {
				approvals 2
			}
		}
		tool group POST /group/* {
			ask {
				from finance
			}
		}`)})

	more, waiting, ahead := call(t, "more", `1`), call(t, "more", `2`), call(t, "more", `3`)
	moreRef := g.Approved(t, more)
	waitingRef, waitingReply := hold(t, g, waiting)
	aheadRef := decideFirst(t, g, "dana", advance(g, ahead)).Ref

	denied, deniedWaiting := call(t, "denied", `1`), call(t, "denied", `2`)
	g.Approved(t, denied)
	_, deniedReply := hold(t, g, deniedWaiting)

	removed, delegated, regrouped := call(t, "other", `1`), call(t, "other", `2`), call(t, "group", `1`)
	removedRef, delegatedRef, regroupedRef := pending(t, g, removed), pending(t, g, delegated), pending(t, g, regrouped)
	g.Approve(t, "omar", removedRef)
	g.Decide(t, "chat", delegatedRef, api.Decision{Decision: api.Approve, OnBehalfOf: "kim"})
	g.Approve(t, "fay", regroupedRef)

	halfway := call(t, "pair", `1`)
	halfwayRef, halfwayReply := hold(t, g, halfway)
	g.Approve(t, "omar", halfwayRef)

	gone := call(t, "other", `3`)
	gone.Agent = "bot2"
	_, goneReply := hold(t, g, gone)

	owned, brief, untouched, moved := call(t, "owned", `1`), call(t, "brief", `1`), call(t, "other", `4`), call(t, "other", `5`)
	for _, r := range []testkit.Request{owned, brief, untouched} {
		g.Approved(t, r)
	}
	movedRef := g.Approved(t, moved)

	fewer := `
		agent bot {{token "bot"}} {
			owner dana
		}
		approver dana {{token "dana"}} finance
		approver erin {{token "erin"}} finance
		approver fay {{token "fay"}}
		auditor audit {{token "audit"}}`
	tighter := `
		tool pair POST /pair/* {
			ask {
				approvals 2
			}
		}
		tool group POST /group/* {
			ask {
				from finance
			}
		}
		tool more POST /more/* {
			ask {
				approvals 2
			}
		}
		tool denied POST /denied/* {
			deny "Not any more"
		}
		tool owned POST /owned/* {
			ask {
				not_owner
			}
		}
		tool brief POST /brief/* {
			ask {
				approval_ttl 1ms
			}
		}`
	g.Reload(t, testkit.Config{People: fewer, Site: site(tool, tighter)})

	t.Run("more approvals", func(t *testing.T) {
		pending(t, g, more)
		pending(t, g, ahead)
		wantCall(t, g.Approve(t, "dana", waitingRef), "pending", 2, "dana")
		if e := event(t, g, moreRef, evidence.Reassessed); e.ApprovalsNeeded != 2 || e.PolicySHA256 != events(t, g, "", evidence.Configured)[1].PolicySHA256 {
			t.Errorf("got %+v", e)
		}
		tool.Want(t, "")
		for _, ref := range []string{moreRef, aheadRef, waitingRef} {
			g.Approve(t, "erin", ref)
		}
		runs(t, g, tool, more)
		runs(t, g, tool, ahead)
		(<-waitingReply).Want(t, 200, "executed")
	})
	t.Run("denied", func(t *testing.T) {
		g.Send(t, denied).Want(t, 403, "denied")
		(<-deniedReply).Want(t, 403, "denied")
		tool.Want(t, denied.Path)
		tool.Want(t, deniedWaiting.Path)
	})
	t.Run("votes that no longer count", func(t *testing.T) {
		for voter, r := range map[string]testkit.Request{"omar": removed, "kim": delegated, "fay": regrouped, "dana": owned} {
			ref := pending(t, g, r)
			if e := event(t, g, ref, evidence.Reassessed); !slices.Equal(e.Voided, []string{voter}) {
				t.Errorf("got %+v", e)
			}
			tool.Want(t, r.Path)
		}
		wantCall(t, g.Approve(t, "dana", halfwayRef), "pending", 2, "dana")
		tool.Want(t, halfway.Path)
		g.Approve(t, "erin", halfwayRef)
		(<-halfwayReply).Want(t, 200, "executed")
	})
	t.Run("a removed agent's held request", func(t *testing.T) {
		(<-goneReply).Want(t, 401, "unauthenticated")
		tool.Want(t, gone.Path)
	})
	t.Run("a shorter lifetime", func(t *testing.T) {
		g.Send(t, brief).Want(t, 403, "expired")
		tool.Want(t, brief.Path)
	})
	t.Run("other approvals stand", func(t *testing.T) { runs(t, g, tool, untouched) })

	t.Run("other upstreams", func(t *testing.T) {
		g.Reload(t, testkit.Config{People: fewer, Site: site(elsewhere, tighter)})
		pending(t, g, moved)
		wantCall(t, g.Call(t, "audit", movedRef), "pending", 1)
		g.Approve(t, "dana", movedRef)
		runs(t, g, elsewhere, moved)
		tool.Want(t, moved.Path)
	})
	t.Run("a change while the gate is stopped", func(t *testing.T) {
		g.Approve(t, "erin", removedRef)
		g.Configure(t, testkit.Config{People: strings.ReplaceAll(fewer, "erin", "eve"), Site: site(elsewhere, tighter)})
		g.Restart(t)
		pending(t, g, removed)
		elsewhere.Want(t, removed.Path)
	})
	g.Check(t)
}

func TestMistakesNameTheirLineAndChangeNothing(t *testing.T) {
	t.Parallel()
	tool := testkit.NewTool(t, nil)
	g := testkit.Start(t, testkit.Config{Site: site(tool, "tool any POST /** {\nallow\n}")})
	in := func(lines string) testkit.Config {
		return testkit.Config{Site: site(tool, "tool t POST /t {\n"+lines+"\n}")}
	}
	global := func(lines string) testkit.Config { return testkit.Config{App: lines, Site: site(tool, "")} }
	for want, config := range map[string]testkit.Config{
		"bad condition":                      in("deny 'args.amount >' #here"),
		"undeclared reference to 'amount'":   in("allow 'amount < 5' #here"),
		"no matching overload":               in(`deny "query.n > 5" #here`),
		"between backticks":                  in("allow args.amount < 5 #here"),
		`unknown group "finanse"`:            in("ask { #here\nfrom finanse\n}"),
		"it needs 3, and 2 can approve":      in("ask { #here\napprovals 3\nfrom finance\n}"),
		"no agent has an owner":              in("ask { #here\nnot_owner\n}"),
		"rule 1 before it always does":       in("allow\ndeny 'args.amount > 5' #here"),
		"a whole number from 1":              in("ask {\napprovals 0 #here\n}"),
		`unknown option "approvers"`:         in("ask {\napprovers 2 #here\n}"),
		"is not a duration":                  in("ask {\npending_ttl soon #here\n}"),
		`earlier tool "t"`:                   in("}\ntool u POST /t { #here\nallow"),
		"too short":                          global("approver kim secret #here"),
		"repeat the line for a second token": global("auditor kim secret-secret-secret secret-secret-secret2 #here"),
		"can hold no other role":             global("approver bot secret-secret-secret #here"),
		`same token as agent "bot"`:          global(`approver kim {{token "bot"}} #here`),
		"say who may approve":                global("oidc { #here\nissuer https://127.0.0.1:1\nclient_id x\nclient_secret {env.UNSET}\n}"),
	} {
		result := g.TryReload(t, config)
		text, _ := os.ReadFile(filepath.Join(g.Dir, "Caddyfile"))
		before, _, _ := strings.Cut(string(text), "#here")
		result.Want(t, 1, fmt.Sprintf("Caddyfile:%d", strings.Count(before, "\n")+1))
		if out := strings.ReplaceAll(result.Stderr, `\"`, `"`); !strings.Contains(out, want) || strings.Contains(out, "secret") || strings.Contains(out, "test-token") {
			t.Errorf("want %q and no token in:\n%s", want, out)
		}
	}
	g.TryReload(t, global("approver kim {env.UNSET}")).Want(t, 1, "{env.UNSET} is empty or not set")
	runs(t, g, tool, call(t, "t", `{}`))
	if n := len(events(t, g, "", evidence.Configured)); n != 1 {
		t.Errorf("%d configs were put in force", n)
	}
}
