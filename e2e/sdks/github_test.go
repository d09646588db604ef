package sdks_test

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// githubAPI names itself, as GitHub does, in Link and in each object's url.
func githubAPI() http.HandlerFunc {
	repo := func(r *http.Request) string { return "https://" + r.Host + "/repos/acme/shop" }
	issue := func(r *http.Request, n int) object {
		return object{"number": n, "url": fmt.Sprint(repo(r), "/issues/", n)}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /repos/acme/shop", func(w http.ResponseWriter, r *http.Request) {
		writeGzip(w, r, object{"full_name": "acme/shop", "url": repo(r)})
	})
	mux.HandleFunc("GET /repos/acme/shop/issues", func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(cmp.Or(r.FormValue("page"), "1"))
		if page < 3 {
			w.Header().Set("Link", fmt.Sprintf(`<%s/issues?page=%d>; rel="next", <%[1]s/issues?page=3>; rel="last"`, repo(r), page+1))
		}
		writeGzip(w, r, []object{issue(r, page)})
	})
	mux.HandleFunc("POST /repos/acme/shop/issues", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, 201, issue(r, 4))
	})
	mux.HandleFunc("GET /repos/acme/shop/issues/{n}/comments", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, 200, []object{{"body": "on " + r.PathValue("n")}})
	})
	return bearer(mux)
}

func writeGzip(w http.ResponseWriter, r *http.Request, v any) {
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		writeJSON(w, 200, v)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Content-Encoding", "gzip")
	z := gzip.NewWriter(w)
	defer z.Close()
	_ = json.NewEncoder(z).Encode(v)
}

func TestPyGithub(t *testing.T) {
	t.Parallel()
	w := start(t, "GitHub", "http", githubAPI())
	github := w.python(t, testkit.Token("bot"))
	github(`[c.body for i in client.get_repo("acme/shop").get_issues() for c in i.get_comments()]`).is(t, `["on 1", "on 2", "on 3"]`)
	w.wantAnswers(t, "forwarded", len(w.tool.Received("")))
	w.shows(t, w.lifeOfAWrite(t, github.doing(w.example(t)+".number"), nil))
}

// Left to itself, PyGithub retries a 502 ten times and then says only that it did.
func TestPyGithubSaysThatTheToolIsDown(t *testing.T) {
	t.Parallel()
	w := start(t, "GitHub", "http", githubAPI())
	w.server.Close()
	w.python(t, testkit.Token("bot"))(`client.get_repo("acme/shop").full_name`).fails(t, "GithubException: Countersign (not_sent)")
	w.wantAnswers(t, "not_sent", 1)
}

// A stored reply is no way round the gate either, and the evidence has the tool's own bytes.
func TestRewrittenURLsAreReplayedAndNotHashed(t *testing.T) {
	t.Parallel()
	w := start(t, "GitHub", "http", githubAPI(), "rewrite_urls", "rewrite_urls\nreplay_results 1h")
	github := w.python(t, testkit.Token("bot"))
	create := github.doing(`client.requester.requestJsonAndCheck("POST", "/repos/acme/shop/issues", headers={"Countersign-Call-Id": "c1"})[1]["url"]`)
	ref := w.pending(t, create())
	w.Approve(t, "dana", ref)
	for _, status := range []string{"executed", "replayed"} {
		create().is(t, `"`+w.url+`/repos/acme/shop/issues/4"`)
		w.wantAnswers(t, status, 1)
	}
	w.wantWrites(t, 1)
	sent := `{"number":4,"url":"` + w.server.URL + `/repos/acme/shop/issues/4"}` + "\n"
	if got := w.AwaitState(t, ref, "responded").Attempts[0].ResultSHA256; got != hexSum([]byte(sent)) {
		t.Errorf("the result's digest is %s, which is not that of %s", got, sent)
	}
}

func TestOctokit(t *testing.T) {
	t.Parallel()
	w := start(t, "GitHub", "http", githubAPI())
	octokit := w.node(t, testkit.Token("bot"))
	octokit(`client.paginate("GET /repos/acme/shop/issues", (page) => page.data.map((i) => i.number))`).is(t, `[1,2,3]`)
	w.wantAnswers(t, "forwarded", 3)
	w.lifeOfAWrite(t, octokit.doing(`client.rest.issues.create({owner: "acme", repo: "shop", title: "Crash"})`), nil)
}
