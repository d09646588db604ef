package forward

import (
	"cmp"
	"errors"
	"time"

	"github.com/countersign-proxy/countersign/internal/text"
)

// CAPath is where the proxy gives its CA's certificate to an agent that has signed in.
const CAPath = "/ca.pem"

// Config is what an operator can set on the forward proxy.
type Config struct {
	// The hosts that agents may reach with no gate, each with or without a port.
	// A first label of * stands for any one label.
	Tunnels []string `json:"tunnels,omitempty"`

	// How many tunnels are open at once, to gates and unread alike. An agent may
	// have no more than are still free. Default: 4096.
	MaxTunnels int `json:"max_tunnels,omitempty"`

	// How long a tunnel stays open with nothing in it. Default: 15m.
	IdleTimeout text.Duration `json:"idle_timeout,omitempty"`
}

// Check returns an error if a limit or a host can't be used.
func (c *Config) Check() error {
	if c.MaxTunnels < 0 || c.IdleTimeout < 0 {
		return errors.New("max_tunnels and idle_timeout can't be negative")
	}
	if c.MaxTunnels == 1 {
		return errors.New("an agent gets half of max_tunnels, so it must be 2 or more")
	}
	return new(Routes).AddTunnels(c.Tunnels...)
}

// Max is MaxTunnels or its default.
func (c *Config) Max() int { return cmp.Or(c.MaxTunnels, 4096) }

// Idle is IdleTimeout or its default, which outlasts a model that thinks for ten minutes in silence.
func (c *Config) Idle() time.Duration { return c.IdleTimeout.Or(15 * time.Minute) }

// greeting is how long a client has for its first byte and its TLS handshake.
func (c *Config) greeting() time.Duration { return min(c.Idle(), 30*time.Second) }
