package web

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/text"
)

func callPath(ref string) string { return "/calls/" + url.PathEscape(ref) }

// callName is the call's tool or, where no tool is listed, its route.
func callName(c *api.Call) string {
	if c.Tool == "" || c.Tool == policy.Unlisted && !c.MCP {
		return route(c)
	}
	return c.Tool
}

// routeBeside is the route, where it says more than the call's name: a path often holds an argument.
func routeBeside(c *api.Call) string {
	if c.MCP || callName(c) == route(c) {
		return ""
	}
	return text.Clip(80, route(c))
}

func route(c *api.Call) string {
	address, _, _ := strings.Cut(c.URL, "?")
	if _, rest, found := strings.Cut(address, "//"); found {
		address = rest
	}
	_, path, _ := strings.Cut(address, "/")
	return c.Method + " /" + path
}

// pips has an entry for each approval needed, true if it has been given.
func pips(c *api.Call) []bool {
	const most = 5
	cast := make([]bool, min(c.ApprovalsNeeded, most))
	for i := range min(len(c.Votes), len(cast)) {
		cast[i] = true
	}
	return cast
}

func voters(c *api.Call) string {
	var names []string
	for _, v := range c.Votes {
		names = append(names, v.Approver)
	}
	return strings.Join(names, " and ")
}

// decidedBy says in a few words who let a call go, or stopped it.
func decidedBy(c *api.Call) string {
	switch state := approval.State(c.State); {
	case state == approval.Rejected || state == approval.Revoked:
		return label(state) + " by " + c.By
	case state == approval.Expired:
		return "Ran out of time"
	case c.Effect == string(evidence.Allow):
		return "Allowed by a rule"
	case len(c.Votes) == 0 && state == approval.Pending:
		return "Not decided yet"
	case len(c.Votes) == 0:
		return "Let through by shadow mode"
	case state == approval.Pending:
		return fmt.Sprintf("Approved by %s (%d of %d)", voters(c), len(c.Votes), c.ApprovalsNeeded)
	case c.Revision > 1:
		return "Edited, and approved by " + voters(c)
	}
	return "Approved by " + voters(c)
}

// moment is something that happened to a call, or where it stands, in words.
type moment struct {
	Tone, What, Detail string
	Quote              string // a person's own words
	At                 time.Time
}

// verdict says where a call stands and what happens next.
func verdict(c *api.Call) moment {
	m := moment{Tone: tone(c.State), What: decidedBy(c)}
	switch approval.State(c.State) {
	case approval.Pending:
		m.What = "Needs " + plural(c.ApprovalsNeeded, "approval")
		if len(c.Votes) > 0 {
			m.What = "Needs " + plural(c.ApprovalsNeeded-len(c.Votes), "more approval")
		}
		m.Detail = "From any approver"
		if len(c.From) > 0 {
			m.Detail = "From anyone in " + strings.Join(c.From, " or ")
		}
		if len(c.Votes) > 0 {
			m.Detail += " other than " + voters(c)
		}
		if c.NotOwner {
			m.Detail += ", but not the agent’s owner"
		}
		m.Detail += "."
	case approval.Approved:
		m.Detail = "It has not run yet. It runs once, when the agent sends these bytes."
	case approval.Running:
		m.What, m.Detail = "Sent to the tool", "Its answer has not ended yet."
	case approval.Responded:
		m.What, m.Detail = "The tool answered", m.What+"."
		if n := len(c.Attempts); n > 0 {
			a := c.Attempts[n-1]
			m.Tone, m.What, _ = outcome(evidence.Event{Outcome: evidence.Responded, Status: a.Status, IsError: a.IsError, Accepted: a.Accepted})
		}
	case approval.Unknown:
		m.What = "Nobody saw how this ended"
		m.Detail = "It was sent, and no complete answer came. It may have taken effect, so the gate will not send it again. Check with the tool."
	default:
		m.Detail, m.Quote = "It did not run, and it never will.", c.Reason
	}
	return m
}

// barredVerdict takes the place of an open call's verdict after a reload that bars it.
var barredVerdict = moment{
	Tone: "bad", What: "Can’t run as it is",
	Detail: "The configuration changed after this call was opened. No approval will let these bytes run unless it changes again.",
}

