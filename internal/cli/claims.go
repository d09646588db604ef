package cli

import (
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// maxToolWords keeps a server's description from pushing the request off the screen.
const maxToolWords = 2000

// claims writes what an MCP server says of the call's tool.
func (d *description) claims(c *api.Call) {
	def := c.ToolDefinition
	if def == nil {
		return
	}
	words, rest := text.Cut(wording.ToolWords(def), maxToolWords)
	if words == "" && def.Arguments == nil {
		return
	}
	d.WriteString(wording.ClaimsCaveat + "\n")
	if words != "" {
		d.quoted(text.Visible(words))
	}
	if rest > 0 {
		d.WriteString("The description has " + wording.Plural(rest, "more byte") + ", which --json prints.\n")
	}
	var undeclared []string
	for _, a := range def.Arguments {
		if a.Undeclared {
			undeclared = append(undeclared, wording.Quote(text.Clip(120, a.Path)))
		} else {
			d.quoted(text.Line(a.Path + ": " + a.Description))
		}
	}
	if undeclared != nil {
		d.WriteString(text.Line("The server’s schema does not name "+strings.Join(undeclared, ", ")+".") + "\n")
	}
	if def.ArgumentsPartial {
		d.WriteString("Not every argument was looked up. With --json, the whole schema is printed.\n")
	}
	d.WriteString("\n")
}

func (d *description) effect(c *api.Call) {
	if c.ToolDefinition != nil {
		d.row("Server", wording.Effect(c.ToolDefinition).What)
		d.row("Warning", wording.Redefined(c))
	}
}
