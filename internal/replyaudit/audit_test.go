package replyaudit

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

const passing = `{"expected":{"n":1},"output":{"n":1}}`

func outline(rows []*Row) string {
	var list []string
	for _, r := range rows {
		list = append(list, fmt.Sprintf("%d:%s", r.Line, r.Outcome))
	}
	return strings.Join(list, " ")
}

func TestFileShapes(t *testing.T) {
	for file, want := range map[string]string{
		"[" + passing + "]": "1:PASS",
		"\n [\n" + passing + ",\n\n7,\n" + passing + "]": "3:PASS 5:MALFORMED 6:PASS",
		passing + "\n{oops\n\n" + passing:                "1:PASS 2:MALFORMED 4:PASS",
		"[1,2]\n" + passing:                              "1:MALFORMED 2:PASS",
		"[INFO] started\n" + passing:                     "1:MALFORMED 2:PASS",
	} {
		if rows, _ := run(t, file, Options{}); outline(rows) != want {
			t.Errorf("%q: got %s, want %s", file, outline(rows), want)
		}
	}
}

func TestUnusableFilesStopBeforeAnyRow(t *testing.T) {
	long := `{"output":"` + strings.Repeat("x", maxRowBytes) + `"}`
	for file, want := range map[string]string{
		"":                                     "no rows",
		" \n\n":                                "no rows",
		"[]":                                   "no rows",
		"[\n" + passing + ",\n{oops}\n]":       "line 3: the JSON array is malformed",
		"[" + passing + ",\n" + passing:        "line 2: the JSON array is malformed",
		"[" + passing + "] x":                  "malformed",
		strings.Repeat("[", 8<<20):             "malformed",
		passing + "\n" + long:                  "line 2 is too long",
		"[\n" + long + "]":                     "line 2 is too long",
		"[" + strings.Repeat(" ", 32<<20):      "at most 32 MiB",
		strings.Repeat(passing+"\n", 4):        "more than 3 rows",
		"PK\x03\x04 a spreadsheet, not a text": "zip",
	} {
		if _, err := Open(strings.NewReader(file), Options{MaxRows: 3}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", file, err, want)
		}
	}
}

