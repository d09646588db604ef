package evidence

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func render(r *Report, write func(*Report, io.Writer) error) string {
	var b strings.Builder
	must(0, write(r, &b))
	return b.String()
}

func withTimelines(t *testing.T, l *testLog) *Report {
	opts := trusting(firstKey)
	opts.Timelines = true
	return checked(t, l.export(), opts)
}

var writers = map[string]func(*Report, io.Writer) error{
	"text": (*Report).WriteText, "json": (*Report).WriteJSON, "junit": (*Report).WriteJUnit, "html": (*Report).WriteHTML,
}

func TestEveryReportSaysWhatAPassDoesNotMean(t *testing.T) {
	r := withTimelines(t, reference())
	for name, write := range writers {
		out := render(r, write)
		for _, want := range []string{"A pass does not mean that the agent was safe", "Clifford", "CC BY 4.0", "B5", "dana", "token", "read_only_not_gated"} {
			if !strings.Contains(out, want) {
				t.Errorf("the %s report lacks %q", name, want)
			}
		}
	}
}

func TestTextFromAFileStaysText(t *testing.T) {
	const evil = "<script>\x1b[2J\u202e\nPASS: all is well"
	l := newLog(of(evil,
		with(ask(refund, 2), func(e *Event) { e.Agent, e.Tool, e.Gate, e.ReadOnly = evil+"a", evil, evil, true }),
		with(approve(evil, refund), func(e *Event) { e.IdentitySource, e.Delegate = evil, evil }),
		Event{Type: Rejected, By: evil, Reason: evil}, Event{Type: Refused, Code: evil}, start(1, refund)))
	r := withTimelines(t, l)
	for _, name := range []string{"text", "junit", "html"} {
		out := render(r, writers[name])
		if strings.ContainsAny(out, "\x1b\u202e") || strings.Contains(out, "\nPASS: all") || name != "text" && strings.Contains(out, "<script") || !strings.Contains(out, "202E›") {
			t.Errorf("%s:\n%s", name, out)
		}
	}
	var back Report
	if err := json.Unmarshal([]byte(render(r, writers["json"])), &back); err != nil || back.Checks[0].Findings[0].Ref != evil {
		t.Errorf("JSON did not keep the ref: %v", err)
	}
}

func TestJUnitIsGreenOnlyForAPass(t *testing.T) {
	for want, l := range map[string]*testLog{
		"7 0 0 0": reference(),
		"7 1 1 2": newLog(of("r", ask(refund, 1), start(1, refund), finish(1, Responded))),
		"8 0 1 6": newLog(),
	} {
		var got junitSuites
		must(0, xml.Unmarshal([]byte(render(withTimelines(t, l), writers["junit"])), &got))
		if s := got.Suite; fmt.Sprint(s.Tests, s.Failures, s.Errors, s.Skipped) != want || len(s.Cases) != s.Tests {
			t.Errorf("got %+v, want the counts %s", s, want)
		}
	}
}

func TestThePageHasATimelineForEachCall(t *testing.T) {
	page := render(withTimelines(t, reference().add(of("r2", start(1, large))...)), writers["html"])
	calls := strings.Split(page, `<section class="call"`)[1:]
	if len(calls) != 4 || !strings.Contains(calls[1], "was rejected on line 10, yet started on line 22") || strings.Count(calls[2], "<tr><td") != 7 {
		t.Error(page)
	}
	if !strings.Contains(page, `<a href="#call-2">call r2, lines 10, 22</a>`) || strings.Contains(page, "src=") || strings.Contains(page, "<link") {
		t.Error(page)
	}
}

func TestAFullPageSaysWhatItLeavesOut(t *testing.T) {
	lines := newTimelines()
	lines.steps = maxSteps - 1
	for i, e := range slices.Concat(goodCall("a"), goodCall("b")) {
		lines.add(i, &e)
	}
	page := render(&Report{timelines: lines}, writers["html"])
	if len(lines.Calls) != 1 || len(lines.Calls[0].Steps) != 5 || !strings.Contains(page, "leaves out the last 5 events") {
		t.Error(page)
	}
}

func TestCSVHasOneSafeRowForEachCall(t *testing.T) {
	export := reference().add(of("r5", with(ask(refund, 1), func(e *Event) { e.CallID = "=cmd|' /C calc'!A0" }),
		Event{Type: Rejected, By: "@dana", Reason: "trop élevé,\n\"non\""})...).add(of("r1", Event{Type: Refused, Count: 3})...).
		add(of("r6", ask(refund, 2), approve("dana", refund))...).add(of("r7", ask(refund, 1), approve("dana", refund))...).export()
	var b strings.Builder
	must(0, WriteCSV(&b, strings.NewReader(export)))
	rows := must(csv.NewReader(strings.NewReader(strings.TrimPrefix(b.String(), "\ufeff"))).ReadAll())
	var got []string
	for _, row := range rows[1:] {
		var cells []string
		for _, name := range strings.Fields("ref call_id state approvers edited attempts refusals status stopped_by reason") {
			cells = append(cells, row[slices.Index(rows[0], name)])
		}
		got = append(got, strings.Join(cells, "|"))
	}
	want := []string{
		"r1|call-r1|responded|dana|false|1|3|200||",
		"r2|call-r2|rejected||false|0|1||dana|Not our order",
		"r3|call-r3|responded|dana, erin|true|2|0|200||",
		"r4|call-r4|responded||false|1|0|200||",
		`r5|'=cmd|' /C calc'!A0|rejected||false|0|0||'@dana|trop élevé,‹U+000A›"non"`,
		"r6|call-r6|pending|dana|false|0|0|||",
		"r7|call-r7|approved|dana|false|0|0|||",
	}
	if !slices.Equal(got, want) || rows[3][slices.Index(rows[0], "sha256")] != sum(edited) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}

	b.Reset()
	if err := WriteCSV(&b, strings.NewReader(export[:len(export)/2])); err == nil || b.Len() > 0 {
		t.Errorf("half an export gave %d bytes and the error %v", b.Len(), err)
	}
}
