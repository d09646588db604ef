package mcpconfig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	listTimeout = 2 * time.Minute // a package runner may have to download the server first
	maxTools    = 5000
)

// ErrSignIn is returned for a server that wants its user to sign in, which only the client can do.
var ErrSignIn = errors.New("it wants an OAuth sign-in, so it needs a gate with pass_oauth")

// ErrNoStart is returned for a server whose program is missing, or can't be run.
var ErrNoStart = errors.New("it can't be started")

// Tool is what a server says of one.
type Tool struct {
	Name     string
	ReadOnly bool
}

// Tools starts or calls the server, and lists its tools. Inherited names the variables that it gets besides its own.
func (s *Server) Tools(ctx context.Context, inherited []string) (tools []Tool, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var transport mcp.Transport
	var cmd *exec.Cmd
	wire := &withHeaders{headers: s.Headers}
	if s.URL != nil {
		noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		transport = &mcp.StreamableClientTransport{
			Endpoint: s.URL.String(), HTTPClient: &http.Client{Transport: wire, CheckRedirect: noRedirects}, DisableStandaloneSSE: true, MaxRetries: -1,
		}
	} else {
		cmd = s.command(ctx, inherited)
		transport = &mcp.CommandTransport{Command: cmd}
	}

	// Every server that a client has been using takes this handshake, and an old one may hang on the newer probe.
	client := mcp.NewClient(&mcp.Implementation{Name: "countersign", Version: "1"}, &mcp.ClientOptions{Capabilities: new(mcp.ClientCapabilities)})
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	switch {
	case wire.refused.Load() && len(s.Headers) == 0:
		return nil, ErrSignIn
	case err != nil && cmd != nil && cmd.Process == nil:
		return nil, fmt.Errorf("%w: %w", ErrNoStart, err)
	case err != nil:
		return nil, err
	}
	defer session.Close()
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		} else if len(tools) == maxTools {
			return nil, fmt.Errorf("it has over %d tools", maxTools)
		}
		tools = append(tools, Tool{tool.Name, tool.Annotations != nil && tool.Annotations.ReadOnlyHint})
	}
	return tools, nil
}

func (s *Server) command(ctx context.Context, inherited []string) *exec.Cmd {
	words := s.Words()
	cmd := exec.CommandContext(ctx, words[0], words[1:]...) //nolint:gosec // it is the user's own command
	cmd.Dir, cmd.Env = s.Dir, []string{}
	for _, name := range inherited {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	for name, value := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+value.String())
	}
	return cmd
}

// Words returns the command in this process's environment.
func (s *Server) Words() (words []string) {
	for _, word := range s.Command {
		words = append(words, word.String())
	}
	return words
}

type withHeaders struct {
	headers map[string]Value
	refused atomic.Bool
}

func (t *withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range t.headers {
		r.Header.Set(name, value.String())
	}
	res, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && res.StatusCode == http.StatusUnauthorized {
		t.refused.Store(true)
	}
	return res, err
}
