package errstyle

import (
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
)

const (
	receivePack = "application/x-git-receive-pack-request"
	update      = "1111111111111111111111111111111111111111 2222222222222222222222222222222222222222 "
)

func packets(lines ...string) string {
	var b []byte
	for _, line := range lines {
		b = appendPacket(b, line)
	}
	return string(b) + flushPacket
}

func TestAPushIsRefusedInTheWayThatItsClientAskedFor(t *testing.T) {
	const words = "\x02" + pendingMessage + "\n"
	noRefs := packets(words, "\x01"+packets("unpack Countersign: pending\n"))
	for _, c := range []struct {
		name, body string
		status     int
		want       string
	}{
		{"side band", packets("shallow 1111", update+"refs/heads/a\x00 report-status-v2 side-band-64k", update+"refs/tags/b\n") + "PACK", 200,
			packets(words, "\x01"+packets("unpack ok\n", "ng refs/heads/a Countersign: pending\n", "ng refs/tags/b Countersign: pending\n"))},
		{"no side band", packets(update + "refs/heads/a\x00report-status"), 200, packets("unpack " + strings.ReplaceAll(pendingMessage, "\n", " ") + "\n")},
		{"no report, so a 200 would be success", packets(update + "refs/heads/a\x00side-band-64k"), 428, pendingMessage + "\n"},
		{"no capabilities", packets(update + "refs/heads/a"), 428, pendingMessage + "\n"},
		{"a name that would forge a line", packets(update + "refs/heads/a\nok refs/heads/a\x00report-status side-band-64k"), 200, noRefs},
		{"the probe", flushPacket, 200, noRefs},
		{"unread", "", 200, noRefs},
		{"cut short", "ffffabc", 200, noRefs},
	} {
		res := reword("git", request("POST", "/r/git-receive-pack", "Content-Type", receivePack), c.body, pending)
		if res.Status != c.status || string(res.Body) != c.want {
			t.Errorf("%s: %d %q", c.name, res.Status, res.Body)
		}
	}
}

func TestAPushThatMayHaveRunIsNotCalledRejected(t *testing.T) {
	body := packets(update + "refs/heads/a\x00report-status side-band-64k")
	res := reword("git", request("POST", "/", "Content-Type", receivePack), body, api.Problem{Status: 502, Code: "outcome_unknown"})
	if got := string(res.Body); strings.Contains(got, "ng refs") || !strings.Contains(got, "unpack Countersign: outcome_unknown") {
		t.Errorf("%q", got)
	}
}

func TestGitIsStillAskedForItsCredential(t *testing.T) {
	res := reword("git", request("POST", "/", "Content-Type", receivePack), flushPacket, api.Problem{Status: 401, Code: "unauthenticated"})
	if res.Status != 401 || res.Header.Get("Www-Authenticate") == "" {
		t.Errorf("%d %v", res.Status, res.Header)
	}
}
