package evidence

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/mod/sumdb/tlog"
)

var update = flag.Bool("update", false, "rewrite testdata/evidence")

// golden returns a file of testdata/evidence, after comparing it with what the
// code writes today. A difference means that the format has changed.
func golden(t *testing.T, name, want string) string {
	t.Helper()
	path := filepath.Join("..", "testdata", "evidence", name)
	if *update {
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		must(0, os.WriteFile(path, []byte(want), 0o644))
	}
	got := string(must(os.ReadFile(path)))
	if diff := cmp.Diff(got, want); diff != "" {
		t.Errorf("%s:\n%s", name, diff)
	}
	return got
}

func TestTestdata(t *testing.T) {
	keys := must(ReadKeys(strings.NewReader(golden(t, "key.pub", firstKey.PublicKey()+"\n"))))
	golden(t, "refund.json", refund)
	plus := func(events ...Event) string { return reference().add(of("r5", events...)...).export() }
	dana, run, ok := approve("dana", refund), start(1, refund), finish(1, Responded)
	// A range that starts within r0, whose proposal it so leaves out.
	cut := func(events ...Event) string {
		l := newLog(of("r0", events...))
		for _, line := range reference().lines {
			var e Event
			must(0, json.Unmarshal(line, &e))
			l.add(e)
		}
		return l.span(1, len(l.lines))
	}
	blind := func(observes ...Boundary) string {
		l, h := reference(), gateHeader(1, testOrigin, 20)
		h.Observes = observes
		var b strings.Builder
		w := newWriter(&b, h, Tree{})
		for _, line := range l.lines {
			must(0, w.WriteLine(line))
		}
		must(0, w.Finish(firstKey))
		return b.String()
	}
	unnamed := approve("", refund)

	for name, test := range map[string]struct{ export, letters string }{
		"reference": {reference().export(), "PPPPPP"},
		"range":     {reference().span(7, 17), "PPPPP-"},
		"receipt":   {reference().receipt("r1"), "?PP?P-"},
		"rotated":   {reference().rotate(secondKey).add(goodCall("r5")...).export(), "PPPPPP"},

		"fail/rejected_not_executed": {plus(ask(refund, 1), dana, reject, run, ok), "FPPPPP"},
		"fail/approved_before_start": {plus(ask(refund, 2), dana, run, ok), "PFPPPP"},
		"fail/bytes_identical":       {plus(ask(refund, 1), dana, start(1, large), ok), "PPFPPP"},
		"fail/at_most_once":          {plus(ask(refund, 1), dana, run, ok, start(2, refund), finish(2, Responded)), "PPPFPP"},
		"fail/result_correlated":     {plus(ask(refund, 1), dana, run, ok, Event{Type: Replayed, ResultSHA256: sum("another reply")}), "PPPPFP"},
		"fail/read_only_not_gated":   {plus(with(ask("", 1), func(e *Event) { e.Tool, e.ReadOnly = "get_order", true })), "PPPPPF"},

		"not_observable/rejected_not_executed": {cut(ask(refund, 1), reject), "?PPPPP"},
		"not_observable/approved_before_start": {plus(ask(refund, 2), unnamed, unnamed, run, ok), "P?PPPP"},
		"not_observable/bytes_identical":       {plus(ask(refund, 1), dana, Event{Type: Started, Attempt: 1}, ok), "PP?PPP"},
		"not_observable/at_most_once":          {blind(DecisionBoundary, ResultBoundary), "?????P"},
		"not_observable/result_correlated":     {plus(ask(refund, 1), dana, run, finish(1, Unknown)), "PPPP?P"},
		"not_observable/read_only_not_gated":   {blind(ExecutionBoundary, ResultBoundary), "???PP?"},
	} {
		r := checked(t, golden(t, name+".jsonl", test.export), Options{Keys: keys})
		if letters(r) != test.letters || r.Integrity.Outcome != Pass {
			t.Errorf("%s: got %s, want %s\n%s", name, letters(r), test.letters, joined(r))
		}
		if name == "reference" {
			golden(t, "reference.txt", joined(r))
			golden(t, "reference.json", render(r, (*Report).WriteJSON))
		}
	}
}

func TestVectors(t *testing.T) {
	type step struct {
		Line     string      `json:"line"`
		Leaf     tlog.Hash   `json:"leaf"`
		Root     tlog.Hash   `json:"root"`
		Frontier []tlog.Hash `json:"frontier"`
	}
	l := newLog(of("r1", Event{Type: Proposed}, Event{Type: Shown, Approver: "dana"}, Event{Type: Rejected, By: "dana", Reason: "trop élevé"}))
	header, _, _ := strings.Cut(l.export(), "\n")
	vectors := struct {
		Seed         string `json:"ed25519_seed"`
		PublicKey    string `json:"public_key"`
		Events       []step `json:"events"`
		Header       string `json:"header"`
		HeaderSHA256 string `json:"header_sha256"`
		Checkpoint   string `json:"checkpoint"`
	}{sum("first"), firstKey.PublicKey(), nil, header, sum(header), must(ReadCheckpoint(strings.NewReader(l.export())))}
	var tree Tree
	for _, line := range l.lines {
		leaf := tree.Append(nil, line)[0]
		vectors.Events = append(vectors.Events, step{string(line), leaf, tree.Root(), tree.Frontier()})
	}
	golden(t, "vectors.json", string(must(json.MarshalIndent(vectors, "", "  ")))+"\n")
}
