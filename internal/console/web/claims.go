package web

import (
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// claimsView is what an MCP server says of a call's tool.
type claimsView struct {
	*api.ToolDefinition
	Effect           wording.Entry
	Alerts           []string // for the top of the page
	Words, MoreWords string   // the second is folded away
	Caveat           string
}

func viewClaims(c *api.Call) *claimsView {
	const unfolded = 600
	d := c.ToolDefinition
	if d == nil {
		return nil
	}
	v := &claimsView{ToolDefinition: d, Effect: wording.Effect(d)}
	if v.Effect.Tone == "warn" {
		v.Alerts = append(v.Alerts, v.Effect.What)
	}
	if redefined := wording.Redefined(c); redefined != "" {
		v.Alerts = append(v.Alerts, redefined)
	}
	if d.Status == api.DefinitionListed {
		v.Caveat = wording.ClaimsCaveat
	}
	words := wording.ToolWords(d)
	v.Words, _ = text.Cut(words, unfolded)
	v.MoreWords = words[len(v.Words):]
	return v
}
