package call

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/store"
)

// plainHTTP is the protocol in which each request is a call, and its body the arguments.
type plainHTTP struct{}

func (plainHTTP) BeforeAuth(r *http.Request) (*http.Request, bool) { return r, false }
func (plainHTTP) Treats(string) Treatment                          { return Drop }
func (plainHTTP) DefaultHold() time.Duration                       { return 0 }
func (plainHTTP) HowToResume(string) string                        { return "POST to resume_url" }
func (plainHTTP) ByRef() Hooks                                     { return PlainHooks{} }

func (plainHTTP) Read(in *Inbound, _ http.Header) (Message, *api.Problem) {
	return Message{Arguments: in.Body, Unchecked: true, Hooks: PlainHooks{}}, nil
}

func (plainHTTP) Write(a *store.Arguments, _ http.Header, _ []byte) []byte { return a.Body }

func (plainHTTP) Expect(_ *Gate, a *api.Approval) ([]approval.Field, error) {
	if len(a.MCPParams) > 0 {
		return nil, errors.New("mcp_params is only for an MCP gate")
	}
	if a.Method == "" {
		return nil, errors.New("method is missing")
	}
	return nil, nil
}

// Match also reads the request as a tool would that obeys a bound override.
func (plainHTTP) Match(p *policy.Policy, b *approval.Binding) (*policy.Tool, string) {
	tool := p.Match(b.Method, b.Path)
	for _, f := range b.Fields {
		if !strings.HasPrefix(f.Name, "x") {
			continue // every override begins so
		}
		switch name := usualSpelling(f.Name); {
		case slices.Contains(methodOverrides, name) && len(listed(f.Value)) == 1:
			tool = policy.Either(tool, p.Match(strings.ToUpper(listed(f.Value)[0]), b.Path))
		case isOverride(name):
			tool = policy.Either(tool, nil)
		}
	}
	return tool, ""
}

func (plainHTTP) Check(g *Gate, b *approval.Binding, payload []byte) *api.Problem {
	if len(payload) == 0 || !body.IsJSON(contentTypeOf(b)) {
		return nil
	}
	if err := body.CheckJSON(body.TrimBOM(payload), g.Options.MaxJSONDepth); err != nil {
		return Problem(BadRequest, "The body says it is JSON, but is refused: "+err.Error()+". Send one JSON value in UTF-8, with each key once.")
	}
	return nil
}
