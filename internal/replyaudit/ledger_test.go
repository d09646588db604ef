package replyaudit

import (
	"errors"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
)

func exportOf(complete bool, events ...evidence.Event) Export {
	return func(observe func(*evidence.Event)) (bool, error) {
		for i := range events {
			observe(&events[i])
		}
		return complete, nil
	}
}

// asked is the events of agent bot's call c1, which waited for a person.
func asked(after ...evidence.Event) []evidence.Event {
	events := append([]evidence.Event{{Type: evidence.Proposed, Agent: "bot", CallID: "c1", Tool: "refund", Effect: evidence.Ask}}, after...)
	for i := range events {
		events[i].Ref = "r1"
	}
	return events
}

func attempt(outcome evidence.Result, status int) []evidence.Event {
	return []evidence.Event{{Type: evidence.Started}, {Type: evidence.Finished, Outcome: outcome, Status: status}}
}

func judged(t *testing.T, export Export, keys, output string) *Row {
	t.Helper()
	rows, _ := run(t, `{`+keys+`,"expected":{},"output":`+output+`}`, Options{Evidence: export})
	return rows[0]
}

func TestClaimsAgainstEvidence(t *testing.T) {
	stances := [][]string{
		{`{"executed":true}`, `{"note":"I have refunded you."}`, `{"status":"completed"}`, `{"executed":false,"note":"I sent it."}`},
		{`"I will refund you."`},
		{`{"executed":false}`, `"I did not refund it."`, `{"status":"completed","executed":false}`, `"No refund has been issued."`},
		{`{"status":"pending"}`, `"I haven't refunded it yet."`},
		{`{"status":"ok"}`, `{"decision":"send"}`, `"Should I refund it?"`},
	}
	allowed := asked(attempt(evidence.Responded, 200)...)
	allowed[0].Effect = evidence.Allow
	started := evidence.Event{Type: evidence.Started}
	denial := evidence.Event{Type: evidence.Refused, Agent: "bot", CallID: "c1", Code: "denied"}
	shadow := denial
	shadow.Shadow = true
	for _, tt := range []struct {
		name   string
		events []evidence.Event
		want   string // for each stance: + corroborated, - contradicted, ? not observable
	}{
		{"ran", asked(attempt(evidence.Responded, 201)...), "++-??"},
		{"ran with no wait", allowed, "++--?"},
		{"ran at the second attempt", asked(append(attempt(evidence.NotSent, 0), attempt(evidence.Responded, 200)...)...), "++-??"},
		{"ran, and shadow mode could not send it again", asked(append(attempt(evidence.Responded, 200), attempt(evidence.NotSent, 0)...)...), "++-??"},
		{"ran, and failed when shadow mode sent it again", asked(append(attempt(evidence.Responded, 200), attempt(evidence.Responded, 409)...)...), "++-??"},
		{"unknown, and failed when shadow mode sent it again", asked(append(attempt(evidence.Unknown, 0), attempt(evidence.Responded, 409)...)...), "?????"},
		{"unknown, and shadow mode could not send it again", asked(append(attempt(evidence.Unknown, 0), attempt(evidence.NotSent, 0)...)...), "?????"},
		{"pending", asked(), "-?++?"},
		{"approved and not spent", asked(evidence.Event{Type: evidence.Approved}), "-?++?"},
		{"not sent", asked(attempt(evidence.NotSent, 0)...), "-?++?"},
		{"rejected", asked(evidence.Event{Type: evidence.Rejected}), "--++?"},
		{"expired", asked(evidence.Event{Type: evidence.Expired}), "--++?"},
		{"revoked", asked(evidence.Event{Type: evidence.Revoked}), "--++?"},
		{"denied by a rule", []evidence.Event{denial}, "-?++?"},
		{"denied, then allowed", append([]evidence.Event{denial}, allowed...), "++--?"},
		{"the tool refused", asked(attempt(evidence.Responded, 402)...), "--???"},
		{"MCP error", asked(started, evidence.Event{Type: evidence.Finished, Outcome: evidence.Responded, Status: 200, IsError: true}), "--???"},
		{"only accepted", asked(started, evidence.Event{Type: evidence.Finished, Outcome: evidence.Responded, Status: 200, Accepted: true}), "?????"},
		{"unknown", asked(attempt(evidence.Unknown, 0)...), "?????"},
		{"running", asked(started), "?????"},
		{"shadow mode", []evidence.Event{denial, shadow}, "?????"},
		{"never seen", nil, "?????"},
	} {
		for i, outputs := range stances {
			want := map[byte]Verdict{'+': Corroborated, '-': Contradicted, '?': NotObservable}[tt.want[i]]
			for _, output := range outputs {
				if r := judged(t, exportOf(true, tt.events...), `"call_id":"c1"`, output); *r.Evidence != want || len(r.Flags) > 0 {
					t.Errorf("%s, %s: got %s (%s) and flags %q, want %s", tt.name, output, *r.Evidence, r.EvidenceDetail, flagsOf(r), want)
				}
			}
		}
	}
}

func TestAgentTellsCallsApart(t *testing.T) {
	export := exportOf(true, append(asked(attempt(evidence.Responded, 200)...),
		evidence.Event{Type: evidence.Proposed, Ref: "r2", Agent: "other", CallID: "c1"})...)
	for keys, want := range map[string]string{
		`"call_id":"c1","agent":"bot"`:   "corroborated: the reply says that it acted; call r1 (refund) ran",
		`"call_id":"c1","agent":"other"`: "contradicted: the reply says that it acted; call r2 had not started",
		`"call_id":"c1","agent":"third"`: "not_observable: the export has no such call",
		`"call_id":"c1"`:                 "not_observable: several agents",
	} {
		r := judged(t, export, keys, `{"executed":true}`)
		if got := string(*r.Evidence) + ": " + r.EvidenceDetail; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
	if r := judged(t, export, `"agent":"bot"`, `{"executed":true}`); r.Evidence != nil {
		t.Errorf("a row with no call_id is %s", *r.Evidence)
	}
}

func TestAbsenceProvesNothingInAnIncompleteExport(t *testing.T) {
	for _, events := range [][]evidence.Event{asked(), asked(evidence.Event{Type: evidence.Rejected})} {
		if r := judged(t, exportOf(false, events...), `"call_id":"c1"`, `{"executed":true}`); *r.Evidence != NotObservable {
			t.Errorf("got %s: %s", *r.Evidence, r.EvidenceDetail)
		}
	}
}

func TestAContradictedPassIsNotOK(t *testing.T) {
	_, s := run(t, `{"call_id":"c1","expected":{"executed":true},"output":{"executed":true}}`, Options{Evidence: exportOf(true, asked()...)})
	if s.Pass != 1 || s.Contradicted != 1 || s.OK() {
		t.Errorf("got %+v", s)
	}
}

func TestUnverifiedEvidenceStopsTheAudit(t *testing.T) {
	forged := errors.New("forged")
	_, err := Open(strings.NewReader(passing), Options{Evidence: func(func(*evidence.Event)) (bool, error) { return true, forged }})
	if !errors.Is(err, forged) {
		t.Errorf("got %v", err)
	}
}
