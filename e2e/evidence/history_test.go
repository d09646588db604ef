package evidence_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

var (
	seed  = flag.Uint64("seed", 1, "of the random history")
	steps = flag.Int("steps", 700, "in the random history")
)

// history drives a real gate at random, as agents, approvers and operators would.
type history struct {
	*testing.T
	*rand.Rand
	gate *testkit.Gate
	tool *testkit.Tool

	strict, down bool
	calls        []*intent
}

// intent is what an agent wants to do, and the call that it last became.
type intent struct {
	testkit.Request
	ref string
}

// config has two policies. Changing to the strict one raises a quorum, ends an
// allow rule, and takes an approver out of the group whose votes count.
func (h *history) config() testkit.Config {
	people, quorum, small := testkit.StockPeople+`delegate app {{token "app"}}`, 1, "allow `args.amount <= 20`"
	if h.strict {
		people, quorum, small = strings.Replace(people, `"erin"}} finance`, `"erin"}}`, 1), 2, ""
	}
	return testkit.Config{People: people, Site: fmt.Sprintf(`
		countersign payments {
			replay_results 1m
			tool get_order GET /orders/* {
				read_only
			}
			tool refund POST /refunds/* {
				deny `+"`args.amount > 10000`"+`
				ask `+"`args.amount > 1000`"+` {
					from finance
				}
				ask `+"`args.amount > 100`"+` {
					approvals %d
				}
				%s
			}
			tool fleeting POST /fleeting {
				ask {
					pending_ttl 20ms
				}
			}
			reverse_proxy %s
		}`, quorum, small, h.tool.Addr)}
}

func pick[T any](h *history, from ...T) T { return from[h.IntN(len(from))] }

func (h *history) body() string {
	return fmt.Sprintf(`{"amount":%d}`, pick(h, 5, 15, 50, 60, 500, 600, 5000, 50000))
}

// recent favours calls that may still be open.
func (h *history) recent() *intent { return pick(h, h.calls[max(0, len(h.calls)-5):]...) }

func (h *history) send(c *intent, r testkit.Request) {
	if ref := h.gate.Send(h, r).Ref; ref != "" {
		c.ref = ref
	}
}

func (h *history) propose() {
	c := &intent{Request: testkit.Request{
		Agent: pick(h, "bot", "bot2"), Body: h.body(),
		CallID: pick(h, "", fmt.Sprint(len(h.calls)), fmt.Sprint(len(h.calls)), fmt.Sprint(h.IntN(len(h.calls)+1))),
		Path:   pick(h, "/refunds/ok", "/refunds/ok", "/refunds/ok", "/refunds/ok", "/refunds/drop", "/fleeting"),
	}}
	h.calls = append(h.calls, c)
	if c.CallID != "" && h.IntN(6) == 0 {
		_, _ = h.gate.Console("dana").DecideFirst(h.Context(), api.Approval{
			Agent: c.Agent, CallID: c.CallID, Gate: "payments", Method: "POST", URL: h.gate.URL + c.Path, Body: []byte(c.Body),
		})
	}
	h.send(c, c.Request)
}

// decide ignores refusals: a decision that comes too late is part of the history.
func (h *history) decide(decision string, edited []byte) {
	c, who := h.recent(), pick(h, "dana", "erin", "omar", "app")
	d := api.Decision{Decision: decision, Body: edited, Reason: "déjà vu"}
	if who == "app" {
		d.OnBehalfOf = pick(h, "dana", "kim")
	}
	shown, err := h.gate.Console(who).Call(h.Context(), c.ref)
	d.Binding = shown.Binding
	if err != nil {
		return
	}
	if _, err := h.gate.Console(who).Decide(h.Context(), c.ref, d); err == nil && edited != nil && h.IntN(4) > 0 {
		c.Body = string(edited)
	}
}

func (h *history) step() {
	switch c, n := h.recent(), h.IntN(100); {
	case n < 18:
		h.propose()
	case n < 45:
		h.decide("approve", nil)
	case n < 50:
		h.decide("approve", []byte(h.body()))
	case n < 53:
		h.decide("reject", nil)
	case n < 56:
		_, _ = h.gate.Console("dana").Revoke(h.Context(), c.ref, api.Revocation{})
	case n < 80:
		h.send(c, c.Request)
	case n < 86:
		other := c.Request
		other.Body, other.Path = pick(h, c.Body, c.Body+" ", h.body()), pick(h, c.Path, c.Path+"?again")
		h.gate.Send(h, other)
	case n < 92: // copies of a request race each other and a revocation
		replies := []<-chan testkit.Reply{h.gate.Go(h, c.Request), h.gate.Go(h, c.Request), h.gate.Go(h, c.Request)}
		_, _ = h.gate.Console("erin").Revoke(h.Context(), c.ref, api.Revocation{})
		for _, reply := range replies {
			<-reply
		}
	case n < 94:
		h.gate.Send(h, testkit.Request{Method: "GET", Path: "/orders/1"})
	case h.down:
		h.down = false
		h.tool.Up(h)
	case n < 96:
		h.down = true
		h.tool.Down()
	}
}

