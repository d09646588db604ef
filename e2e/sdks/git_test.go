package sdks_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// gitWorld has git http-backend for its tool, and an agent's clone.
type gitWorld struct {
	*world
	t           *testing.T
	bare, clone string
}

func startGit(t *testing.T, edits ...string) *gitWorld {
	t.Helper()
	root := t.TempDir()
	backend := &cgi.Handler{
		Path: testkit.Need(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=gate", "GIT_CONFIG_NOSYSTEM=1"},
	}
	w := &gitWorld{t: t, bare: filepath.Join(root, "acme", "shop.git"), clone: filepath.Join(root, "shop")}
	w.world = start(t, "git", "http", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Basic "+gitBasic {
			http.Error(w, "wrong key", http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body) // CGI has no chunks
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	}, edits...)
	w.sh(root, "git init -q --bare -b main acme/shop.git; cd acme/shop.git; git branch main $(git commit-tree -m first $(git mktree </dev/null))").succeeds(t)
	w.sh(root, replace(t, w.block(t, "sh"), `https://(.*@)git\.example\.com`, "http://${1}"+strings.TrimPrefix(w.url, "http://"))).succeeds(t)
	return w
}

// sh runs a script. Its outcome has all that it printed.
func (w *gitWorld) sh(dir, script string) outcome {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(w.clientEnv(testkit.Token("bot")), "PATH="+os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=Bot", "GIT_AUTHOR_EMAIL=bot@example.com", "GIT_COMMITTER_NAME=Bot", "GIT_COMMITTER_EMAIL=bot@example.com")
	r := testkit.Run(w.t, cmd)
	if r.Status != 0 {
		return outcome{Error: fmt.Sprintf("%s%sexit status %d", r.Stdout, r.Stderr, r.Status)}
	}
	return outcome{Value: strings.TrimSpace(r.Stdout)}
}

// commit commits a file of that many bytes, which don't compress.
func (w *gitWorld) commit(size int) {
	w.t.Helper()
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	testkit.Must(w.t, os.WriteFile(filepath.Join(w.clone, fmt.Sprint("file", size)), content, 0o600))
	w.sh(w.clone, "git add .; git commit -qm more").succeeds(w.t)
}

// push runs git push, and checks that a failure leaves no sign of success.
func (w *gitWorld) push(args string) func() outcome {
	return func() outcome {
		w.t.Helper()
		refs := func() string {
			return w.sh(w.clone, "git for-each-ref refs/remotes").Value + w.sh(w.bare, "git for-each-ref").Value
		}
		before := refs()
		o := w.sh(w.clone, "git push "+args)
		if o.Error != "" && (refs() != before || strings.Contains(o.Error, "up-to-date")) {
			w.t.Errorf("a failed push moved a ref, or looks like success:\n%s", o.Error)
		}
		return o
	}
}

func (w *gitWorld) wantPushed() {
	w.t.Helper()
	head := w.sh(w.clone, "git rev-parse HEAD").Value
	w.sh(w.bare, "git rev-parse main").is(w.t, head)
	w.sh(w.clone, "git rev-parse origin/main").is(w.t, head)
}

func TestGitPush(t *testing.T) {
	t.Parallel()
	w := startGit(t)
	w.commit(100)
	w.lifeOfAWrite(t, w.push(""), func() {
		w.wantPushed()
		w.commit(200)
	})
}

func TestGitPushOfSeveralRefs(t *testing.T) {
	t.Parallel()
	w := startGit(t)
	w.commit(100)
	w.sh(w.bare, "git branch old main").succeeds(t)
	w.sh(w.clone, "git fetch -q; git tag -a -m one v1").succeeds(t)
	push := w.push("--atomic origin main v1 :old")
	first := push()
	first.fails(t, "[remote rejected] main -> main (Countersign: pending)", "[remote rejected] v1 -> v1", "[remote rejected] old", "exit status 1")
	w.Approve(t, "dana", w.pending(t, first))
	push().succeeds(t)
	w.wantPushed()
	w.sh(w.bare, "git for-each-ref --format='%(refname)'").is(t, "refs/heads/main\nrefs/tags/v1")
	w.wantWrites(t, 1)
}

func TestGitPushWaitsWhileItIsHeld(t *testing.T) {
	t.Parallel()
	w := startGit(t, "errors git", "errors git\nhold 1m")
	w.commit(100)
	done := make(chan outcome)
	go func() { done <- w.sh(w.clone, "git push") }()
	w.Approve(t, "dana", w.AwaitCall(t, func(c api.Call) bool { return c.Waiting }).Ref)
	(<-done).succeeds(t)
	w.wantPushed()
	w.wantWrites(t, 1)
}

// wantPushes checks how many pushes the tool has received, apart from git's probes, and returns the last.
func (w *gitWorld) wantPushes(want int) (last testkit.Received) {
	w.t.Helper()
	pushes := slices.DeleteFunc(w.tool.Received("/acme/shop.git/git-receive-pack"), func(r testkit.Received) bool { return r.Body == "0000" })
	if len(pushes) != want {
		w.t.Fatalf("the tool received %d pushes, want %d", len(pushes), want)
	}
	if want > 0 {
		last = pushes[want-1]
	}
	return last
}

func TestALargeGitPushTakesOneApproval(t *testing.T) {
	t.Parallel()
	w := startGit(t)
	w.commit(3 << 20)
	refused := w.push("")()
	w.shows(t, refused.Error)
	ref := w.pending(t, refused)
	approved := w.Approve(t, "dana", ref)
	w.tool.Want(t, "/acme/shop.git/git-receive-pack", "0000")

	// Git packs the same commit differently this time.
	w.sh(w.clone, "git config pack.compression 0").succeeds(t)
	w.push("")().succeeds(t)
	w.wantPushed()
	if got := approval.Sum([]byte(w.wantPushes(1).Body)).String(); got != approved.SHA256 {
		t.Errorf("the tool got %s, and %s was approved", got, approved.SHA256)
	}
	if calls := w.Calls(t, api.Filter{}); len(calls) != 1 {
		t.Errorf("the push took %d calls", len(calls))
	}
	w.Check(t)
}

func TestALargeGitPushWithNoTwins(t *testing.T) {
	t.Parallel()
	w := startGit(t, "resume twins", "max_body 4MiB")
	w.commit(3 << 20)
	w.approved(t, w.push("")).succeeds(t)
	w.wantPushed()

	w.commit(8 << 20)
	w.push("")().fails(t, "remote: Countersign (too_large)")
	w.sh(w.clone, "git config http.postBuffer 10m").succeeds(t)
	w.push("")().fails(t, "remote: Countersign (too_large)", "[remote failure]")
	w.wantAnswers(t, "pending", 1)
	w.wantPushes(1)
}

func TestRulesOnGitPushes(t *testing.T) {
	t.Parallel()
	w := startGit(t, "body git", "body git\ndeny `git.updates.exists(u, u.delete)` \"No deletes\"\n"+
		"allow `git.updates.all(u, u.ref.startsWith(\"refs/heads/bot/\"))`")
	w.sh(w.bare, "git config receive.advertisePushOptions true; git config receive.certNonceSeed seed").succeeds(t)
	w.commit(3 << 20)
	w.push("origin HEAD:refs/heads/bot/fix")().succeeds(t)
	w.wantPushes(1)

	w.commit(100)
	w.push("origin :bot/fix")().fails(t, "Countersign (denied)", "No deletes")
	w.push("origin HEAD:bot/fix HEAD:main")().fails(t, "Countersign (pending)")
	w.push("-o merge_request.create origin HEAD:bot/fix")().fails(t, "Countersign (pending)")
	testkit.Need(t, "ssh-keygen")
	w.sh(w.clone, "ssh-keygen -q -t ed25519 -N '' -f ../key; git config gpg.format ssh; git config user.signingKey $PWD/../key").succeeds(t)
	w.push("--signed origin HEAD:bot/fix")().fails(t, "Countersign (pending)")
	w.push("--signed origin :bot/fix")().fails(t, "Countersign (denied)")
	w.wantPushes(1)
	w.sh(w.bare, "git rev-list --count main; git rev-list --count bot/fix").is(t, "1\n2")

	// A shallow clone names the commits at which it is cut, before its commands.
	w.sh(w.clone, `git clone -q --depth 1 -b bot/fix "$(git remote get-url origin)" ../shallow; cd ../shallow; git commit -qm more --allow-empty; git push`).succeeds(t)
	if got := w.wantPushes(2).Body; !strings.HasPrefix(got[4:], "shallow ") {
		t.Errorf("the push began %.60q", got)
	}
	w.Check(t)
}

// git compresses a request of more than 1 KiB, such as one that wants many branches.
func TestGitFetchInGzip(t *testing.T) {
	t.Parallel()
	w := startGit(t)
	for _, version := range []string{"0", "2"} {
		w.sh(w.bare, `for n in $(seq 30); do git branch v`+version+`-$n $(git commit-tree -p main -m v`+version+`-$n main^{tree}); done`).succeeds(t)
		before := len(w.tool.Received(""))
		w.sh(w.clone, "git -c protocol.version="+version+" fetch -q; git for-each-ref 'refs/remotes/origin/v"+version+"-*' | wc -l").is(t, "30")
		if !slices.ContainsFunc(w.tool.Received("")[before:], func(r testkit.Received) bool {
			return r.Header.Get("Content-Encoding") == "gzip" && (version == "0" || r.Header.Get("Git-Protocol") == "version=2")
		}) {
			t.Errorf("the tool got no request of version %s in gzip", version)
		}
	}
}

func TestGitFetchOverMaxBody(t *testing.T) {
	t.Parallel()
	w := startGit(t, "errors git", "errors git\nmax_body 500")
	w.sh(w.bare, `for n in $(seq 60); do git branch b$n $(git commit-tree -p main -m $n main^{tree}); done`).succeeds(t)
	w.sh(w.clone, "git fetch -q; git for-each-ref 'refs/remotes/origin/b*' | wc -l").is(t, "60")
	if !slices.ContainsFunc(w.tool.Received(""), func(r testkit.Received) bool {
		return r.Header.Get("Content-Encoding") == "gzip" && len(r.Body) > 500
	}) {
		t.Error("the tool got no compressed request that is over max_body")
	}
}

func TestGitShowsWhyItCannotRead(t *testing.T) {
	t.Parallel()
	w := startGit(t, "tool refs", "tool list GET /*/hidden.git/** {\ndeny `true` \"Not this list\"\n}\n"+
		"tool get POST /*/secret.git/** {\ndeny `true` \"Not these files\"\n}\ntool refs")
	w.sh(w.bare, "cp -r . ../secret.git").succeeds(t)
	clone := func(version, token, name string) outcome {
		url := strings.Replace(w.url, "//", "//agent:"+token+"@", 1) + "/acme/" + name
		return w.sh(t.TempDir(), "git -c protocol.version="+version+" clone "+url)
	}
	for _, version := range []string{"0", "2"} {
		clone(version, "$AGENT_TOKEN", "hidden.git").fails(t, "remote: Countersign (denied)", "Reason: Not this list")
		clone(version, "$AGENT_TOKEN", "secret.git").fails(t, "remote error: Countersign (denied)", "Reason: Not these files")
		clone(version, testkit.Token("stranger"), "other.git").fails(t, "remote: Countersign (unauthenticated)", "Authentication failed")
	}
	for _, path := range []string{"hidden.git/info/refs", "secret.git/git-upload-pack", "other.git/info/refs"} {
		w.tool.Want(t, "/acme/"+path)
	}
}
