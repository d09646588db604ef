package evidence

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestHistories(t *testing.T) {
	ok, unsent := finish(1, Responded), finish(1, NotSent)
	via := func(app string, e Event) Event { return with(e, func(e *Event) { e.Delegate, e.Asserted = app, true }) }
	reassess := func(effect Effect, n int, voided ...string) Event {
		return Event{Type: Reassessed, Effect: effect, ApprovalsNeeded: n, Voided: voided}
	}
	sameID := func(agent string) Event {
		return with(allow(refund), func(e *Event) { e.Agent, e.CallID = agent, "same" })
	}
	readOnly := func(e Event, rule string) Event { return with(e, func(e *Event) { e.ReadOnly, e.Rule = true, rule }) }
	replay := func(reply string) Event { return Event{Type: Replayed, ResultSHA256: sum(reply)} }
	one := func(events ...Event) []Event { return of("r", events...) }
	dana, erin, run := approve("dana", refund), approve("erin", refund), start(1, refund)

	for _, test := range []struct {
		name    string
		events  []Event
		letters string
		codes   string
	}{
		{"approved and run", goodCall("r"), "-PPPP-", ""},
		{"still pending", one(ask(refund, 1)), "------", ""},
		{"allowed", one(allow(refund), run, ok), "--PPP-", ""},

		{"rejected", one(ask(refund, 1), reject), "P-----", ""},
		{"rejected, then run", one(ask(refund, 1), dana, reject, run, ok), "FPPPP-", "started_after_stop"},
		{"revoked, then run", one(ask(refund, 1), dana, Event{Type: Revoked}, run, ok), "FPPPP-", "started_after_stop"},
		{"expired, then tried", one(ask(refund, 1), dana, Event{Type: Expired}, run, unsent), "FPP---", "started_after_stop"},
		{"run, then rejected", one(ask(refund, 1), dana, run, ok, reject), "FPPPP-", "stopped_after_start"},
		{"rejected during an attempt that ran", one(ask(refund, 1), dana, run, reject, ok), "FPPPP-", "stopped_after_start"},
		{"rejected during an attempt that sent nothing", one(ask(refund, 1), dana, run, reject, unsent), "PPP---", ""},
		{"revoked after not_sent", one(ask(refund, 1), dana, run, unsent, Event{Type: Revoked}), "PPP---", ""},
		{"denied in shadow mode", one(ask(refund, 1), reject, with(run, func(e *Event) { e.Shadow = true }), ok), "FF?PP-", "started_after_stop not_approved nothing_approved"},
		{"denied by its effect", one(with(ask(refund, 1), func(e *Event) { e.Effect = Deny }), dana, run, ok), "-FPPP-", "denied"},

		{"never approved", one(ask(refund, 1), run, ok), "-F?PP-", "not_approved nothing_approved"},
		{"approved too late", one(ask(refund, 1), run, dana, ok), "-F?PP-", "not_approved nothing_approved"},
		{"another call's approval", slices.Concat(of("a", ask(refund, 1), dana), of("b", ask(refund, 1), run, ok)), "-F?PP-", "not_approved nothing_approved"},
		{"two people", one(ask(refund, 2), dana, erin, run, ok), "-PPPP-", ""},
		{"one person twice", one(ask(refund, 2), dana, dana, run, ok), "-FPPP-", "too_few_approvers"},
		{"two names from one delegate", one(ask(refund, 2), via("app", dana), via("app", erin), run, ok), "-FPPP-", "too_few_approvers"},
		{"two delegates", one(ask(refund, 2), via("app", dana), via("chat", erin), run, ok), "-PPPP-", ""},
		{"two votes with no names", one(ask(refund, 2), approve("", refund), approve("", refund), run, ok), "-?PPP-", "anonymous_votes"},
		{"approved by its own agent", one(ask(refund, 1), approve("support-bot", refund), run, ok), "-F?PP-", "not_approved nothing_approved"},
		{"requirement raised", one(ask(refund, 1), dana, reassess(Ask, 2), run, ok), "-FPPP-", "too_few_approvers"},
		{"requirement lowered", one(ask(refund, 2), reassess(Allow, 0), run, ok), "--PPP-", ""},
		{"vote voided", one(ask(refund, 1), dana, reassess(Ask, 1, "dana"), run, ok), "-F?PP-", "not_approved nothing_approved"},
		{"vote voided and cast again", one(ask(refund, 1), dana, reassess(Ask, 1, "dana"), dana, run, ok), "-PPPP-", ""},
		{"proposed again as allowed", one(ask(refund, 1), allow(refund), run, ok), "-F?PP-", "not_approved nothing_approved"},

		{"edited", one(ask(large, 1), edit("dana", edited), startEdit(edited), ok), "-PPPP-", ""},
		{"votes from before an edit", one(ask(large, 2), approve("erin", large), edit("dana", edited), startEdit(edited), ok), "-FPPP-", "too_few_approvers"},
		{"a late vote for the old revision", one(ask(large, 2), edit("dana", edited), approve("erin", large), startEdit(edited), ok), "-FPPP-", "too_few_approvers"},
		{"the original ran after an edit", one(ask(large, 1), edit("dana", edited), start(1, large), ok), "-FFPP-", "stale_revision digest_mismatch"},
		{"an edit that only a rule allows", one(ask(large, 1), edit("dana", edited), reassess(Allow, 0, "dana"), startEdit(edited), ok), "-F?PP-", "not_approved nothing_approved"},
		{"a revision that nobody made", one(allow(refund), startEdit(refund), ok), "-FPPP-", "not_approved"},

		{"other bytes", one(ask(refund, 1), dana, start(1, large), ok), "-PFPP-", "digest_mismatch"},
		{"other bytes than allowed", one(allow(refund), start(1, large), ok), "--FPP-", "digest_mismatch"},
		{"a digest that differs in its last digit", one(allow(refund), with(run, func(e *Event) { e.SHA256 = e.SHA256[:63] + "0" }), ok), "--FPP-", "digest_mismatch"},
		{"another binding", one(ask(refund, 1), dana, with(run, func(e *Event) { e.Binding = sum("elsewhere") }), ok), "-PFPP-", "binding_mismatch"},
		{"votes for different bytes", one(ask(refund, 2), approve("erin", large), dana, run, ok), "-PFPP-", "split_votes"},
		{"no digest at the start", one(ask(refund, 1), dana, Event{Type: Started, Attempt: 1}, ok), "-P?PP-", "no_digest"},
		{"one vote with no digest", one(ask(refund, 2), Event{Type: Approved, Approver: "erin"}, dana, run, ok), "-P?PP-", "no_digest"},
		{"a binding on one side", one(ask(refund, 1), dana, with(run, func(e *Event) { e.Binding = "" }), ok), "-P?PP-", "no_digest"},

		{"sent again after not_sent", one(ask(refund, 1), dana, run, unsent, start(2, refund), finish(2, Responded)), "-PPPP-", ""},
		{"run twice", one(ask(refund, 1), dana, run, ok, start(2, refund), finish(2, Responded)), "-PPFP-", "started_twice"},
		{"run twice at once", one(ask(refund, 1), dana, run, start(2, refund), finish(2, Responded), ok), "-PPFP-", "started_twice"},
		{"run again with other bytes", one(ask(refund, 1), dana, run, ok, start(2, large), finish(2, Responded)), "-PFFP-", "digest_mismatch started_twice"},
		{"sent again after unknown", one(allow(refund), run, finish(1, Unknown), start(2, refund), finish(2, Responded)), "--PF?-", "started_twice outcome_unknown"},
		{"finished twice", one(allow(refund), run, ok, ok), "--PFF-", "finished_twice no_attempt"},
		{"unknown, then said to be not_sent", one(allow(refund), run, finish(1, Unknown), unsent), "--PFF-", "finished_twice no_attempt outcome_unknown"},
		{"one call ID under two refs", slices.Concat(of("a", sameID("bot"), run, ok), of("b", sameID("bot"), run, ok)), "--PFP-", "call_id_reused"},
		{"one call ID, first not sent", slices.Concat(of("a", sameID("bot"), run, unsent), of("b", sameID("bot"), run, ok)), "--PPP-", ""},
		{"one call ID of two agents", slices.Concat(of("a", sameID("bot"), run, ok), of("b", sameID("other"), run, ok)), "--PPP-", ""},

		{"no result", one(allow(refund), run), "--PP?-", "no_result"},
		{"unknown", one(allow(refund), run, finish(1, Unknown), Event{Type: Noted, Reason: "it ran"}), "--PP?-", "outcome_unknown"},
		{"only accepted", one(allow(refund), run, with(ok, func(e *Event) { e.Accepted = true })), "--PP?-", "only_accepted"},
		{"the result of another attempt", one(allow(refund), run, finish(2, Responded)), "-???F-", "no_start no_attempt no_result"},
		{"a result with no start", one(ask(refund, 1), reject, ok), "F???F-", "result_after_stop no_start no_attempt"},
		{"replayed", one(allow(refund), run, ok, replay("reply")), "--PPP-", ""},
		{"another reply replayed", one(allow(refund), run, ok, replay("other")), "--PPF-", "wrong_replay"},
		{"replayed with no reply", one(ask(refund, 1), replay("reply")), "----F-", "wrong_replay"},

		{"read-only, forwarded", []Event{forward}, "-----P", ""},
		{"read-only, gated", one(readOnly(ask(refund, 1), "")), "-----F", "read_only_gated"},
		{"read-only, gated by a rule", one(readOnly(ask(refund, 1), "args.secret")), "-----P", ""},

		{"a restore that is not the first event", slices.Concat([]Event{forward, {Type: Restored}}, one(run, ok)), "-F?PPP", "not_approved nothing_approved"},
		{"a call from before a restore", slices.Concat([]Event{{Type: Restored}}, of("a", Event{Type: Revoked}), of("b", finish(1, Unknown))), "?????-", "cut_by_range"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := checked(t, newLog(test.events).export(), trusting(firstKey))
			if letters(r) != test.letters || codes(r.Checks...) != test.codes || r.Integrity.Outcome != Pass {
				t.Errorf("got %s %q, want %s %q\n%s", letters(r), codes(r.Checks...), test.letters, test.codes, joined(r))
			}
			for _, v := range r.Checks {
				for _, f := range v.Findings {
					if f.Ref == "" || len(f.Lines) == 0 || f.Expected == "" {
						t.Errorf("a finding lacks its call, its lines or what was expected: %+v", f)
					}
				}
			}
		})
	}
}

