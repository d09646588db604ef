package wording

import (
	"fmt"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
)

// This file says who sends an approved call: its agent, or the gate by itself.

// An Offer is what a person is told of their vote before they cast it.
type Offer struct {
	Verb string // of the button or the question
	Note string // empty unless the call runs on approval
}

// OfferVote words a vote on a call that has that many of the approvals it needs.
func OfferVote(runsOnApproval bool, votes, needed int) Offer {
	switch {
	case !runsOnApproval:
		return Offer{Verb: "Approve"}
	case votes+1 >= needed:
		return Offer{"Approve and run", "Approving runs this call: the gate sends it to the tool at once, without waiting for the agent."}
	}
	return Offer{"Approve", fmt.Sprintf("The last of %d approvals runs this call, without waiting for the agent. "+
		"Yours is not the last, unless others approve before you do.", needed)}
}

// RunsOnApproval is for a reader who may or may not cast the last vote, such as a chat channel.
func RunsOnApproval(needed int) string {
	if needed <= 1 {
		return OfferVote(true, 0, needed).Note
	}
	return fmt.Sprintf("The last of %d approvals runs this call: the gate then sends it to the tool at once, without waiting for the agent.", needed)
}

// EditRunsOnApproval is for an edit that no rule has judged yet.
const EditRunsOnApproval = "The gate runs the edited bytes as soon as they have the approvals that their rule asks for. Yours may be enough."

// GateWillSend follows the last vote on a call that runs on approval.
const GateWillSend = "The gate sends it to the tool by itself, unless a freeze or a revocation comes first."

// WhenItRuns says what will spend a call's approval. Agent is what to call its agent.
func WhenItRuns(c *api.Call, agent string) string {
	if c.RunsOnApproval {
		return GateWillSend
	}
	bytes := "these exact bytes"
	if c.Revision > 1 {
		bytes = "the edited bytes"
	}
	if c.Resumable {
		return "It runs once, when " + agent + " resumes it or sends " + bytes + "."
	}
	return "It runs once, when " + agent + " sends " + bytes + "."
}

// whyUnspent says why a call is still approved.
func whyUnspent(c *api.Call) string {
	if len(c.Attempts) == 0 {
		return "It has not run yet."
	}
	last := c.Attempts[len(c.Attempts)-1]
	if evidence.Result(last.Outcome) != evidence.Declined {
		return "The last attempt did not reach the tool, so the approval stands."
	}
	return fmt.Sprintf("The tool declined it with %d, which the gate’s operator says means that nothing was done. The approval stands for %s.",
		last.Status, Plural(evidence.MaxDeclined-c.Declined, "more attempt"))
}

// Via says how an attempt came to be sent. It is empty if the agent sent the bytes itself.
func Via(a api.Attempt) string {
	switch evidence.Via(a.Via) {
	case evidence.ViaResume:
		return "The agent resumed it, and the gate sent the stored bytes."
	case evidence.ViaTwin:
		return "The agent sent the same arguments in other bytes (" + shortDigest(a.TwinSHA256) + "), and the gate sent the approved ones."
	case evidence.ViaApproval:
		return "The gate ran it on approval."
	}
	return ""
}

// Uncollected is empty unless the gate ran the call by itself, and its agent does not know how that ended.
func Uncollected(c *api.Call) string {
	if c.Uncollected && approval.State(c.State).Ended() {
		return "The agent has not asked for the outcome yet."
	}
	return ""
}
