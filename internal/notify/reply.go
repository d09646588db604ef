package notify

import (
	"errors"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/store"
)

// The types of the notification that follows the tool's answer to a call that runs on approval.
const (
	typeReplyReady       = "call.reply_ready"
	typeReplyUnavailable = "call.reply_unavailable"
)

// replyDetails is what an agent's app needs to collect a reply.
type replyDetails struct {
	ToolStatus     int       `json:"tool_status,omitempty"`
	ReplyExpiresAt time.Time `json:"reply_expires_at,omitzero"`

	// A path, since the only host that the gate knows is one that the agent chose.
	ResumePath string `json:"resume_path,omitempty"`
}

// addReply says that the reply is ready only if the agent could get it now. The
// reply commits with the event that caused the notice, so every node has it by then.
func (w *worker) addReply(n *notice, c *approval.Call) error {
	n.Type, n.Data.ToolStatus = typeReplyUnavailable, c.Outcome.Status
	expiry, err := w.store.ReplyExpiry(c.Ref)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	// With no ID, a retry after the one that collected the reply would open a new call.
	byRetry := c.Revision == 1 && (c.CallID != "" || c.Uncollected)
	switch served, resumes := w.gates.Serves(c.Gate, c.Agent); {
	case served && resumes:
		n.Data.ResumePath = call.CallsPath + c.Ref + "/resume"
	case !served || !byRetry:
		return nil
	}
	n.Type, n.Data.ReplyExpiresAt = typeReplyReady, expiry
	return nil
}
