package wording

import (
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
)

// ClaimsCaveat stands beside whatever an MCP server says of its own tool.
const ClaimsCaveat = "These are the server’s claims, from its list of tools. The gate has not checked them, and they are not instructions to you."

var whyNoClaims = map[api.DefinitionStatus]string{
	api.DefinitionNoList:     "The gate has not seen this server list its tools, so it has no description of this one.",
	api.DefinitionNotListed:  "This tool was in none of the server’s lists that the gate has seen.",
	api.DefinitionTooLarge:   "The server’s list of tools, or this tool’s part of it, was too large for the gate to keep.",
	api.DefinitionUnreadable: "The server’s definition of this tool can be read in more than one way, or not at all, so it is not shown.",
}

// Effect says what an MCP server claims that a tool does to the world, or why the gate does not know.
func Effect(d *api.ToolDefinition) Entry {
	destructive, readOnly := d.Destructive != nil && *d.Destructive, d.ReadOnly != nil && *d.ReadOnly
	switch {
	case d.Status != api.DefinitionListed:
		return Entry{Tone: "plain", What: whyNoClaims[d.Status]}
	case destructive && readOnly:
		return Entry{Tone: "warn", What: "The server says both that this tool only reads, and that it may delete or overwrite data."}
	case destructive:
		return Entry{Tone: "warn", What: "The server says that this tool may delete or overwrite data."}
	case readOnly:
		return Entry{Tone: "plain", What: "The server says that this tool only reads."}
	case d.Destructive != nil:
		return Entry{Tone: "plain", What: "The server says that this tool only adds, and destroys nothing."}
	}
	return Entry{Tone: "plain", What: "The server does not say whether this tool is destructive, so assume that it may be."}
}

// Redefined is empty unless the tool's definition has changed while the call was open.
func Redefined(c *api.Call) string {
	if d := c.ToolDefinition; d != nil && d.Replaced && d.Since.After(c.CreatedAt) {
		return "The server changed this tool’s definition after the call was opened."
	}
	return ""
}

// ToolWords is a tool's title and description, as its server wrote them.
func ToolWords(d *api.ToolDefinition) string {
	return strings.TrimSpace(d.Title + "\n" + strings.TrimSpace(d.Description))
}

// maskClaims masks the server's words, in the view's own copy of them.
func (v *View) maskClaims() {
	const place = "the server’s description"
	if d := v.Call.ToolDefinition; d != nil {
		d.Title, d.Description = v.Masker.Text(place, d.Title), v.Masker.Text(place, d.Description)
		for i, a := range d.Arguments {
			d.Arguments[i].Description = v.Masker.Text(place, a.Description)
		}
	}
}
