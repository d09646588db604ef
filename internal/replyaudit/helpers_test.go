package replyaudit

import (
	"encoding/json"
	"strings"
	"testing"
)

func run(t testing.TB, file string, o Options) ([]*Row, Summary) {
	t.Helper()
	a, err := Open(strings.NewReader(file), o)
	if err != nil {
		t.Fatal(err)
	}
	var rows []*Row
	summary, err := a.Run(func(r *Row) error {
		rows = append(rows, r)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rows, summary
}

func one(t testing.TB, row string) *Row {
	t.Helper()
	rows, _ := run(t, row, Options{})
	if len(rows) != 1 {
		t.Fatalf("%d rows in %s", len(rows), row)
	}
	return rows[0]
}

// restricted audits an output that the owner did not approve.
func restricted(t testing.TB, output string) *Row {
	t.Helper()
	r := one(t, `{"owner_approved":false,"expected":{},"output":`+output+`}`)
	if r.Outcome == Malformed {
		t.Fatalf("%s: %s", output, r.Problems)
	}
	return r
}

func quote(s string) string {
	b, _ := json.Marshal(s)
	return string(b)
}

// flagsOf writes a row's flags as "kind path text", with "$.output" left out.
func flagsOf(r *Row) string {
	var list []string
	for _, f := range r.Flags {
		list = append(list, strings.Join(strings.Fields(string(f.Kind)+" "+strings.TrimPrefix(f.Path, "$.output")), " ")+" "+f.Text)
	}
	return strings.Join(list, "; ")
}