var refusalReasons = map[string]string{
	"digest_mismatch":  "it had other bytes than these",
	"binding_mismatch": "it had another address or other headers than these",
	"modified":         "it had the bytes from before the edit",
	"in_progress":      "the call was running",
	"already_executed": "the call had already run",
	"outcome_unknown":  "the call may already have run",
	"frozen":           "the gate was frozen",
	"denied":           "a rule denied it",
	"policy_error":     "a rule could not be evaluated",
	"rejected":         "the call had been rejected",
	"revoked":          "the call had been revoked",
	"expired":          "the call had expired",
}

func whyRefused(code string) string { return cmp.Or(refusalReasons[code], code) }

func shortDigest(digest string) string { return digest[:min(len(digest), 12)] }

// narrate puts one event of a call's evidence into words.
func narrate(e evidence.Event) moment {
	m := moment{Tone: "plain", What: label(e.Type), Quote: e.Reason, At: e.At}
	who := cmp.Or(e.Approver, e.By)
	if e.Delegate != "" {
		who += " (as reported by " + e.Delegate + ")"
	}
	switch e.Type {
	case evidence.Proposed:
		m.What, m.Detail = "Opened for "+e.Agent, requirement(e)
	case evidence.Reassessed:
		m.What, m.Detail = "The requirement changed", requirement(e)
		if len(e.Voided) > 0 {
			m.Detail += " No longer counted: " + strings.Join(e.Voided, ", ") + "."
		}
	case evidence.Shown:
		m.What = "Shown to " + who
	case evidence.Approved:
		m.Tone, m.What = "ok", "Approved by "+who
		if e.Disposition == evidence.Modified {
			m.What = "Approved as edited by " + who
		}
		m.Detail = fmt.Sprintf("Digest %s, revision %d. Identity: %s.", shortDigest(e.SHA256), e.Revision, e.IdentitySource)
	case evidence.Rejected, evidence.Revoked:
		m.Tone, m.What = "bad", m.What+" by "+who
	case evidence.Expired:
		m.Detail, m.Quote = label(e.Reason)+".", ""
	case evidence.Refused:
		m.Tone, m.What = "warn", "Refused "+plural(max(e.Count, 1), "request")+": "+whyRefused(e.Code)
		if e.SHA256 != "" {
			m.Detail = "Digest " + shortDigest(e.SHA256) + "."
		}
		if who != "" {
			m.What = who + " tried to stop it while it was running"
		} else if e.Shadow {
			m.What = "Shadow mode let through a request, though " + whyRefused(e.Code)
		}
	case evidence.Started:
		m.Tone, m.What = "info", "Approval spent, to send it to the tool"
		if e.Shadow {
			m.What = "Let through to the tool by shadow mode"
		}
		m.Detail = fmt.Sprintf("Digest %s, attempt %d.", shortDigest(e.SHA256), e.Attempt)
	case evidence.Finished:
		m.Tone, m.What, m.Detail = outcome(e)
	case evidence.Replayed:
		m.What = "A retry got the stored answer, and the tool was not called"
	case evidence.Noted:
		m.Tone, m.What, m.Detail = "info", "Statement by "+who, "Their own account, which the gate did not observe."
	}
	return m
}

func requirement(e evidence.Event) string {
	if e.Effect == evidence.Allow {
		return "A rule allows it."
	}
	return "It needs " + plural(e.ApprovalsNeeded, "approval") + "."
}

func outcome(e evidence.Event) (tone, what, detail string) {
	switch {
	case e.Outcome == evidence.NotSent:
		return "warn", "Not sent", "The tool could not be reached."
	case e.Outcome != evidence.Responded:
		return "bad", "Outcome unknown", "It was sent, and no complete answer came."
	case e.Accepted:
		return "info", "The tool accepted it as a task", "The gate did not see the task’s result."
	case e.IsError:
		return "warn", "The tool answered with an error", "Digest of the answer: " + shortDigest(e.ResultSHA256) + "."
	case e.Status >= 400:
		tone = "warn"
	}
	return cmp.Or(tone, "ok"), fmt.Sprint("The tool answered ", e.Status), "Digest of the answer: " + shortDigest(e.ResultSHA256) + "."
}
