package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in a release build.
var release string

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of Countersign, Caddy and Go",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			caddy := moduleVersion("github.com/caddyserver/caddy/v2")
			if asJSON {
				return printJSON(cmd.OutOrStdout(), map[string]string{"countersign": version(), "caddy": caddy, "go": runtime.Version()})
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "countersign %s (Caddy %s, %s %s/%s)\n", version(), caddy, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func version() string {
	if release != "" {
		return release
	}
	return moduleVersion("github.com/countersign-proxy/countersign")
}

// moduleVersion also looks among the dependencies, where an xcaddy build has us.
func moduleVersion(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == path && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
