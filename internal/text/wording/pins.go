package wording

import (
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

// ToolChange says what has become of a pinned tool, and what follows.
func ToolChange(c *api.ToolChange) string {
	switch {
	case c.SHA256 == "":
		return "The server no longer lists this tool, or lists it in a form that can’t be shown. There is nothing to accept, and each call needs a person."
	case c.PinnedSHA256 == "":
		return "This tool is new. Until it is accepted, the model is not told of it, and each call needs a person."
	}
	return "The server has changed this tool. Until that is accepted, the model is given the old definition, and each call needs a person."
}

// Redefinitions returns how a tool's latest definition differs from its pinned one.
func Redefinitions(c *api.ToolChange) []Change {
	if c.Definition == nil {
		return nil
	}
	pinned := []byte("{}")
	if c.Pinned != nil {
		pinned = c.Pinned
	}
	// A person accepts all of it, so there is room for all.
	return Changes(body.New(pinned, "application/json"), body.New(c.Definition, "application/json"), 4*(len(pinned)+len(c.Definition))+DiffRoom)
}
