package caddymodule

import (
	"context"
	"os"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/cli"
)

// In a Caddy that xcaddy built, our commands are under "caddy countersign".
func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "countersign",
		Usage: "<command>",
		Short: "Approves calls, and exports and checks their evidence",
		CobraFunc: func(cmd *cobra.Command) {
			// Caddy turns every failure into exit status 1, so our commands run under their own root.
			cmd.DisableFlagParsing = true
			cmd.Run = func(cmd *cobra.Command, args []string) {
				root := cli.Root(Runner{})
				root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: cmd.CommandPath()}
				os.Exit(cli.Execute(cmd.Context(), root, args))
			}
		},
	})
}

// Runner runs a config in this process, for commands such as "serve" and "demo".
type Runner struct{}

// Adapt turns a Caddyfile into JSON. Errors cite filename and a line.
func (Runner) Adapt(filename string, source []byte) ([]byte, error) {
	adapter := caddyfile.Adapter{ServerType: httpcaddyfile.ServerType{}}
	config, _, err := adapter.Adapt(source, map[string]any{"filename": filename})
	return config, err
}

// Start returns once the JSON config is serving.
func (Runner) Start(config []byte) error { return caddy.Load(config, true) }

// Stop ends what Start began, without waiting for its requests.
func (Runner) Stop() error { return caddy.Stop() }

// ExitOnSignal makes an interrupt end the process as it does under "run".
func (Runner) ExitOnSignal(atExit func()) {
	caddy.OnExit(func(context.Context) { atExit() })
	caddy.TrapSignals()
}

var _ cli.Runner = Runner{}
