package api

import "time"

// How a related call matches the one that lists it.
const (
	Identical  = "identical"  // the same binding
	Equivalent = "equivalent" // the same values in other bytes
	Unedited   = "unedited"   // its agent asked for the same, and an approver edited it
	Similar    = "similar"    // it differs only as Differences says
	SameBody   = "same_body"  // and something else differs, which can't be compared
	Uncompared = "uncompared" // the same address and another binding; no more is known
)

// Related is another call of the same agent, gate and tool that bears on a decision.
type Related struct {
	Ref     string `json:"ref"`
	State   string `json:"state"`
	Binding string `json:"binding"`
	Match   string `json:"match"`

	Differences []Difference `json:"differences,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	StartedAt time.Time `json:"started_at,omitzero"` // if the tool may have received it
	Status    int       `json:"status,omitempty"`    // the tool's HTTP status
	By        string    `json:"by,omitempty"`        // who rejected or revoked it
	Reason    string    `json:"reason,omitempty"`    // and why
}

// Difference is one value that two calls do not share. It is for reading: a
// JSON string is in quotes, and a long value is cut to where it differs.
type Difference struct {
	Part  string  `json:"part"`           // url, query, body, or the namespace of a [Field]
	Name  string  `json:"name,omitempty"` // absent if the part is compared whole
	This  *string `json:"this,omitempty"` // absent if this call has no such value
	Other *string `json:"other,omitempty"`
}

// Ending names a related call that a [Decision] is to end too.
type Ending struct {
	Ref     string `json:"ref"`
	Binding string `json:"binding,omitempty"` // the one that was shown; if absent, any
}

// Ended is where a call stands after a [Decision] that was to end it too.
type Ended struct {
	Ref   string `json:"ref"`
	State string `json:"state"`
}
