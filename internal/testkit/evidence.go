package testkit

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
)

// Export returns the running gate's evidence.
func (g *Gate) Export(t testing.TB) string {
	t.Helper()
	return g.Fetch(t, "/evidence")
}

// Key returns the log's public key.
func (g *Gate) Key(t testing.TB) string {
	t.Helper()
	return g.Fetch(t, "/key")
}

// Fetch returns what the auditor gets from a route of the console API.
func (g *Gate) Fetch(t testing.TB, path string) string {
	t.Helper()
	body, err := g.Console("audit").Open(t.Context(), http.MethodGet, path, nil)
	Must(t, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	Must(t, err)
	return string(text)
}

// Events returns the exported events of one call, or of all if ref is empty.
func (g *Gate) Events(t testing.TB, ref string) (events []evidence.Event) {
	t.Helper()
	for line := range strings.Lines(g.Export(t)) {
		var e evidence.Event
		if !strings.HasPrefix(line, `{"seq"`) {
			continue // the header or the checkpoint
		}
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		if ref == "" || e.Ref == ref {
			events = append(events, e)
		}
	}
	return events
}

// Check exports the evidence and runs "countersign check" on it. It fails the
// test unless integrity passes and no check fails, and returns each check's
// outcome by its id.
func (g *Gate) Check(t testing.TB) map[string]string {
	t.Helper()
	cmd := g.Command(t, "", "check", "-", "--json", "--key", g.WriteFile(t, "log.pub", g.Key(t)))
	cmd.Stdin = strings.NewReader(g.Export(t))
	result := Run(t, cmd)
	var report struct {
		Outcome   string
		Integrity struct{ Outcome string }
		Checks    []struct{ ID, Outcome string }
	}
	err := json.Unmarshal([]byte(result.Stdout), &report)
	if err != nil || report.Integrity.Outcome != "PASS" || report.Outcome == "FAIL" {
		t.Fatalf("the evidence does not check:\n%s%s", result.Stdout, result.Stderr)
	}
	outcomes := map[string]string{}
	for _, check := range report.Checks {
		outcomes[check.ID] = check.Outcome
	}
	return outcomes
}
