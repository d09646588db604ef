package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/mod/module"
)

const ourModule = "github.com/countersign-proxy/countersign"

// The linker sets these in a release build.
var release, commit string

// build says what a binary was made from.
type build struct {
	Version string `json:"countersign"`
	Commit  string `json:"commit,omitempty"` // ends in "+dirty" if the tree had changes
	Caddy   string `json:"caddy"`
	Go      string `json:"go"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version and commit, and the versions of Caddy and Go",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b, from := thisBuild(), ""
			if b.Commit != "" {
				from = "commit " + b.Commit + ", "
			}
			return printResult(cmd, b, "countersign %s (%sCaddy %s, %s %s/%s)\n", b.Version, from, b.Caddy, b.Go, runtime.GOOS, runtime.GOARCH)
		},
	}
	jsonFlag(cmd)
	return cmd
}

func thisBuild() build {
	info, _ := debug.ReadBuildInfo()
	b := describeBuild(cmp.Or(info, &debug.BuildInfo{}))
	b.Version, b.Commit = cmp.Or(release, b.Version), cmp.Or(commit, b.Commit)
	return b
}

func describeBuild(info *debug.BuildInfo) build {
	b := build{
		Version: moduleVersion(info, ourModule),
		Caddy:   moduleVersion(info, "github.com/caddyserver/caddy/v2"),
		Go:      runtime.Version(),
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	// The settings are the main module's, which in an xcaddy build is not ours.
	if revision := settings["vcs.revision"]; revision != "" && info.Main.Path == ourModule {
		b.Commit = revision
		if settings["vcs.modified"] == "true" {
			b.Commit += "+dirty"
		}
	} else if revision, err := module.PseudoVersionRev(b.Version); err == nil {
		b.Commit = revision
	}
	return b
}

// moduleVersion also looks among the dependencies, where an xcaddy build has us.
func moduleVersion(info *debug.BuildInfo, path string) string {
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path != path {
			continue
		}
		if v := cmp.Or(m.Replace, m).Version; v != "" && v != "(devel)" {
			return v
		}
	}
	return "devel"
}
