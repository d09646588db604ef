package wording

import (
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
)

func TestWhoMayStillApprove(t *testing.T) {
	finance, dana := []string{"finance", "legal"}, []api.Vote{{Approver: "dana"}}
	for _, c := range []struct {
		call                 api.Call
		requirement, verdict string
	}{
		{api.Call{}, "2 approvals", "Needs 2 approvals: From any approver."},
		{api.Call{From: finance}, "2 approvals from finance or legal", "Needs 2 approvals: From finance or legal."},
		{api.Call{Votes: dana}, "2 approvals", "Needs 1 more approval: From anyone other than dana."},
		{
			api.Call{From: finance, Votes: dana, NotOwner: true},
			"2 approvals from finance or legal, other than the agent’s owner",
			"Needs 1 more approval: From finance or legal, other than dana and the agent’s owner.",
		},
	} {
		c.call.State, c.call.ApprovalsNeeded = "pending", 2
		if got := Requirement(&c.call); got != c.requirement {
			t.Errorf("got %q, want %q", got, c.requirement)
		}
		if v := Verdict(&c.call); v.What+": "+v.Detail != c.verdict {
			t.Errorf("got %+v, want %q", v, c.verdict)
		}
	}
}

func TestOutcome(t *testing.T) {
	for want, attempt := range map[string]api.Attempt{
		"info Running":                         {},
		"warn Not sent":                        {Outcome: "not_sent"},
		"bad Outcome unknown":                  {Outcome: "unknown", Status: 200},
		"ok The tool answered 200":             {Outcome: "responded", Status: 200},
		"warn The tool answered 500":           {Outcome: "responded", Status: 500},
		"warn The tool answered with an error": {Outcome: "responded", Status: 200, IsError: true},
		"info The tool accepted it as a task":  {Outcome: "responded", Status: 200, Accepted: true},
	} {
		if got := Outcome(attempt); got.Tone+" "+got.What != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestSpan(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 119 * time.Second: "119s", 2 * time.Minute: "2m", 47 * time.Hour: "47h", 48 * time.Hour: "2d",
	} {
		if got := Span(d); got != want {
			t.Errorf("%s: got %q, want %q", d, got, want)
		}
	}
}
