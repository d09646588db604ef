package sdks_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// preset returns the edit that puts the gates of init --preset in place of a recipe's.
func preset(t *testing.T, name string) []string {
	t.Helper()
	const upstream = "https://s3.eu-west-1.invalid"
	g := testkit.New(t, testkit.Config{})
	cmd := g.Command(t, "", "init", "--preset", name, "--upstream", upstream)
	cmd.Dir = t.TempDir()
	testkit.Run(t, cmd).Want(t, 0)
	caddyfile, err := os.ReadFile(filepath.Join(cmd.Dir, "Caddyfile"))
	testkit.Must(t, err)
	gates := regexp.MustCompile(`(?s)\tbind \S+\n(.*?\n}\n)`).FindSubmatch(caddyfile)[1]
	return []string{`(?s)\tcountersign .*reverse_proxy (\S+).*`, strings.NewReplacer("$", "$$", upstream, "${1}").Replace(string(gates))}
}

func TestTheStripePreset(t *testing.T) {
	t.Parallel()
	w := start(t, "Stripe", "http", stripeAPI(0), preset(t, "stripe")...)
	stripe := w.python(t, testkit.Token("bot"))
	stripe(`client.v1.charges.list().data[0].id`).is(t, `"a"`)
	stripe(`client.v1.refunds.create({"charge": "ch_1", "amount": 2000}).id`).is(t, `"re_1"`)
	stripe(`client.v1.webhook_endpoints.create({"url": "https://example.org", "enabled_events": ["*"]})`).fails(t, "may not change webhooks")
	w.Reject(t, "dana", w.pending(t, stripe(`client.v1.refunds.create({"charge": "ch_1", "amount": 5}, {"stripe_account": "acct_2"})`)), "not ours")
	large := stripe.doing(`client.v1.refunds.create({"charge": "ch_1", "amount": 2001}).id`)
	ref := w.pending(t, large())
	w.wantWrites(t, 1)
	w.Run(t, "dana", "calls").Want(t, 0, "Refund", "2001", "ch_1")
	w.Approve(t, "dana", ref)
	large().is(t, `"re_1"`)
	w.wantWrites(t, 2)
}

func TestTheGitHubPreset(t *testing.T) {
	t.Run("the API", func(t *testing.T) {
		t.Parallel()
		w := start(t, "GitHub", "http", githubAPI(), preset(t, "github")...)
		github := w.python(t, testkit.Token("bot"))
		github(`client.get_repo("acme/shop").delete()`).fails(t, "may not delete a repository")
		w.wantWrites(t, 0)
		w.approved(t, github.doing(w.example(t)+".number")).is(t, "4")
		w.wantWrites(t, 1)
	})
	t.Run("git", func(t *testing.T) {
		t.Parallel()
		w := startGit(t, preset(t, "github")...)
		w.commit(100)
		w.push("origin HEAD:bot/fix")().succeeds(t)
		w.push("origin :bot/fix")().fails(t, "may not delete a branch")
		w.wantWrites(t, 1)
		w.approved(t, w.push("")).succeeds(t)
		w.wantPushed()
	})
}

func TestTheS3Preset(t *testing.T) {
	t.Parallel()
	w := start(t, "AWS", "http", s3API(), preset(t, "s3")...)
	boto3 := w.python(t, testkit.Token("bot"))
	boto3(`client.delete_bucket(Bucket="reports")`).fails(t, "may not delete a bucket")
	boto3(`client.put_object_acl(Bucket="reports", Key="a.txt", ACL="public-read")`).fails(t, "may not change who can read")
	w.wantWrites(t, 0)
	w.approved(t, boto3.doing(w.example(t))).succeeds(t)
	boto3(getObject("q1.txt")).is(t, `"up 4%"`)
	w.wantWrites(t, 1)
}
