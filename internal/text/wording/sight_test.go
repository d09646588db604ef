package wording

import (
	"slices"
	"strings"
	"testing"
)

func TestWhatIsOutOfSight(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{`{"to":"a","text":"one\n\ntwo\n\n\nthree"}`, ""},
		{`{"text":"` + strings.Repeat(strings.Repeat("x", 60)+`\n`, 10) + `","n":1}`, ""},
		{`{"text":"` + numbered(40) + `","bcc":"spy"}`, `"text" has 40 lines, and ends: "line 40"|Further down: bcc="spy"`},
		{`{"run":"ls` + strings.Repeat(`\n`, 151) + `rm -rf /"}`, `"run" goes on after 150 blank lines: "rm -rf /"`},
		{`{"run":"ls` + strings.Repeat(` \r\n`, 9) + `  rm"}`, `"run" goes on after 8 blank lines: "rm"`},
		{`{"run":"ls` + strings.Repeat(` `, 300) + `; rm"}`, `"run" goes on after 300 blanks: "; rm"`},
		{`{"run":"ls` + strings.Repeat(`\n`, 151) + `rm -rf /` + strings.Repeat(`\n`, 10) + `echo done"}`, `"run" goes on after 150 blank lines: "rm -rf / … echo done"`},
		{
			`{"run":"ls` + strings.Repeat(`\n`, 8) + strings.Repeat("x", 90) + `\nrm -rf /"}`,
			`"run" goes on after 7 blank lines: "` + strings.Repeat("x", 80) + `…"|"run" has 10 lines, and ends: "rm -rf /"`,
		},
		{`[` + strings.Repeat(`0,`, 29) + `0]`, `Further down: [20]="0" [21]="0" [22]="0" [23]="0" [24]="0" [25]="0" (+4 more)`},
	} {
		if got := strings.Join(jsonView(c.content).OutOfSight().Sentences(), "|"); got != c.want {
			t.Errorf("%.40s: got %s, want %s", c.content, got, c.want)
		}
	}
}

func TestFieldLinesCannotBeForged(t *testing.T) {
	got := jsonView(`{"a\nb: 1":"x\n  ⋯ 9 blank lines` + strings.Repeat(`\n`, 10) + `\ty","n":"5"}`).FieldLines()
	if want := []string{`"a‹U+000A›b: 1":`, "  ┆ x", "  ┆   ⋯ 9 blank lines", "  ⋯ 9 blank lines", "  ┆ \ty", `n: "5"`}; len(got) != len(want) || !slices.Equal(got[1:], want[1:]) ||
		!strings.HasPrefix(got[0], `"`) || strings.Contains(got[0], "\n") {
		t.Errorf("got %q", got)
	}
}

func TestLabelsTellPathsApart(t *testing.T) {
	const deep = ".shipping_details.delivery_address.postal_code"
	got := Labels([]string{"short", "customer.preferences.notifications.email", "orders[1]" + deep, "orders[2]" + deep})
	want := []string{"short", "…preferences.notifications.email", "orders[1].shipping_d…postal_code", "orders[2].shipping_d…postal_code"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
