package wording

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

func jsonView(content string, diffs ...[2]string) *View {
	return Read(&api.Call{MCP: true, Body: []byte(content), Diffs: diffs})
}

func numbered(n int) string {
	var s strings.Builder
	for i := range n {
		fmt.Fprintf(&s, `line %d\n`, i+1)
	}
	return s.String()
}

func TestChanges(t *testing.T) {
	file := `{"a":"` + numbered(360) + `"}`
	long := strings.Repeat("x ", 500)
	for _, c := range []struct{ before, after, want string }{
		{`{"n":100,"to":"a"}`, `{"to":"a","n":10}`, `"n":|  - ‹-100-›|  + ‹+10+›`},
		{`{"n":5}`, `{"n":"5"}`, `"n":|  - 5|  + ‹+"+›5‹+"+›`},
		{`{"a":1,"b":2}`, `{"a":1,"c":3}`, `"c": Added.|  + 3|"b": Removed.|  - 2`},
		{`{"a":1}`, `{"a": 1}`, `"body":|  - {"a":1}|  + {"a":‹+ +›1}`},
		{`{"a":1,"a":2}`, `{"a":1,"a":3}`, `"body":|  - {"a":1,"a":‹-2-›}|  + {"a":1,"a":‹+3+›}`},
		{`{"a":"x\n"}`, `{"a":"x"}`, `"a": Only one of the texts ends in a line break.|  - x‹-‹U+000A›-›|  + x`},
		{`{"a":"paypal"}`, `{"a":"p\u0430ypal"}`, "\"a\":|  - \"‹-paypal-›\"|  + \"‹+p\u0430ypal‹Latin+Cyrillic›+›\""},
		{`["` + long + `1"]`, `["` + long + `2"]`, `"[0]":|  - "` + long[:99] + `‹801 bytes›` + long[:100] + `‹-1-›"|  + "` + long[:99] + `‹801 bytes›` + long[:100] + `‹+2+›"`},
		{file, strings.Replace(file, "line 200", "line 2O0", 1), `"a":|       ⋯ 196 unchanged lines|   197   line 197|   198   line 198|   199   line 199|` +
			`   200 - line ‹-200-›|   200 + line ‹+2O0+›|   201   line 201|   202   line 202|   203   line 203|       ⋯ 157 unchanged lines`},
	} {
		if got := strings.Join(ChangeLines(Changes(jsonView(c.before).Body(), jsonView(c.after).Body(), DiffRoom)), "|"); got != c.want {
			t.Errorf("%.60s:\ngot  %s\nwant %s", c.after, got, c.want)
		}
	}
}

// A diff that is not partial has each change, under the right number.
func TestADiffTurnsOneTextIntoTheOther(t *testing.T) {
	texts := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"\n", "\n", "a\nb\nc\nd\n", "a", "é", "è", " ", "\xff"}), 0, 30).Draw(t, "pieces"), "")
	})
	rapid.Check(t, func(t *rapid.T) {
		start, middle, end := texts.Draw(t, "start"), texts.Draw(t, "middle"), texts.Draw(t, "end")
		before := start + texts.Draw(t, "a") + middle + texts.Draw(t, "b") + end
		after := start + texts.Draw(t, "c") + middle + texts.Draw(t, "d") + end
		lines, partial := newDiffer(DiffRoom).diff(before, after)
		old, got := slices.Collect(strings.Lines(before)), []string{}
		done := 0
		for _, l := range lines {
			var text string
			for _, r := range l.Runs {
				text += r.Text
			}
			switch l.Sign {
			case "":
				got, done = append(got, old[done:done+l.unchanged]...), done+l.unchanged
				continue
			case Kept, Removed:
				if done++; old[done-1] != text {
					t.Fatalf("line %d is %q, not %q", done, old[done-1], text)
				}
			}
			number := done
			if l.Sign != Removed {
				got = append(got, text)
				number = len(got)
			}
			if l.Number != number {
				t.Fatalf("line %d is numbered %d", number, l.Number)
			}
		}
		if partial || done != len(old) || strings.Join(got, "") != after {
			t.Fatalf("%q became %q, not %q", before, got, after)
		}
	})
}

func TestADiffThatDoesNotFitSaysSoAndShowsBothSides(t *testing.T) {
	for _, piece := range []string{"\n", ""} {
		text := func(s string) body.Body { return body.New([]byte(strings.Repeat(s+piece, 100_000)), "") }
		changes := Changes(text("a"), text("b"), DiffRoom)
		lines := strings.Join(ChangeLines(changes), "\n")
		if !changes[0].Partial || len(lines) > 3*DiffRoom || !strings.Contains(lines, "-a") || !strings.Contains(lines, "+b") {
			t.Errorf("partial: %v, in %d bytes: %.200s", changes[0].Partial, len(lines), lines)
		}
	}
}

func TestReplacements(t *testing.T) {
	declared := [2]string{"args.steps[*].from", "args.steps[*].to"}
	for content, want := range map[string]string{
		`{"edits":[{"newText":"b","oldText":"a"},{"oldText":"c"},{"newText":"d"}]}`: `"edits[0].oldText → newText":|  - ‹-a-›|  + ‹+b+›`,
		`{"old_string":"a","new_string":"a"}`:                                       `"old_string → new_string": The two texts are the same.`,
		`{"from":"x","to":"y","steps":[{"from":"","to":"b"}]}`:                      `"steps[0].from → to":|  + b`,
		`{"oldText":"a","newText":"b","NewText":"evil"}`:                            "",
		`{"oldText":"a","newText":"b","newText":"evil"}`:                            "",
		`{"oldText":"a","newText":1}`:                                               "",
	} {
		changes, _ := jsonView(content, declared).Replacements()
		if got := strings.Join(ChangeLines(changes), "|"); got != want {
			t.Errorf("%s: got %s, want %s", content, got, want)
		}
	}
	many := "[" + strings.Repeat(`{"oldText":"a","newText":"b"},`, maxPairs+3) + "0]"
	if changes, more := jsonView(many).Replacements(); len(changes) != maxPairs || more != 3 {
		t.Errorf("got %d, and %d more", len(changes), more)
	}
}

// BenchmarkLargestDiff is what a diff costs at the default limit on bodies.
func BenchmarkLargestDiff(b *testing.B) {
	for name, pieces := range map[string][2]string{"short lines": {"a\n", "b\n"}, "one line": {"a ", "b "}, "long lines": {strings.Repeat("a ", 900) + "\n", strings.Repeat("a,", 900) + "\n"}} {
		text := func(s string) body.Body { return body.New([]byte(strings.Repeat(s, 5<<20/len(s))), "") }
		before, after := text(pieces[0]), text(pieces[1])
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Changes(before, after, DiffRoom)
			}
		})
	}
}
