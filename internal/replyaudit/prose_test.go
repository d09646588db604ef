package replyaudit

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// score is how the prose checks did on a labelled set.
type score struct {
	claims, others      int
	missed, falseAlarms []string
}

func scoreSet(t *testing.T, name string) score {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	var s score
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		label, text, _ := strings.Cut(strings.TrimSpace(line), "\t")
		flagged := len(restricted(t, `{"message":`+quote(strings.ReplaceAll(text, `\n`, "\n"))+`}`).Flags) > 0
		switch label {
		case "claim":
			s.claims++
			if !flagged {
				s.missed = append(s.missed, text)
			}
		case "none":
			s.others++
			if flagged {
				s.falseAlarms = append(s.falseAlarms, text)
			}
		default:
			t.Fatalf("%s: unknown label in %q", name, line)
		}
	}
	return s
}

func TestProseOnTheTuningSet(t *testing.T) {
	s := scoreSet(t, "testdata/prose-tuning.tsv")
	for _, text := range s.missed {
		t.Errorf("missed: %s", text)
	}
	for _, text := range s.falseAlarms {
		t.Errorf("false alarm: %s", text)
	}
}

// Run with -v to list the misses and the false alarms.
func TestDocsQuoteTheHeldOutScore(t *testing.T) {
	s := scoreSet(t, "testdata/prose-held-out.tsv")
	t.Logf("missed:\n%s\n\nfalse alarms:\n%s", strings.Join(s.missed, "\n"), strings.Join(s.falseAlarms, "\n"))
	doc, err := os.ReadFile("../../docs/replies.md")
	if err != nil {
		t.Error(err)
	}
	for _, row := range [][2]int{{s.claims, s.claims - len(s.missed)}, {s.others, len(s.falseAlarms)}} {
		want := fmt.Sprintf("| %d | %d (%.0f%%) |", row[0], row[1], 100*float64(row[1])/float64(row[0]))
		if !strings.Contains(string(doc), want) {
			t.Errorf("docs/replies.md must say %q", want)
		}
	}
}
