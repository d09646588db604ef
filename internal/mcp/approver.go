package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/call"
)

// envelopeDepth is how many containers surround the arguments in a request.
const envelopeDepth = 2

// Check returns a problem unless Read would accept a request with these arguments.
func (*protocol) Check(g *call.Gate, _ *approval.Binding, arguments []byte) *api.Problem {
	if len(arguments) == 0 {
		return nil // they are absent
	}
	err := body.CheckJSON(arguments, max(g.Options.MaxJSONDepth-envelopeDepth, 1))
	switch {
	case err != nil:
	case !objectOrNothing(gjson.Parse(view(arguments))):
		err = errors.New("they must be a JSON object")
	case len(bytes.TrimSpace(arguments)) != len(arguments):
		err = errors.New("they must run from { to }, with no space or line end outside")
	case g.Stdio && !fitsOneLine(arguments, nil):
		err = errors.New(lineBreak)
	default:
		return nil
	}
	return call.Problem(call.BadRequest, "No MCP client could send these arguments: "+err.Error()+".")
}

// Expect writes the params that the agent will send, and binds them as Read will.
func (p *protocol) Expect(g *call.Gate, a *api.Approval) ([]approval.Field, error) {
	if a.Tool == "" {
		return nil, errors.New("tool is missing: an MCP gate needs the tool's name")
	}
	if u, err := url.Parse(a.URL); err == nil {
		if _, tokens := CutTokens(u.RawQuery); u.EscapedPath() != p.Path || tokens != nil || a.Method != "" && a.Method != http.MethodPost {
			return nil, fmt.Errorf("a call to this gate is a POST to %s, and its url is given without %s", p.Path, TokenParameter)
		}
	}
	params := append([]byte(`{"name":`), quote(a.Tool)...)
	for name, value := range a.MCPParams {
		if name == "name" || name == "arguments" {
			return nil, fmt.Errorf("mcp_params can't hold %s: give tool, and sha256 or body_base64", name)
		}
		params = fmt.Appendf(params, ",%s:%s", quote(name), value)
	}
	params = append(params, '}')
	if err := body.CheckJSON(params, g.Options.MaxJSONDepth); err != nil {
		return nil, fmt.Errorf("mcp_params: %w", err)
	}
	c, f := readCall(gjson.Parse(view(params)), p.BindMeta)
	if f != nil {
		return nil, f
	}
	return c.fields, nil
}

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // it can't fail
	return quoted
}