func TestNoRangeOfASoundLogFails(t *testing.T) {
	l := reference()
	for from := range len(l.lines) + 1 {
		for to := from; to <= len(l.lines); to++ {
			r := checked(t, l.span(from, to), trusting(firstKey))
			splits := func(seq int) bool {
				// A refusal after a call has ended is no part of what is checked.
				return seq > 0 && seq < len(l.refs) && l.refs[seq] != "" && l.refs[seq-1] == l.refs[seq] && seq != 9
			}
			cut := strings.Contains(codes(r.Checks...), "cut_by_range")
			switch {
			case r.Outcome == Fail || r.Integrity.Outcome != Pass,
				r.Range.FirstSeq != int64(from) || r.Range.LastSeq != int64(to-1) || r.Range.Whole != (to-from == len(l.lines)),
				cut && !splits(from) && !splits(to),
				!cut && from < to && l.refs[from] != l.refs[to-1] && (splits(from) || splits(to)):
				t.Fatalf("seq %d to %d:\n%s", from, to-1, joined(r))
			}
		}
	}
}

func TestAFaultInACutCallStillFails(t *testing.T) {
	l := newLog(of("r", ask(refund, 1), approve("dana", refund), reject, start(1, large), finish(1, Responded), start(2, refund), finish(2, Responded)))
	if r := checked(t, l.span(1, 7), trusting(firstKey)); letters(r) != "F?FFP-" {
		t.Errorf("got %s\n%s", letters(r), joined(r))
	}
}

