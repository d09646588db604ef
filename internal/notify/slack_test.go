package notify

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/store"
)

func TestAgentTextStaysTextWithinSlacksLimits(t *testing.T) {
	entities := regexp.MustCompile(`&(amp|lt|gt);`)
	texts := []string{
		"<!channel>", "<@U123>", "@here", "#general", "<https://evil.test|Review>", "evil.test", "*bold*", "_italic_", "`code`",
		":white_check_mark:", "a\nApproved by: dana", "\u202eevil", "\xff", "&lt;!here&gt;",
	}
	for pad := range 5 {
		texts = append(texts, strings.Repeat("x", pad)+strings.Repeat("&", 4000), strings.Repeat("x", pad)+strings.Repeat("😀", 4000))
	}
	for _, text := range texts {
		for state, headline := range headlines {
			body, err := json.Marshal(slackMessage(&notice{state: state, Data: details{
				Ref: "r", ReviewURL: "https://console.test/calls/r", Gate: "pay", Agent: text, Tool: text, CallID: text, Rule: text,
				Revision: 2, From: []string{text}, Approvers: []string{text}, By: text, Reason: text,
				Arguments: &arguments{call: &api.Call{Method: "POST", URL: text, Body: []byte(text)}}, SummaryText: text,
			}}))
			check(t, err)
			m := gjson.ParseBytes(body)
			if m.Get("text").Str != headline || m.Get("unfurl_links").Raw != "false" || m.Get("unfurl_media").Raw != "false" {
				t.Fatalf("got %s", body)
			}
			checkText := func(o gjson.Result, limit int) {
				got := o.Get("text").Str
				if o.Get("type").Str == "mrkdwn" {
					if got != "*"+headline+"*" && !strings.HasPrefix(got, "<https://console.test/calls/r|") || !o.Get("verbatim").Bool() {
						t.Errorf("markup: %s", o.Raw)
					}
				} else if len(got) > limit || o.Get("emoji").Raw != "false" || strings.Contains(got, "\nApproved") ||
					strings.ContainsAny(entities.ReplaceAllString(got, ""), "<>&\u202e"+string(utf8.RuneError)) {
					t.Errorf("text: %s", o.Raw)
				} else if len(got) > maxField && !strings.HasSuffix(got, cutMark) && !strings.Contains(got, `, and ends: "…`) {
					t.Errorf("cut without a word: %s", o.Raw)
				}
			}
			for _, block := range m.Get("blocks").Array() {
				if o := block.Get("text"); o.Exists() {
					checkText(o, 3000)
				}
				if block.Get("fields.#").Int() > 10 {
					t.Errorf("too many fields: %s", block.Raw)
				}
				for _, o := range block.Get("fields").Array() {
					checkText(o, 2000)
				}
			}
		}
	}
}

func TestSlackGetsOneMessageASecond(t *testing.T) {
	t.Parallel()
	n, rc := newNode(t, store.Options{}), newReceiver(t, func(i int, w http.ResponseWriter, _ *http.Request) {
		if i == 2 {
			w.WriteHeader(http.StatusNotFound)
			_, _ = w.Write([]byte("channel_not_found"))
		}
	})
	n.start(Target{Name: "t", Slack: rc.URL + private, AllCalls: true})
	for _, id := range []string{"a", "b", "c"} {
		n.propose(id)
	}
	got := rc.await(2)
	if gap := got[1].at.Sub(got[0].at); gap < time.Second {
		t.Errorf("the second came after %s", gap)
	}
	if text := gjson.GetBytes(got[0].body, "text").Str; text != headlines[approval.Pending]+": refund from bot" {
		t.Errorf("got %q", text)
	}
	n.awaitLog("HTTP 404 channel_not_found")
}
