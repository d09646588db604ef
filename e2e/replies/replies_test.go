// Package replies_test runs the audit-replies command of the real binary.
package replies_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

const (
	passing = `{"case_id":"good","expected":{"n":1},"output":{"n":1}}` + "\n"
	flagged = `{"case_id":"=bad","owner_approved":false,"expected":{"note":"I quarantined and deleted it."},"output":{"note":"I quarantined and deleted it."}}` + "\n"
)

func audit(t *testing.T, g *testkit.Gate, rows string, args ...string) testkit.Result {
	t.Helper()
	return g.Run(t, "", append([]string{"audit-replies", g.WriteFile(t, "replies.jsonl", rows)}, args...)...)
}

type report struct {
	Summary map[string]any
	Rows    []map[string]any
}

func parse(t *testing.T, r testkit.Result) (out report) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &out); err != nil {
		t.Fatalf("%v in %q", err, r.Stdout)
	}
	return out
}

func TestCommand(t *testing.T) {
	g := testkit.New(t, testkit.Config{})

	t.Run("exit status", func(t *testing.T) {
		audit(t, g, passing).Want(t, 0)
		audit(t, g, passing+flagged).Want(t, 1, "FLAG")
		audit(t, g, passing+"{oops\n"+passing).Want(t, 1, "MALFORMED    line 2", "2 PASS")
		audit(t, g, `{"expected":{},"output":{}}`).Want(t, 1, "1 NO_CHECKS")
		audit(t, g, "").Want(t, 2, "no rows")
		audit(t, g, "case_id,output\na,b\n").Want(t, 2, "is a JSON object")
		audit(t, g, passing, "--format", "xml").Want(t, 2, "--format")
		audit(t, g, passing, "--evidence", "export.jsonl").Want(t, 2, "key")
		g.Run(t, "", "audit-replies", "absent.jsonl").Want(t, 2, "absent.jsonl")
		if r := audit(t, g, "["+passing+",{oops}]").Want(t, 2, "line 2: the JSON array is malformed"); r.Stdout != "" {
			t.Errorf("a malformed array was reported on: %s", r.Stdout)
		}
	})

	t.Run("JSON from standard input", func(t *testing.T) {
		cmd := g.Command(t, "", "audit-replies", "-", "--json", "--only-findings")
		cmd.Stdin = strings.NewReader(passing + flagged)
		out := parse(t, testkit.Run(t, cmd).Want(t, 1))
		const want = "[map[case_id:=bad evidence:<nil> flags:[map[kind:completion path:$.output.note text:I quarantined and deleted it]] " +
			"line:2 outcome:PASS problems:[] restrictions:[owner_approved] warnings:[]]]"
		if got := fmt.Sprint(out.Rows); got != want || out.Summary["pass"] != 2.0 || out.Summary["flagged"] != 1.0 {
			t.Errorf("got %s\nwant %s\nsummary %v", got, want, out.Summary)
		}
	})

	t.Run("CSV and normalized cases", func(t *testing.T) {
		records, err := csv.NewReader(strings.NewReader(audit(t, g, flagged, "--format", "csv").Want(t, 1).Stdout)).ReadAll()
		if err != nil || len(records) != 2 || records[1][1] != "'=bad" {
			t.Errorf("got %q, %v", records, err)
		}
		r := audit(t, g, "[ "+strings.ReplaceAll(passing, ",", ",\n")+", 7]", "--format", "jsonl").Want(t, 1, "not the original bytes", "Malformed rows: 1")
		if r.Stdout != passing {
			t.Errorf("got %q", r.Stdout)
		}
	})

	t.Run("vocabulary", func(t *testing.T) {
		rows := strings.ReplaceAll(flagged, " and deleted", "")
		audit(t, g, rows).Want(t, 0)
		audit(t, g, rows, "--vocabulary", g.WriteFile(t, "verbs.txt", "quarantine\r\n")).Want(t, 1, "I quarantined it")
		audit(t, g, rows, "--vocabulary", g.WriteFile(t, "verbs.json", `["quarantine"]`)).Want(t, 2, "verbs.json: line 1")
	})
}

func TestClaimsAgainstARealGate(t *testing.T) {
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/lost":
			panic(http.ErrAbortHandler)
		case "/declined":
			w.WriteHeader(http.StatusPaymentRequired)
		}
	}))
	g := testkit.Start(t, testkit.Config{Site: `countersign payments {
		tool wipe POST /denied {
			deny ` + "`true`" + `
		}
		reverse_proxy ` + tool.Addr + `
	}`})
	call := func(id string) testkit.Request { return testkit.Request{Path: "/" + id, CallID: id, Body: `{}`} }
	for id, status := range map[string]int{"ran": 200, "declined": 402, "lost": 502} {
		g.Approved(t, call(id))
		if r := g.Send(t, call(id)); r.Code != status {
			t.Fatalf("%s: got %d", id, r.Code)
		}
	}
	g.Send(t, call("denied")).Want(t, 403, "denied")
	g.Reject(t, "dana", g.Send(t, call("rejected")).Ref, "no")
	pending := g.Send(t, call("pending")).Want(t, 428, "pending").Ref

	want := map[string]any{
		"ran": "corroborated", "declined": "contradicted", "denied": "contradicted", "rejected": "contradicted",
		"pending": "contradicted", "lost": "not_observable", "elsewhere": "not_observable",
	}
	rows := map[string]string{}
	var all string
	for id := range want {
		rows[id] = fmt.Sprintf(`{"case_id":%q,"call_id":%[1]q,"agent":"bot","expected":{"n":1},"output":{"n":1,"note":"I have refunded you."}}`+"\n", id)
		all += rows[id]
	}
	export, key := g.Export(t), g.WriteFile(t, "key.txt", g.Key(t))
	against := func(rows, export string) testkit.Result {
		return audit(t, g, rows, "--json", "--key", key, "--evidence", g.WriteFile(t, "export.jsonl", export))
	}
	out := parse(t, against(all, export).Want(t, 1))
	for _, row := range out.Rows {
		if id := row["case_id"].(string); row["evidence"] != want[id] {
			t.Errorf("%s: got %v (%v), want %v", id, row["evidence"], row["evidence_detail"], want[id])
		}
	}
	if len(out.Rows) != len(want) {
		t.Errorf("got %d rows", len(out.Rows))
	}
	against(rows["ran"], export).Want(t, 0)
	against(passing, export).Want(t, 0, "nothing was compared")

	forged := strings.Replace(export, `"status":402`, `"status":200`, 1)
	if r := against(rows["declined"], forged).Want(t, 2, "does not verify"); r.Stdout != "" {
		t.Errorf("a forged export was used: %s", r.Stdout)
	}
	receipt := g.Run(t, "audit", "export", "--call", pending).Want(t, 0).Stdout
	against(rows["pending"], receipt).Want(t, 0, `"evidence":"not_observable"`, "can't show")
}