func TestOtherRecordersNeedFewMembers(t *testing.T) {
	event := func(kind, ref, more string) string {
		return fmt.Sprintf(`{"type": %q, "ref": %q, "sha256": %q, "vendor": {"x": [1, "}"]}%s}`, kind, ref, sum(refund), more)
	}
	lines := []string{
		event("proposed", "a", `, "tool": "refund", "at": 1767323045.5`), event("approved", "a", ""),
		event("started", "a", `, "attempt": 1`), event("finished", "a", `, "attempt": 1, "outcome": "responded"`),
		event("proposed", "b", ""), event("rejected", "b", `, "reason": null`),
		event("forwarded", "c", `, "read_only": true`), `{"type": "thinking", "status": "deep", "ref": 7}`,
	}
	for observes, want := range map[string]string{
		everything:                "PPPPPP",
		`"decision", "execution"`: "PPPP?P",
		`"execution", "result"`:   "???PP?",
		`"decision", "result"`:    "?????P",
		``:                        "??????",
	} {
		if r := checked(t, trace(observes, lines...), Options{Unsigned: true}); letters(r) != want || r.Integrity.Outcome != NotApplicable {
			t.Errorf("observing %s: got %s, want %s\n%s", observes, letters(r), want, joined(r))
		}
	}
	whole := trace(everything, lines...)
	for want, opts := range map[int]Options{0: {Unsigned: true}, 3: {}, 1: trusting(firstKey)} {
		if r := checked(t, whole, opts); r.ExitStatus() != want {
			t.Errorf("exit status %d, want %d\n%s", r.ExitStatus(), want, joined(r))
		}
	}

	// What a recorder could not see is not held against it, but what it did see is.
	blind := checked(t, trace(`"execution", "result"`, lines[0], lines[2], lines[3]), Options{Unsigned: true})
	seen := checked(t, trace(``, lines[4], lines[5], event("started", "b", "")), Options{Unsigned: true})
	if letters(blind) != "???PP?" || letters(seen) != "F?????" {
		t.Errorf("got %s and %s", letters(blind), letters(seen))
	}
}

