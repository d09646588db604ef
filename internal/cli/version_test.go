package cli

import (
	"runtime/debug"
	"testing"
)

func TestTheCommitIsOursOrAbsent(t *testing.T) {
	const (
		revision = "0123456789abcdef0123456789abcdef01234567"
		pseudo   = "v0.0.0-20260102150405-0123456789ab"
	)
	vcs := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: revision}, {Key: "vcs.modified", Value: modified}}
	}
	ours := func(version string) debug.Module { return debug.Module{Path: ourModule, Version: version} }
	xcaddy := func(m debug.Module) debug.BuildInfo {
		return debug.BuildInfo{Main: debug.Module{Path: "caddy"}, Deps: []*debug.Module{&m}, Settings: vcs("true")}
	}
	replaced := ours(pseudo)
	replaced.Replace = &debug.Module{Path: "../countersign", Version: "(devel)"}

	for name, c := range map[string]struct {
		info            debug.BuildInfo
		version, commit string
	}{
		"in a clone":          {debug.BuildInfo{Main: ours(pseudo), Settings: vcs("false")}, pseudo, revision},
		"in a changed clone":  {debug.BuildInfo{Main: ours(pseudo + "+dirty"), Settings: vcs("true")}, pseudo + "+dirty", revision + "+dirty"},
		"with no git":         {debug.BuildInfo{Main: ours("(devel)")}, "devel", ""},
		"installed at commit": {debug.BuildInfo{Main: ours(pseudo)}, pseudo, revision[:12]},
		"installed at tag":    {debug.BuildInfo{Main: ours("v1.2.3")}, "v1.2.3", ""},
		"xcaddy at commit":    {xcaddy(ours(pseudo)), pseudo, revision[:12]},
		"xcaddy at tag":       {xcaddy(ours("v1.2.3")), "v1.2.3", ""},
		"xcaddy from folder":  {xcaddy(replaced), "devel", ""},
	} {
		if got := describeBuild(&c.info); got.Version != c.version || got.Commit != c.commit {
			t.Errorf("%s: got %q at %q, want %q at %q", name, got.Version, got.Commit, c.version, c.commit)
		}
	}
}
