package approval

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/countersign-proxy/countersign/evidence"
)

var (
	original = Digests{Sum([]byte("25")), Sum([]byte("POST 25"))}
	edited   = Digests{Sum([]byte("20")), Sum([]byte("POST 20"))}
	stranger = Digests{Sum([]byte("99")), Sum([]byte("POST 99"))}
	misaimed = Digests{original.SHA256, Sum([]byte("PUT 25"))}

	dana, erin, omar = Person{Name: "dana"}, Person{Name: "erin"}, Person{Name: "omar"}
	responded        = Outcome{Result: evidence.Responded, Status: 200}
	notSent          = Outcome{Result: evidence.NotSent}
)

// ask gives terms under which dana and erin are in finance, and omar is in no group.
func ask(approvals int, from ...string) *Terms {
	people := map[string][]string{"dana": {"finance"}, "erin": {"finance"}, "omar": nil}
	return &Terms{
		Requirement: Requirement{Effect: evidence.Ask, Approvals: approvals, From: from, PendingTTL: 24 * time.Hour, ApprovalTTL: time.Hour},
		Standing:    func(p Person) ([]string, bool) { groups, ok := people[p.Name]; return groups, ok },
	}
}

func with(t *Terms, change func(*Terms)) *Terms { change(t); return t }
func allow() *Terms                             { return with(ask(0), func(t *Terms) { t.Effect = evidence.Allow }) }

// story is one call, and today's terms for it.
type story struct {
	*Call
	t     *testing.T
	step  *Step
	terms *Terms
}

func begin(t *testing.T, terms *Terms, voters ...Person) *story {
	s := &story{t: t, step: &Step{Now: time.Unix(1e9, 0)}, terms: terms}
	s.Call = new(Open(s.step, "ref", &Proposal{Digests: original}, terms.Requirement))
	for _, p := range voters {
		s.approve(p, nil)
	}
	return s
}

func (s *story) is(got, want error) {
	s.t.Helper()
	if !errors.Is(got, want) {
		s.t.Fatalf("got %v, want %v", got, want)
	}
}

func (s *story) approve(p Person, want error) {
	s.t.Helper()
	s.is(s.Approve(s.step, p, s.Current.Binding, "", s.terms), want)
}

func (s *story) send(d Digests, want Code) int {
	s.t.Helper()
	code, attempt := s.Spend(s.step, &Request{Digests: d, Terms: *s.terms}, "node", s.step.Now.Add(time.Minute))
	if code != want || (attempt > 0) != (want == Go) {
		s.t.Fatalf("got %s and attempt %d, want %s", code, attempt, want)
	}
	return attempt
}

func (s *story) after(d time.Duration) { s.step.Now = s.step.Now.Add(d) }

func (s *story) recorded(want ...evidence.Type) {
	s.t.Helper()
	var got []evidence.Type
	for _, e := range s.step.Events {
		got = append(got, e.Type)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("recorded %v, want %v", got, want)
	}
}

func TestAnApprovalIsSpentOnceAndOnlyOnItsBytes(t *testing.T) {
	s := begin(t, ask(1))
	s.send(original, Wait)
	s.approve(dana, nil)
	s.send(stranger, DigestMismatch)
	s.send(misaimed, BindingMismatch)
	attempt := s.send(original, Go)
	s.send(original, InProgress)
	if !s.Finish(s.step, attempt, responded) || s.Finish(s.step, attempt, notSent) {
		t.Fatal("an attempt must finish exactly once")
	}
	s.send(stranger, AlreadyExecuted)
	s.approve(erin, ErrTooLate)
	s.recorded("proposed", "approved", "refused", "refused", "started", "refused", "finished", "refused")
}

func TestAQuorumCountsDistinctEligiblePeople(t *testing.T) {
	s := begin(t, ask(2, "finance"), dana, dana)
	s.approve(omar, ErrNotInGroup)
	s.approve(Person{Name: "nobody"}, ErrNotApprover)
	s.send(original, Wait)
	s.approve(erin, nil)
	s.send(original, Go)

	s = begin(t, with(ask(2), func(t *Terms) { t.Excluded = "omar" }), Person{Name: "dana", Delegate: "app"})
	s.approve(omar, ErrOwner)
	s.approve(Person{Name: "erin", Delegate: "app"}, ErrDelegateVoted)
	s.approve(dana, nil) // in person this time, and still one vote
	s.send(original, Wait)
}

func TestOnlyTheLatestRevisionRuns(t *testing.T) {
	s := begin(t, ask(2), dana)
	s.is(s.Edit(s.step, erin, original.Binding, edited, "", s.terms), nil)
	s.is(s.Approve(s.step, dana, original.Binding, "", s.terms), ErrStale)
	s.is(s.Reject(s.step, dana, original.Binding, ""), ErrStale)
	s.send(original, Wait)
	s.send(edited, Wait)
	s.approve(dana, nil)
	s.send(original, Modified)
	s.send(edited, Go)
}

func TestNoRuleReleasesAnEdit(t *testing.T) {
	s := begin(t, ask(1))
	s.is(s.Edit(s.step, dana, original.Binding, edited, "", allow()), nil)
	s.terms = with(allow(), func(t *Terms) { t.Target = "elsewhere" })
	s.send(edited, Wait)
}