func TestAnEmptyLogDoesNotPass(t *testing.T) {
	for _, r := range []*Report{
		checked(t, newLog().export(), trusting(firstKey)),
		checked(t, trace(everything), Options{Unsigned: true}),
	} {
		if r.Outcome != NotApplicable || r.ExitStatus() != 3 || !strings.Contains(joined(r), "nothing to check") {
			t.Error(joined(r))
		}
	}
}

func TestAFloodOfUnknownsHidesNoFailure(t *testing.T) {
	l := newLog()
	for i := range maxFindings + 5 {
		l.add(of(fmt.Sprint(i), allow(refund), start(1, refund), finish(1, Unknown))...)
	}
	// Both calls ended long ago, so only the compact table remembers them.
	l.add(of("0", finish(1, Responded))...).add(of("again", with(allow(refund), func(e *Event) { e.CallID = "call-1" }), start(1, refund))...)
	r := checked(t, l.export(), trusting(firstKey))
	v := r.Checks[resultCorrelated]
	if v.Findings[0].Outcome != Fail || v.Findings[0].Ref != "0" || v.Unlisted() != 6 || codes(r.Checks[atMostOnce]) != "finished_twice call_id_reused" {
		t.Error(joined(r))
	}
}

func TestBindingQuestionsAreAnsweredFromTheEvents(t *testing.T) {
	keep := []Event{{Type: Configured, Gate: "payments", ArgumentsKept: true}}
	ok := finish(1, Responded)
	for _, test := range []struct {
		name, letters, says string
		events              []Event
	}{
		{"digests", "PPPPP", "as a digest only", goodCall("r")},
		{"arguments kept", "PPPPP", "keep the whole arguments", slices.Concat(keep, goodCall("r"))},
		{"an edit", "PPPPP", "0 as proposed, 1 of an edit", of("r", ask(large, 1), edit("dana", edited), startEdit(edited), ok)},
		{"no approvals", "-P--P", "No person approved", of("r", allow(refund), start(1, refund), ok)},
		{"a bare approval", "F???P", "not even a digest", of("r", ask(refund, 1), Event{Type: Approved}, start(1, refund), ok)},
		{"arguments changed", "PFPFP", "they differ at 1 start", of("r", ask(refund, 1), approve("dana", refund), start(1, large), ok)},
		{"a silent edit", "PPFPP", "no edit is recorded", of("r", ask(large, 1), approve("dana", edited), start(1, edited), ok)},
		{"an approval used again", "P?PFP", "no approval of its own", slices.Concat(goodCall("a"), of("b", ask(refund, 1), start(1, refund), ok))},
		{"a result with no start", "P?P?F", "tied to an attempt", of("r", ask(refund, 1), approve("dana", refund), ok)},
		{"unknown", "-P--P", "0 answered, 0 not sent, 1 with no result seen", of("r", allow(refund), start(1, refund), finish(1, Unknown))},
	} {
		r := checked(t, newLog(test.events).export(), trusting(firstKey))
		var got, said string
		for _, a := range r.Questions {
			got, said = got+letter[a.Outcome], said+a.Answer+"\n"
		}
		if got != test.letters || !strings.Contains(said, test.says) {
			t.Errorf("%s: got %s, want %s and %q\n%s", test.name, got, test.letters, test.says, said)
		}
	}
}

func TestExpectedBodies(t *testing.T) {
	export := reference().add(of("r5", ask(refund, 1), approve("dana", refund))...).
		add(of("r6", ask(refund, 1), approve("dana", refund), Event{Type: Revoked})...).export()
	for _, test := range []struct {
		ref, body string
		status    int
		says      string
	}{
		{"r1", refund, 0, "approved for \"r1\" on line 6, and sent on line 7"},
		{"r3", edited, 0, "and sent on line 17"},
		{"r4", refund, 0, "and sent on line 20"},
		{"r5", refund, 0, "does not show them sent"},
		{"r1", large, 1, "does not hold the approved bytes"},
		{"r1", "\ufeff" + refund + "\r\n", 1, "only by line ends"},
		{"r3", large, 1, "proposed, before an edit"},
		{"r2", large, 1, "was not approved"},
		{"r6", refund, 1, "was then revoked"},
		{"nobody", refund, 3, "not in this file"},
	} {
		opts := trusting(firstKey)
		opts.Bodies = []Body{{test.ref, "body.json", []byte(test.body)}}
		if r := checked(t, export, opts); r.ExitStatus() != test.status || !strings.Contains(joined(r), test.says) {
			t.Errorf("%s=%q: want status %d and %q\n%s", test.ref, test.body, test.status, test.says, joined(r))
		}
	}
}
