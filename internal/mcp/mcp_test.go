package mcp

import (
	"slices"
	"testing"
	"time"
)

func TestTheDefaultHoldIsTheDocumentedOne(t *testing.T) {
	p, err := New(Config{})
	if err != nil || p.DefaultHold() != 45*time.Second {
		t.Errorf("hold = %v, error %v", p.DefaultHold(), err)
	}
}

func TestCutTokensLeavesTheRestAsItCame(t *testing.T) {
	for query, want := range map[string][]string{
		"a=%41&&b":                                  {"a=%41&&b"},
		"x_countersign_token=1":                     {"x_countersign_token=1"},
		"countersign_token=a+b%2F":                  {"", "a+b/"},
		"a=%41&countersign_token=1&&b":              {"a=%41&&b", "1"},
		"countersign_token=1&countersign_token=%zz": {"", "1", ""},
	} {
		if rest, tokens := CutTokens(query); !slices.Equal(append([]string{rest}, tokens...), want) {
			t.Errorf("%s: rest %q, tokens %q", query, rest, tokens)
		}
	}
}