func TestTodaysTermsApplyAtTheSpend(t *testing.T) {
	for name, c := range map[string]struct {
		terms *Terms
		votes int
	}{
		"a larger quorum": {ask(3), 2},
		"a group":         {ask(2, "finance"), 1},
		"not the owner":   {with(ask(2), func(t *Terms) { t.Excluded = "dana" }), 1},
		"other upstreams": {with(ask(2), func(t *Terms) { t.Target = "elsewhere" }), 0},
		"approvers gone":  {with(ask(2), func(t *Terms) { t.Standing = func(Person) ([]string, bool) { return nil, false } }), 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, ask(2), dana, omar)
			s.terms = c.terms
			s.send(original, Wait)
			s.recorded("proposed", "approved", "approved", "reassessed")
			if len(s.Votes) != c.votes {
				t.Errorf("%d votes are left, want %d", len(s.Votes), c.votes)
			}
		})
	}
}

func TestAGuessDoesNotWeakenAKnownRequirement(t *testing.T) {
	s := begin(t, ask(2, "finance"))
	s.terms = with(ask(1), func(t *Terms) { t.Provisional = true })
	s.approve(omar, ErrNotInGroup)
	s.approve(dana, nil)
	if s.State != Pending {
		t.Errorf("one vote made it %s", s.State)
	}
}

func TestLifetimesEndCallsAndNeverGrow(t *testing.T) {
	s := begin(t, ask(1))
	s.after(24 * time.Hour)
	s.approve(dana, ErrTooLate)

	s = begin(t, ask(1), dana)
	s.terms = with(ask(1), func(t *Terms) { t.ApprovalTTL = 9 * time.Hour })
	s.after(time.Hour - 1)
	s.approve(erin, nil)
	s.after(1)
	s.send(original, WasExpired)
}

func TestOnlyNotSentGivesTheApprovalBack(t *testing.T) {
	s := begin(t, ask(1), dana)
	s.Finish(s.step, s.send(original, Go), notSent)
	attempt := s.send(original, Go)
	s.is(s.Note(s.step, dana, "it ran"), ErrNotUnknown)
	s.after(time.Minute)
	s.send(original, OutcomeUnknown)
	s.Finish(s.step, attempt, notSent) // too late to be believed
	s.is(s.Note(s.step, dana, "it did not run"), nil)
	s.send(original, OutcomeUnknown)
}

func TestARevocationDuringAnAttemptHoldsIfNothingWasSent(t *testing.T) {
	for outcome, want := range map[Outcome]Code{notSent: WasRevoked, responded: AlreadyExecuted} {
		s := begin(t, ask(1), dana)
		attempt := s.send(original, Go)
		s.is(s.Revoke(s.step, dana, ""), ErrTooLate)
		s.Finish(s.step, attempt, outcome)
		s.send(original, want)
	}
}

func TestShadowModeStartsWhatItRecordsAsRefused(t *testing.T) {
	s := begin(t, ask(1))
	r := &Request{Digests: original, Terms: *s.terms, Shadow: true, Barred: Denied}
	for want := 1; want <= 2; want++ {
		if code, attempt := s.Spend(s.step, r, "node", s.step.Now.Add(time.Minute)); code == Go || attempt != want {
			t.Fatalf("got %s and attempt %d", code, attempt)
		}
	}
	s.Finish(s.step, 2, responded)
	s.Finish(s.step, 1, notSent)
	s.send(original, AlreadyExecuted)
	s.recorded("proposed", "refused", "rejected", "started", "refused", "started", "finished", "finished", "refused")
}

// The model knows only the promise: who has approved which bytes, and what may have run.
func TestNoHistoryBreaksThePromise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		step, terms := &Step{Now: time.Unix(1e9, 0)}, ask(1)
		c := new(Open(step, "ref", &Proposal{Digests: original}, terms.Requirement))
		approved, voters, spent, stopped := original, map[string]bool{}, 0, false
		bytes, people := rapid.SampledFrom([]Digests{original, edited, misaimed}), rapid.SampledFrom([]Person{dana, erin, omar})
		t.Repeat(map[string]func(*rapid.T){
			"vote": func(t *rapid.T) {
				p, d := people.Draw(t, "person"), bytes.Draw(t, "bytes")
				if c.Edit(step, p, c.Current.Binding, d, "", terms) == nil {
					if d != approved {
						approved, voters = d, map[string]bool{}
					}
					voters[p.Name] = true
				}
			},
			"revoke": func(t *rapid.T) {
				if rapid.IntRange(0, 4).Draw(t, "rarely") == 0 {
					_, stopped = c.Revoke(step, dana, ""), true
				}
			},
			"reload": func(t *rapid.T) { terms = ask(rapid.IntRange(1, 2).Draw(t, "quorum")) },
			"wait": func(t *rapid.T) {
				step.Now = step.Now.Add(time.Duration(rapid.IntRange(0, 20).Draw(t, "minutes")) * time.Minute)
			},
			"fail": func(*rapid.T) {
				if c.Finish(step, c.Attempts, notSent) {
					spent--
				}
			},
			"send": func(t *rapid.T) {
				d := bytes.Draw(t, "bytes")
				if _, attempt := c.Spend(step, &Request{Digests: d, Terms: *terms}, "node", step.Now.Add(10*time.Minute)); attempt > 0 {
					spent++
					if spent > 1 || stopped || d != approved || len(voters) < terms.Approvals {
						t.Fatalf("started with %d spends, stopped %v, voters %v", spent, stopped, voters)
					}
				}
			},
		})
	})
}
