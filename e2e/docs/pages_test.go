// Package docs_test holds the README and the manual to the binary. It finds the
// pages and their blocks by itself, so a new one is tested with no more done.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

type page struct {
	path   string
	prose  string // all but the blocks
	blocks []block
}

type block struct {
	language, text string
	line           int
}

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text := readFile(t, path)
	p := page{path: path, prose: fenced.ReplaceAllString(text, "")}
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		p.blocks = append(p.blocks, block{text[at[2]:at[3]], text[at[4]:at[5]], 1 + strings.Count(text[:at[0]], "\n")})
	}
	if strings.Contains(p.prose, "```") || strings.Contains(p.prose, "~~~") {
		t.Fatalf("%s has a fence that these tests can't read", path)
	}
	return p
}

func eachPage(t *testing.T, test func(*testing.T, page)) {
	for _, pattern := range []string{"README.md", "docs/*.md", "clients/*/README.md"} {
		paths, _ := filepath.Glob(filepath.Join(testkit.Root(), pattern))
		if len(paths) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, path := range paths {
			name, _ := filepath.Rel(testkit.Root(), path)
			t.Run(name, func(t *testing.T) { test(t, readPage(t, path)) })
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	eachPage(t, func(t *testing.T, p page) {
	links:
		for _, m := range link.FindAllStringSubmatch(p.prose, -1) {
			target, anchor := p.path, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(p.path), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if anchor != "" {
				for _, h := range heading.FindAllStringSubmatch(readPage(t, target).prose, -1) {
					if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor {
						continue links
					}
				}
				t.Errorf("%s has no heading #%s", target, anchor)
			}
		}
	})
}
