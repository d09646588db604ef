package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/forward"
)

// localProxy is the part of a [localGate] that makes it a forward proxy.
type localProxy struct {
	Proxy   bool
	Tunnels []string
}

func (p *localProxy) proxyFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.Proxy, "proxy", false, `be a forward proxy, for an agent that keeps the tool's own URL and runs under "exec"`)
	cmd.Flags().StringSliceVar(&p.Tunnels, "tunnel", nil, "with --proxy, a `HOST` that passes unread, such as the model's API (repeatable)")
}

func (g *localGate) checkProxy() error {
	switch {
	case !g.Proxy && g.Tunnels != nil:
		return unusable("--tunnel needs --proxy")
	case !g.Proxy:
		return nil
	case g.Command != nil:
		return unusable("--proxy needs --upstream: a command has no host for an agent to call")
	}
	var routes forward.Routes
	err := routes.AddGate(g.Name, g.Host())
	if err == nil {
		err = routes.AddTunnels(g.Tunnels...)
	}
	if err != nil {
		return unusable("--proxy: %w", err)
	}
	return nil
}

// Host is the upstream's, with its port if that was given.
func (g *localGate) Host() string {
	_, host, _ := strings.Cut(g.Upstream, "://")
	return host
}

// Exec is what precedes an agent's command.
func (g *localGate) Exec() string {
	line := g.Program + " exec --token-file " + shellWord(g.Agent.File)
	if g.Listen != defaultListen {
		line += " --proxy " + shellWord("http://"+g.Listen)
	}
	if to, _ := forward.ParseAddress(g.Host(), 0); isLoopback(to.String()) {
		line += " --no-proxy=" // or the agent would go straight to the tool
	}
	return line + " --"
}
