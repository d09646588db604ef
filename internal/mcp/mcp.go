// Package mcp is the Model Context Protocol over Streamable HTTP, revisions
// 2025-03-26 to 2026-07-28, as a [call.Protocol].
//
// A tools/call is a call, whose arguments are the raw bytes of params.arguments.
// The rest of the protocol passes. A request that two parsers could read differently
// is refused, and never corrected. Only a gate with resume writes anything into a
// message: its own tool and tasks, and the notice of an edit.
//
// What one request must tell another (a cancellation, an issued state, a hint,
// a reply on a resumed stream) goes through the store's records, so the two
// may arrive at different nodes.
package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/policy"
)

// DefaultPath is the endpoint unless [Config.Path] names another.
const DefaultPath = "/mcp"

// Config makes a gate an MCP gate.
type Config struct {
	// The path of the server's MCP endpoint, which is the only one that the
	// gate opens. Default: /mcp.
	Path string `json:"path,omitempty"`

	// Members of params._meta that are covered by the approval. All others
	// reach the tool unbound.
	BindMeta []string `json:"bind_meta,omitempty"`

	// JSON-RPC methods that no revision defines, and that pass with no approval.
	PassMethods []string `json:"pass_methods,omitempty"`

	// Pass the Authorization header, bound, and let anyone fetch the server's
	// OAuth discovery documents.
	PassOAuth bool `json:"pass_oauth,omitempty"`

	// From revision 2026-07-28 on, hang up on the server if the client hangs up on
	// a running call, which is how it cancels one. The outcome is then unknown.
	PassHangup bool `json:"pass_hangup,omitempty"`

	// Accept the agent's token as the query parameter countersign_token, for
	// clients that can be given only a URL.
	TokenInURL bool `json:"token_in_url,omitempty"`

	// Hold each tool to the definition that was first seen, or that a person has
	// since accepted. The gate asks for it before each call.
	PinTools bool `json:"pin_tools,omitempty"`

	// Treat an unlisted tool as read-only if the server's tools/list says it is.
	TrustReadOnlyHints bool `json:"trust_read_only_hints,omitempty"`
}

// Check returns an error if the config can't be used.
func (c *Config) Check() error {
	if u, err := url.ParseRequestURI(cmp.Or(c.Path, DefaultPath)); err != nil ||
		c.Path != "" && u.EscapedPath() != c.Path || strings.Contains(c.Path, "//") || strings.Contains(c.Path, "*") {
		return fmt.Errorf("mcp takes the endpoint's exact path, such as /mcp, not %q", c.Path)
	}
	if i := slices.IndexFunc(c.PassMethods, resemblesCall); i >= 0 {
		return fmt.Errorf("pass_method can't name %q: to let a tool through, give it `allow` or `read_only`", c.PassMethods[i])
	}
	if strings.Contains(strings.Join(slices.Concat(c.BindMeta, c.PassMethods), " "), ",") {
		return errors.New("divide the names in bind_meta and pass_method with spaces, not commas")
	}
	if slices.Contains(c.BindMeta, metaProgress) {
		return errors.New("bind_meta can't name progressToken: it changes with each retry, so no approval could be spent")
	}
	return nil
}

// protocol has no state of its own. Its JSON form is that of its config.
type protocol struct{ Config }

// New returns the protocol for one gate.
func New(c Config) (call.Protocol, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	c.Path = cmp.Or(c.Path, DefaultPath)
	return &protocol{c}, nil
}

// DefaultHold is under the 60 s after which most clients give up.
func (*protocol) DefaultHold() time.Duration { return 45 * time.Second }

func (p *protocol) Treats(header string) call.Treatment {
	switch {
	case header == "Accept-Encoding":
		// The gate must read the reply. Without this header, the transport asks for gzip and decodes it.
		return call.Consume
	case header == headerSession, header == headerVersion, header == headerMethod, header == headerName,
		strings.HasPrefix(header, headerParam), header == "Authorization" && p.PassOAuth:
		return call.Pass
	}
	return call.Drop
}

func (*protocol) Match(rules *policy.Policy, b *approval.Binding) (*policy.Tool, string) {
	name := b.Field(approval.MCP, "name")
	return rules.MatchName(name), name
}

func (p *protocol) BeforeAuth(r *http.Request) (_ *http.Request, public bool) {
	return p.takeToken(r), p.isDiscovery(r)
}
