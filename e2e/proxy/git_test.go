//go:build unix

package proxy_test

import (
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestGitClonesAndPushesUnchanged(t *testing.T) {
	t.Parallel()
	git, root := testkit.Need(t, "git"), t.TempDir()
	served := func(args ...string) testkit.Result {
		return testkit.Run(t, exec.Command(git, append([]string{"--git-dir", filepath.Join(root, "notes.git")}, args...)...))
	}
	served("init", "--bare").Want(t, 0)
	tool := testkit.NewTool(t, &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=gate"}})
	w := startWith(t, tool, testkit.Config{Site: `countersign_proxy
	countersign git {
		for_host git.test
		errors git
		other_headers bind
		tool refs GET /*/info/refs {
			read_only
		}
		tool fetch POST /*/git-upload-pack {
			read_only
		}
		tool push POST /*/git-receive-pack {
			body git
		}
		reverse_proxy ` + tool.Addr + `
	}`})
	run := func(args ...string) testkit.Result {
		return testkit.Run(t, w.exec(t, append([]string{git}, args...)...))
	}
	push := []string{"-C", "notes", "push", "origin", "HEAD:refs/heads/fix"}

	run("clone", "https://git.test/notes.git").Want(t, 0)
	run("-C", "notes", "-c", "user.name=bot", "-c", "user.email=bot@git.test", "commit", "--allow-empty", "-m", "The change").Want(t, 0)
	run(push...).Want(t, 1, "Countersign (pending)")
	tool.Want(t, "/notes.git/git-receive-pack")
	w.approvePending(t)
	run(push...).Want(t, 0)
	served("log", "fix").Want(t, 0, "The change")
	run("clone", "--branch", "fix", "https://git.test/notes.git", "again").Want(t, 0)
	run("-C", "again", "log").Want(t, 0, "The change")
	for _, e := range w.Events(t, "") {
		if e.Type == evidence.Refused && e.Code == "unauthenticated" {
			t.Error("git tried with no sign-in")
		}
	}
}
