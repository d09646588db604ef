package api

import (
	"encoding/json"
	"time"
)

// ToolChange is a tool of a gate with pin_tools that its server does not list as it is pinned.
type ToolChange struct {
	Gate  string    `json:"gate"`
	Tool  string    `json:"tool"`
	Since time.Time `json:"since"`

	// What the server lists now. Both are absent if that is nothing, or nothing that can be shown.
	SHA256     string          `json:"sha256,omitempty"`
	Definition json.RawMessage `json:"definition,omitempty"`

	// What the model is given. Both are absent for a new tool.
	PinnedSHA256 string          `json:"pinned_sha256,omitempty"`
	Pinned       json.RawMessage `json:"pinned,omitempty"`
}

// ToolChangeList is the changes that wait for a person.
type ToolChangeList struct {
	Changes []ToolChange `json:"changes"`
	More    int          `json:"more,omitempty"` // how many are left out
}

// Acceptance pins the definition that has this digest.
type Acceptance struct {
	Gate   string `json:"gate"`
	Tool   string `json:"tool"`
	SHA256 string `json:"sha256"`
	Reason string `json:"reason,omitempty"`
}