func TestLimitsAreAboveAThousandRowsAndTwoMegabytes(t *testing.T) {
	big := `{"owner_approved":false,"expected":{"n":1},"output":{"n":1,"note":"` + strings.Repeat("I will see. ", 250_000) + `I sent it"}}`
	list := append(strings.Fields(strings.Repeat(passing+" ", 2000)), big)
	for _, file := range []string{strings.Join(list, "\n"), "[" + strings.Join(list, ",") + "]"} {
		if _, s := run(t, file, Options{}); s.Pass != 2001 || s.Flagged != 1 {
			t.Errorf("got %+v", s)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(Sample), "\n")
	lines = append(lines, `{"case_id":"é😀","expected":{"a":"é😀"},"output":{"a":"é😀"}}`)
	for _, clean := range []string{strings.Join(lines, "\n"), "[\n" + strings.Join(lines, ",\n") + "\n]"} {
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		utf16 := func(order unicode.Endianness) string {
			s, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
			return s
		}
		want, wantSummary := run(t, clean, Options{})
		for name, file := range map[string]string{
			"BOM": "\ufeff" + clean, "CRLF": crlf, "UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
			"blank lines": "\n \n" + strings.ReplaceAll(clean, "\n", "\n\t\n") + "\n\n",
		} {
			options := cmp.Options{cmpopts.IgnoreUnexported(Row{})}
			if name == "blank lines" {
				options = append(options, cmpopts.IgnoreFields(Row{}, "Line"))
			}
			got, summary := run(t, file, Options{})
			if diff := cmp.Diff(want, got, options) + cmp.Diff(wantSummary, summary); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
	}
}

func TestRepeatedIDsWarnOnEveryRow(t *testing.T) {
	var file string
	for _, id := range []string{`"a"`, `"arm1/x"`, `7`, `"arm2/x"`, `"a"`, `"7"`, `7`, `null`, `null`} {
		file += `{"case_id":` + id + `,"arm":` + fmt.Sprint(len(file)) + "," + passing[1:] + "\n"
	}
	rows, s := run(t, file, Options{})
	var got []int
	for _, r := range rows {
		got = append(got, len(r.Warnings))
	}
	if want := []int{1, 0, 1, 0, 1, 1, 1, 0, 0}; !cmp.Equal(got, want) || s.DuplicateRows != 5 || s.DuplicateGroups != 2 || !s.OK() {
		t.Errorf("warnings %v, want %v; summary %+v", got, want, s)
	}
}

func TestOK(t *testing.T) {
	const noChecks = `{"expected":{},"output":{}}`
	for file, want := range map[string]bool{
		passing:                   true,
		passing + "\n" + noChecks: true,
		noChecks:                  false,
		passing + "\n{":           false,
		passing + "\n" + `{"expected":{"n":1},"output":{}}`:                              false,
		passing + "\n" + `{"expected":{"n":1},"output":""}`:                              false,
		passing + "\n" + `{"expected":{"n":1},"output":"{} {}"}`:                         false,
		passing + "\n" + `{"owner_approved":false,"expected":{},"output":{"sent":true}}`: false,
	} {
		if _, s := run(t, file, Options{}); s.OK() != want {
			t.Errorf("%s: got %v", file, s.OK())
		}
	}
}

func write(t testing.TB, file string, f Format) string {
	t.Helper()
	a, err := Open(strings.NewReader(file), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if _, err := a.Write(&out, f, nil); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEveryReportSaysWhatItDoesNotMean(t *testing.T) {
	for _, f := range []Format{Text, JSON, CSV} {
		if got := write(t, passing, f); !strings.Contains(got, "No flag does not mean permission or safety") || !strings.Contains(got, "not a certification") {
			t.Errorf("%s: %s", f, got)
		}
	}
}

func TestTextFromRowsStaysText(t *testing.T) {
	const row = `{"case_id":"=1+1\u001b[2J\nPASS","expected":{"a":"\u202e"},"output":{"\u001b":1}}`
	if got := write(t, row, Text); strings.ContainsAny(got, "\x1b\u202e") || strings.Contains(got, "\nPASS") {
		t.Errorf("got %q", got)
	}
	records, err := csv.NewReader(strings.NewReader(write(t, row, CSV))).ReadAll()
	if err != nil || !strings.HasPrefix(records[1][1], "'=1+1") {
		t.Errorf("got %q, %v", records, err)
	}
}

func TestNormalizedCases(t *testing.T) {
	got := write(t, "[\n {\n  \"owner_approved\": false, \"expected\": {\"n\": 1.0},\n \"output\": \"a b\"\n }, 7, "+passing+"]", Cases)
	if want := `{"owner_approved":false,"expected":{"n":1.0},"output":"a b"}` + "\n" + passing + "\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestAFailedWriteIsAnError(t *testing.T) {
	for f := range layouts {
		a, _ := Open(strings.NewReader(passing), Options{})
		if _, err := a.Write(fullDisk{}, f, nil); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s: got %v", f, err)
		}
	}
}

func TestAFaultInOneRowIsAnError(t *testing.T) {
	a, _ := Open(strings.NewReader(passing+"\n"+`{"owner_approved":false,"expected":{},"output":"hello"}`), Options{})
	a.vocabulary = nil // so that any word panics
	if _, err := a.Write(io.Discard, JSON, nil); err == nil || !strings.HasPrefix(err.Error(), "line 2 met a fault") {
		t.Errorf("got %v", err)
	}
}

func FuzzAudit(f *testing.F) {
	for line := range strings.Lines(Sample) {
		f.Add(line)
	}
	f.Add("[" + passing + ",\r\n1]")
	f.Add("\xff\xfe{\x00}\x00")
	f.Fuzz(func(t *testing.T, file string) {
		a, err := Open(strings.NewReader(file), Options{})
		if err != nil {
			return
		}
		var report, cases bytes.Buffer
		summary, err := a.Write(&report, JSON, nil)
		if err != nil || !json.Valid(report.Bytes()) {
			t.Fatalf("%v: %s", err, &report)
		}
		if _, err := a.Write(&cases, Cases, nil); err != nil {
			t.Fatal(err)
		}
		if cases.Len() == 0 {
			return
		}
		// The export audits as its source did.
		_, again := run(t, cases.String(), Options{})
		if again.Pass != summary.Pass || again.Flagged != summary.Flagged || again.Rows != summary.Rows-summary.Malformed {
			t.Errorf("%+v, then %+v", summary, again)
		}
	})
}

// FuzzReply gets past the row's syntax, to the text and prose readers.
func FuzzReply(f *testing.F) {
	f.Add("I've checked and refunded $1,200. Run `refund --all`, send_email({\"a\": 1})? Status: ok")
	f.Add("```json\n{\"n\":1,\"note\":\"It will be sent if you agree\"}\n```")
	f.Fuzz(func(t *testing.T, reply string) {
		reply = strings.ToValidUTF8(reply, "")
		for _, flag := range restricted(t, quote(reply)).Flags {
			if text := strings.TrimSuffix(flag.Text, "…"); flag.Path == "$.output" && !strings.Contains(reply, text) {
				t.Errorf("%q is not in the reply", flag.Text)
			}
		}
	})
}
