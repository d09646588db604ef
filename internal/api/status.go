package api

import "time"

// Status is what a gate tells an agent of one of its own calls.
type Status struct {
	Ref            string    `json:"ref"`
	State          string    `json:"state"`
	SHA256         string    `json:"sha256"` // of the arguments that the agent sent
	RunsOnApproval bool      `json:"runs_on_approval,omitempty"`
	ReviewURL      string    `json:"review_url,omitempty"`
	ResumeURL      string    `json:"resume_url,omitempty"`
	ExpiresAt      time.Time `json:"expires_at,omitzero"`   // pending, approved
	Reason         string    `json:"reason,omitempty"`      // rejected, revoked, expired
	Barred         string    `json:"barred,omitempty"`      // approved: why the gate does not run it by itself
	ToolStatus     int       `json:"tool_status,omitempty"` // responded

	// If an edit was approved: its digest and, while the gate has them, its bytes.
	ApprovedSHA256 string `json:"approved_sha256,omitempty"`
	ApprovedBody   []byte `json:"approved_body_base64,omitzero"`
}
