package notify

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/store"
)

// A notice is one notification. Its JSON is the body of a webhook.
type notice struct {
	Type      string    `json:"type"` // "call." and the state that the call entered, or what became of its reply
	Timestamp time.Time `json:"timestamp"`
	Data      details   `json:"data"`

	id    string // the same for each attempt
	state approval.State
}

type details struct {
	Ref       string `json:"ref"`
	Seq       int64  `json:"seq"` // of the event, in the evidence
	ReviewURL string `json:"review_url"`
	Gate      string `json:"gate"`
	Agent     string `json:"agent"`
	Tool      string `json:"tool,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Rule      string `json:"rule,omitempty"`
	Revision  int    `json:"revision"`
	SHA256    string `json:"sha256"`

	ApprovalsNeeded int       `json:"approvals_needed"`
	From            []string  `json:"from,omitempty"`
	Approvers       []string  `json:"approvers,omitempty"`
	ExpiresAt       time.Time `json:"expires_at,omitzero"`
	By              string    `json:"by,omitempty"`
	Reason          string    `json:"reason,omitempty"`
	RunsOnApproval  bool      `json:"runs_on_approval,omitempty"`

	replyDetails

	ToolDefinition *api.ToolDefinition `json:"tool_definition,omitempty"` // in brief

	Summary     []api.Phrase `json:"summary,omitempty"` // only for a target that may have the arguments
	SummaryText string       `json:"summary_text,omitempty"`

	Arguments        *arguments `json:"arguments,omitempty"`
	ArgumentsOmitted string     `json:"arguments_omitted,omitempty"` // why, if they were asked for
}

// mayConcern reports whether a line of the log could cause a notification. It does not decode it, so a busy log costs little.
func (t *Target) mayConcern(line []byte) bool {
	switch evidence.Type(typeOf(line)) {
	case evidence.Proposed:
		return t.wants(eventPending) && bytes.Contains(line, []byte(`,"effect":"ask"`))
	case evidence.Finished:
		return t.wants(eventUnknown) && bytes.Contains(line, []byte(`,"outcome":"unknown"`)) ||
			t.wants(eventReply) && bytes.Contains(line, []byte(`,"runs_on_approval":true`))
	case evidence.Approved, evidence.Reassessed:
		return t.wants(eventPending) || t.wants(eventDecided)
	case evidence.Rejected, evidence.Revoked, evidence.Expired:
		return t.wants(eventDecided)
	}
	return false
}

// noticeOf returns what the target is to be told of an event that may concern it, or nil.
func (w *worker) noticeOf(e *evidence.Event) (*notice, error) {
	c, err := w.store.Call(e.Ref)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // pruned
	} else if err != nil {
		return nil, err
	}
	restrictions, err := w.gates.Restrictions()
	if err != nil || !slices.Contains(w.Agents, c.Agent) && !w.chosenBy(c.Requirement, restrictions[c.Gate]) {
		return nil, err
	}
	now, err := w.entered(c, e)
	if err != nil || now.state == "" || !w.wants(cmp.Or(eventNames[now.state], eventDecided)) {
		return nil, err
	}
	// If the call has since been decided, edited or, in shadow mode, sent, do not ask for a decision.
	if now.state == approval.Pending && (c.State != approval.Pending || c.Revision != now.revision) {
		return nil, nil
	}
	n := &notice{
		Type: "call." + string(now.state), Timestamp: e.At, state: now.state,
		id: "msg_" + approval.Sum(fmt.Appendln(nil, w.Name, e.Ref, e.Seq, e.At.UnixMicro())).String()[:32],
		Data: details{
			Ref: c.Ref, Seq: e.Seq, ReviewURL: w.gates.ReviewURL(c.Ref), Gate: c.Gate, Agent: c.Agent, Tool: c.Tool, CallID: c.CallID,
			Rule: c.Requirement.Rule, Revision: now.revision, SHA256: now.sha256,
			ApprovalsNeeded: now.needed, From: c.Requirement.From, Approvers: now.approvers, By: e.By, Reason: e.Reason,
			RunsOnApproval: c.RunsOnApproval(),
		},
	}
	if now.state == approval.Responded {
		if err := w.addReply(n, c); err != nil {
			return nil, err
		}
	}
	if now.state == approval.Pending {
		n.Data.ExpiresAt = c.Due()
		if err := w.addClaims(&n.Data, c); err != nil {
			return nil, err
		}
	}
	if now.state == approval.Pending && w.IncludeArguments {
		if err := w.addArguments(&n.Data, c); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// eventNames has the states whose notification is not eventDecided.
var eventNames = map[approval.State]string{approval.Pending: eventPending, approval.Unknown: eventUnknown, approval.Responded: eventReply}

// stateAfter has the outcomes that end a call.
var stateAfter = map[evidence.Result]approval.State{evidence.Responded: approval.Responded, evidence.Unknown: approval.Unknown}

// A snapshot is a call as one event left it.
type snapshot struct {
	state     approval.State // empty if the event causes no notification
	revision  int
	sha256    string
	needed    int
	approvers []string
}

// entered returns the state that an event put a call in.
func (w *worker) entered(c *approval.Call, e *evidence.Event) (snapshot, error) {
	last := snapshot{revision: c.Revision, sha256: c.Current.SHA256.String(), needed: c.Requirement.Approvals}
	for _, v := range c.Votes {
		last.approvers = append(last.approvers, v.Name)
	}
	switch e.Type {
	case evidence.Proposed:
		last.state, last.revision = approval.Pending, 1
	case evidence.Finished:
		last.state = stateAfter[e.Outcome]
	case evidence.Approved, evidence.Reassessed:
		timeline, err := w.store.Timeline(c.Ref)
		return recount(c, timeline, e.Seq), err
	default:
		// Rejected, revoked and expired events are named as their states. Skip one if
		// shadow mode ran the call anyway, or if a rule allowed it and nobody was asked.
		if c.State == approval.State(e.Type) && c.Requirement.Effect == evidence.Ask {
			last.state = c.State
		}
	}
	return last, nil
}

// recount replays a call's votes up to the event at seq. The call itself can't
// say which vote was the deciding one, since it may have moved on.
func recount(c *approval.Call, timeline []evidence.Event, seq int64) snapshot {
	now := snapshot{state: approval.Pending, revision: 1, sha256: c.Proposed.SHA256.String(), needed: c.Requirement.Approvals}
	for i, e := range timeline {
		was := now
		switch e.Type {
		case evidence.Proposed, evidence.Reassessed:
			now.needed = e.ApprovalsNeeded
			now.approvers = slices.DeleteFunc(now.approvers, func(name string) bool { return slices.Contains(e.Voided, name) })
			if i+1 < len(timeline) && timeline[i+1].Revision > now.revision && timeline[i+1].At.Equal(e.At) {
				continue // the first half of an edit
			}
		case evidence.Approved:
			if e.Revision != now.revision {
				now.revision, now.sha256, now.approvers = e.Revision, e.SHA256, nil
			}
			now.approvers = append(now.approvers, e.Approver)
		default:
			continue
		}
		now.state = approval.Approved
		if len(now.approvers) < now.needed {
			now.state = approval.Pending
		}
		if e.Seq == seq && (now.state != was.state || now.revision != was.revision) {
			return now
		}
	}
	return snapshot{}
}