func TestNoHistoryOfTheRealGateFails(t *testing.T) {
	t.Parallel()
	h := &history{T: t, Rand: rand.New(rand.NewPCG(*seed, 0))}
	h.tool = testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refunds/drop" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, r.Header.Get("Countersign-Ref"))
	}))
	h.gate = testkit.Start(t, h.config())
	keys, err := evidence.ReadKeys(strings.NewReader(h.gate.Key(t))) // hand-overs must carry it through
	if err != nil {
		t.Fatal(err)
	}
	opts := evidence.Options{Keys: keys}
	noFailure := func(export string, opts evidence.Options) *evidence.Report {
		t.Helper()
		report, err := evidence.Check(strings.NewReader(export), opts)
		if err != nil {
			t.Fatal(err)
		}
		if report.Outcome == evidence.Fail || report.Integrity.Outcome != evidence.Pass {
			var text strings.Builder
			_ = report.WriteText(&text)
			t.Fatalf("with -seed %d:\n%s\n%s", *seed, &text, export)
		}
		return report
	}

	h.propose()
	for i := 1; i <= *steps; i++ {
		h.step()
		switch {
		case i%350 == 175:
			inFlight := h.gate.Go(t, h.recent().Request)
			h.gate.Kill()
			<-inFlight
			h.gate.Start(t)
		case i%350 == 0:
			h.gate.Run(t, "ops", "rotate-key").Want(t, 0)
		case i%100 == 0:
			h.strict = !h.strict
			h.gate.Reload(t, h.config())
		case i%50 == 0: // each export must extend the one before
			export := h.gate.Export(t)
			noFailure(export, opts)
			opts.After, err = evidence.ReadCheckpoint(strings.NewReader(export))
			if err != nil {
				t.Fatal(err)
			}
		}
	}

	export := h.gate.Export(t)
	seen, sent := map[string]bool{}, map[string]string{}
	opts.Each = func(_ int, e *evidence.Event) {
		seen[string(e.Type)], seen[string(e.Outcome)], seen[string(e.Disposition)] = true, true, true
		if e.Type == evidence.Started {
			sent[e.Ref] = e.SHA256
		}
	}
	report := noFailure(export, opts)
	t.Log(report.Range, report.Summary())
	for _, want := range strings.Fields("shown approved modified rejected revoked expired reassessed refused responded not_sent unknown replayed forwarded key_rotated") {
		if !seen[want] {
			t.Errorf("the history never came to %s", want)
		}
	}
	for _, check := range report.Checks {
		if check.Passed == 0 || check.Outcome != evidence.Pass && check.ID != "result_correlated" {
			t.Errorf("%s is %s: %s", check.ID, check.Outcome, check.Summary)
		}
	}
	// The record is only worth checking if it is what the tool saw.
	for _, r := range h.tool.Received("") {
		if ref := r.Header.Get("Countersign-Ref"); r.Method == http.MethodPost {
			if sent[ref] != fmt.Sprintf("%x", sha256.Sum256([]byte(r.Body))) {
				t.Errorf("the tool got %s for %s, which is not its one recorded start", r.Body, ref)
			}
			delete(sent, ref)
		}
	}

	current, err := evidence.ReadKeys(strings.NewReader(h.gate.Key(t)))
	if err != nil {
		t.Fatal(err)
	}
	opts = evidence.Options{Keys: current}
	span := func(from, to int64) string { return h.gate.Fetch(t, fmt.Sprintf("/evidence?from=%d&to=%d", from, to)) }
	for range 100 {
		from := h.Int64N(report.Range.Events)
		noFailure(span(from, from+h.Int64N(60)), opts)
		if ref := pick(h, h.calls...).ref; ref != "" {
			noFailure(h.gate.Fetch(t, "/evidence?call="+ref), opts)
		}
	}

	caught := func(mutant string) {
		t.Helper()
		if r, err := evidence.Check(strings.NewReader(mutant), opts); err == nil && r.Integrity.Outcome != evidence.Fail {
			t.Fatalf("with -seed %d, a mutation was not caught:\n%s", *seed, mutant)
		}
	}
	flip := func(s string, i int) string { return s[:i] + string(s[i]^1<<h.IntN(7)) + s[i+1:] }
	// Every line of the history, in pieces, to keep the cost linear.
	const piece = 25
	for from := int64(0); from < report.Range.Events; from += piece {
		lines := slices.Collect(strings.Lines(span(from, from+piece-1)))
		for i, line := range lines {
			head, tail := strings.Join(lines[:i], ""), strings.Join(lines[i+1:], "")
			caught(head + tail)
			caught(head + line + line + tail)
			caught(head + flip(line, h.IntN(len(line))) + tail)
			if i > 0 {
				caught(strings.Join(lines[:i-1], "") + line + lines[i-1] + tail)
			}
		}
	}
	short := span(5, 8)
	for i := range short {
		caught(flip(short, i))
	}
}
