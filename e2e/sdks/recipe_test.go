// Package sdks_test drives real API clients and git through the real binary.
// Each gate and client is configured by the very blocks of docs/sdks.md, with
// nothing changed but the addresses.
package sdks_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// A recipe is a section of docs/sdks.md.
type recipe string

func readRecipe(t *testing.T, heading string) recipe {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "sdks.md"))
	testkit.Must(t, err)
	_, section, found := strings.Cut(string(page), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("the page has no recipe for %s", heading)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	return recipe(section)
}

// find returns what the pattern's group first matches.
func (r recipe) find(t *testing.T, pattern string) string {
	t.Helper()
	m := regexp.MustCompile(pattern).FindStringSubmatch(string(r))
	if m == nil {
		t.Fatalf("nothing in the recipe matches %s", pattern)
	}
	return m[1]
}

func (r recipe) block(t *testing.T, language string) string {
	t.Helper()
	return r.find(t, "(?ms)^```"+language+"\n(.*?)^```$")
}

// example is the call whose error the recipe shows.
func (r recipe) example(t *testing.T) string {
	t.Helper()
	return r.find(t, "`(client[^`]+)` raises:")
}

// shows checks that the recipe's text block is in what a client printed. An ellipsis stands for any text.
func (r recipe) shows(t *testing.T, printed string) {
	t.Helper()
	shown := strings.TrimSpace(r.block(t, "text"))
	if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(shown), "…", ".*")).MatchString(printed) {
		t.Errorf("the recipe shows\n%s\nbut the client printed\n%s", shown, printed)
	}
}

// replace is for an address, so it fails the test rather than leave one as it was.
func replace(t *testing.T, text, pattern, with string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	if !re.MatchString(text) {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return re.ReplaceAllString(text, with)
}
