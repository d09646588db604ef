package api

import (
	"encoding/json"
	"time"
)

// DefinitionStatus says whether the gate holds a tool's definition, or why not.
type DefinitionStatus string

// The statuses.
const (
	DefinitionListed     DefinitionStatus = "listed"
	DefinitionNoList     DefinitionStatus = "no_list"    // the gate has seen no tools/list from this upstream
	DefinitionNotListed  DefinitionStatus = "not_listed" // it has, and the tool was in none
	DefinitionTooLarge   DefinitionStatus = "too_large"  // the definition or the list was past a limit
	DefinitionUnreadable DefinitionStatus = "unreadable" // it has no single reading
)

// ToolDefinition is what an MCP server last said of a tool. The gate checks none of it.
type ToolDefinition struct {
	Status   DefinitionStatus `json:"status"`
	SHA256   string           `json:"sha256,omitempty"`   // of the canonical form
	Since    time.Time        `json:"since,omitzero"`     // when the gate first saw this definition
	Replaced bool             `json:"replaced,omitempty"` // the tool had another before

	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Destructive *bool  `json:"destructive_hint,omitempty"` // nil if the server does not say
	ReadOnly    *bool  `json:"read_only_hint,omitempty"`

	Arguments        []ArgumentClaim `json:"arguments,omitempty"`         // absent wherever the call's arguments are
	ArgumentsPartial bool            `json:"arguments_partial,omitempty"` // not all were looked up

	Definition json.RawMessage `json:"definition,omitempty"` // all of it
}

// ArgumentClaim is what a tool's schema says of an argument that a call has.
type ArgumentClaim struct {
	Path        string `json:"path"` // as in edits[].oldText
	Description string `json:"description,omitempty"`
	Undeclared  bool   `json:"undeclared,omitempty"` // the schema does not name it
}
