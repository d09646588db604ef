// Package stdio runs an MCP server that speaks over its standard streams, and
// serves it to a gate as if it spoke Streamable HTTP.
//
// Each session has a process of its own. Revision 2026-07-28 has no sessions, so
// there each agent has one. A process starts when it is first needed, and may be
// ended when it is idle: its successor is given the session's handshake again.
//
// Messages pass as they are, on one line. Only an id or a progress token that is
// already in use on a process is replaced, and put back in what the server sends.
package stdio

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/internal/text"
)

const (
	defaultMaxProcesses = 16
	defaultIdleTimeout  = 30 * time.Minute
)

// Config says how to start a server.
type Config struct {
	// The program, found in the gate's PATH, and its arguments. No shell reads them.
	Command []string `json:"command"`

	// The server's whole environment. It gets nothing else of the gate's.
	Env map[string]string `json:"env,omitempty"`

	// Its working directory. Default: the gate's.
	Dir string `json:"dir,omitempty"`

	// How many of its processes may run at once. Default: 16.
	MaxProcesses int `json:"max_processes,omitempty"`

	// How long a process may go unused before it is ended. Default: 30m.
	IdleTimeout text.Duration `json:"idle_timeout,omitempty"`

	// Let the server ask the client for its roots. Some servers then open any
	// directory that the agent names, the gate's own included.
	PassRoots bool `json:"pass_roots,omitempty"`
}

// Check returns an error if the config could start no server.
func (c *Config) Check() error {
	switch {
	case len(c.Command) == 0 || c.Command[0] == "":
		return errors.New("stdio takes a command and its arguments")
	case c.MaxProcesses < 0 || c.IdleTimeout < 0:
		return errors.New("max_processes and idle_timeout can't be negative")
	}
	for name := range c.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return errors.New("write env as `env NAME VALUE`, or `env NAME` for the gate's own value: no name holds an equals sign")
		}
	}
	return nil
}

// Expand returns the config with its placeholders filled in.
func (c Config) Expand(fill func(string) string) Config {
	command, env := make([]string, len(c.Command)), make(map[string]string, len(c.Env))
	for i, word := range c.Command {
		command[i] = fill(word)
	}
	for name, value := range c.Env {
		env[name] = fill(value)
	}
	c.Command, c.Env, c.Dir = command, env, fill(c.Dir)
	return c
}

// Target names the server, so that a vote for one does not count for another.
func (c *Config) Target() string { return fmt.Sprintf("stdio %q in %q", c.Command, c.Dir) }
