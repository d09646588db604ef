package notify_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

// lateSite has a tool whose reply names the account, which heard never lets a webhook do.
func lateSite(t *testing.T) site {
	s := newSite(t)
	s.tool = testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "paid "+account)
		if r.URL.Path == "/large" {
			fmt.Fprint(w, strings.Repeat("x", 2<<20))
		}
	}))
	return s
}

// lateConfig tells bot's app of replies, and finance of calls that wait.
func (s site) lateConfig(app, gate string) testkit.Config {
	return testkit.Config{
		App: app + `
			notify app {
				webhook ` + s.hook.URL + private + `
				secret ` + secret + `
				agent bot
				events reply
			}
			notify finance {
				slack ` + s.slack.URL + private + `
				group finance
				events pending
			}`,
		Site: `countersign payments {
			approvers finance
			on_approval run
			` + gate + `
			tool two POST /two {
				ask {
					approvals 2
				}
			}
			tool small POST /small {
				allow
			}
			reverse_proxy ` + s.tool.Addr + `
		}`,
	}
}

func TestAnAppIsToldWhenItCanCollectAReply(t *testing.T) {
	s := lateSite(t)
	g := testkit.Start(t, s.lateConfig("postgres "+pgtest.Shared(t).DSN(t), "resume"))
	two := open(t, g, "/two", "two")
	testkit.Eventually(t, "Slack", func() bool { return len(s.slack.Received(private)) > 0 })
	if got := s.slack.Received(private)[0].Body; !strings.Contains(got, "The last of 2 approvals runs this call") {
		t.Errorf("Slack got %s", got)
	}

	// It hears neither of another agent's call, nor of one whose reply went straight to the agent.
	others := call("/other", "other")
	others.Agent = "bot2"
	g.AwaitState(t, g.Approved(t, others), "responded")
	g.Send(t, call("/small", "small")).Want(t, 201, "executed")

	g.Approve(t, "dana", two)
	g.Decide(t, "erin", two, api.Decision{Decision: api.Approve})
	data := gjson.Get(s.heard(t, "call.reply_ready two")[0], "data")
	reply := g.Send(t, testkit.Request{Path: data.Get("resume_path").Str}).Want(t, 201, "replayed")
	if reply.Body != "paid "+account || reply.Ref != data.Get("ref").Str || data.Get("tool_status").Int() != 201 ||
		!data.Get("runs_on_approval").Bool() || time.Until(data.Get("reply_expires_at").Time()) < 23*time.Hour {
		t.Errorf("after %s, got %+v", data, reply)
	}

	large := g.Approved(t, call("/large", "large"))
	if got := s.heard(t, "call.reply_ready two", "call.reply_unavailable large")[1]; strings.Contains(got, "resume_path") {
		t.Errorf("got %s", got)
	}
	g.Send(t, testkit.Request{Path: "/.countersign/calls/" + large + "/resume"}).Want(t, 409, "already_executed")
	s.tool.Want(t, "/two", call("", "").Body)
	s.tool.Want(t, "/large", call("", "").Body)
	g.Check(t)
}

func TestWithoutResumeAReplyIsReadyOnlyIfARetryWouldGetIt(t *testing.T) {
	s := lateSite(t)
	g := testkit.Start(t, s.lateConfig("notify typo {\nslack "+s.slack.URL+"\nagent bott\n}", ""))
	g.Await(t, `no gate knows.*"bott"`)

	g.Approved(t, call("/plain", "plain"))
	if got := s.heard(t, "call.reply_ready plain")[0]; strings.Contains(got, "resume_path") {
		t.Errorf("got %s", got)
	}
	g.Send(t, call("/plain", "plain")).Want(t, 201, "replayed")

	g.Decide(t, "dana", open(t, g, "/edited", "edited"), api.Decision{Decision: api.Approve, Body: []byte(`{}`)})
	s.heard(t, "call.reply_ready plain", "call.reply_unavailable edited")
	g.Send(t, call("/edited", "edited")).Want(t, 409, "already_executed")

	// Its own request runs this one and gets the reply. With no ID, a retry would be a new call.
	held := g.Go(t, call("/held", "").With("Prefer", "wait=60"))
	g.Approve(t, "dana", g.AwaitCall(t, func(c api.Call) bool { return c.Waiting }).Ref)
	(<-held).Want(t, 201, "executed")
	s.heard(t, "call.reply_ready plain", "call.reply_unavailable edited", "call.reply_unavailable ")
	s.tool.Want(t, "/held", call("", "").Body)
}
