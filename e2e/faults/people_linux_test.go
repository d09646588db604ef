package faults_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// retryWithin keeps retries from taking the CPU that a gate needs to start.
const retryWithin = 80 * time.Millisecond

// A job is one call as its agent and its approvers know it, with no help from the gate.
type job struct {
	id, agent string
	needs     int    // approvals
	proposed  string // the agent's body
	wanted    string // the only body that may run: that, or an approver's edit
	steps     []step // what approvers will do
	toolFault int

	mu           sync.Mutex
	ref          string
	offered      map[string]bool // who has tried to approve wanted
	acknowledged []step
	toldItRan    bool
	abandoned    atomic.Bool // by its approvers, so that its agent need not wait
}

type step struct {
	approver string
	does     evidence.Type // approved, rejected or revoked
}

var plans = []struct {
	needs int
	edit  bool
	steps []step
}{
	{0, false, nil},
	{0, false, nil},
	{1, false, []step{{"dana", evidence.Approved}}},
	{1, true, []step{{"erin", evidence.Approved}}},
	{1, false, []step{{"omar", evidence.Rejected}}},
	{1, false, []step{{"dana", evidence.Approved}, {"dana", evidence.Revoked}}},
	{2, false, []step{{"dana", evidence.Approved}, {"erin", evidence.Approved}}},
	{2, false, []step{{"dana", evidence.Approved}, {"dana", evidence.Approved}, {"erin", evidence.Rejected}}},
}

func (w *world) newJob(dice *rand.Rand, id string) *job {
	plan := plans[dice.IntN(len(plans))]
	j := &job{
		id: id, agent: []string{"bot", "bot2"}[dice.IntN(2)], needs: plan.needs, steps: plan.steps,
		toolFault: dice.IntN(20), offered: map[string]bool{},
	}
	padding := strings.Repeat("x", 1<<dice.IntN(15))
	j.proposed = fmt.Sprintf(`{"amount":25,"job":%q,"padding":%q}`, id, padding)
	j.wanted = j.proposed
	if plan.edit {
		j.wanted = strings.Replace(j.proposed, "25", "10", 1)
	}
	w.jobs.Store(id, j)
	return j
}

func (j *job) path() string { return fmt.Sprintf("/%d/%s", j.needs, j.id) }

func (j *job) locked(do func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	do()
}

func fork(dice *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(dice.Uint64(), dice.Uint64())) }

// agent makes calls, and keeps going back to those that have ended.
func (w *world) agent(ctx context.Context, n int) {
	dice := rand.New(rand.NewPCG(w.seed, uint64(n+1)))
	var past []*job
	for ctx.Err() == nil {
		j := w.newJob(dice, fmt.Sprintf("%d-%d", n, len(past)))
		past = append(past, j)
		own := fork(dice) // so that retries don't change the jobs to come
		w.pursue(ctx, own, j)
		for _, among := range []int{min(5, len(past)), len(past)} {
			old := past[len(past)-1-own.IntN(among)]
			w.send(ctx, own, old, old.wanted)
		}
	}
}

// pursue sends a call until it has ended, as an impatient and careless agent would.
func (w *world) pursue(ctx context.Context, dice *rand.Rand, j *job) {
	body, asked := j.proposed, false
	for ctx.Err() == nil && !j.abandoned.Load() {
		if asked && dice.IntN(4) == 0 {
			w.send(ctx, dice, j, strings.Replace(body, `"amount":`, `"amount":99`, 1))
		}
		if dice.IntN(4) == 0 {
			twin, body := fork(dice), body
			w.people.Go(func() { w.send(ctx, twin, j, body) })
		}
		switch reply := w.send(ctx, dice, j, body); reply.Status {
		case "pending":
			if !asked {
				asked = true
				approvers := fork(dice)
				w.people.Go(func() { w.decide(ctx, approvers, j, reply.Ref) })
			}
		case "modified":
			body = cmp.Or(string(reply.Problem.ApprovedBody), body)
		case "executed", "already_executed", "outcome_unknown", "in_progress", "rejected", "revoked":
			return
		case "", "not_sent", "store_unavailable", "bad_request":
			time.Sleep(upTo(dice, retryWithin))
		default:
			w.findings.add(surprise, "%s was answered %s", j.id, reply.Body)
			return
		}
	}
}

// send sends one request to any node, and sometimes hangs up on it.
func (w *world) send(ctx context.Context, dice *rand.Rand, j *job, body string) testkit.Reply {
	if dice.IntN(10) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, upTo(dice, 5*time.Millisecond))
		defer cancel()
	}
	r := testkit.Request{Agent: j.agent, CallID: j.id, Path: j.path(), Body: body, Header: map[string]string{"Host": "tools.test"}}
	j.locked(func() {
		if j.ref != "" {
			r.Header["Prefer"] = "wait=0.2"
		}
	})
	reply := testkit.Do(w.client, w.anyNode(dice).NewRequest(w.t, r).WithContext(ctx))
	j.locked(func() {
		j.ref = cmp.Or(j.ref, reply.Ref)
		if reply.Ref != "" && reply.Ref != j.ref {
			w.findings.add(forgotten, "%s was call %s, and is now %s", j.id, j.ref, reply.Ref)
		}
		j.toldItRan = j.toldItRan || reply.Status == "executed" || reply.Status == "already_executed"
	})
	return reply
}

// decide takes each step of a job's approvers, until the console answers it.
func (w *world) decide(ctx context.Context, dice *rand.Rand, j *job, ref string) {
	for _, s := range j.steps {
		for ctx.Err() == nil {
			time.Sleep(upTo(dice, 10*time.Millisecond))
			err := w.take(ctx, w.anyNode(dice).Console(s.approver), j, ref, s)
			p, refused := errors.AsType[*api.Problem](err)
			if err == nil || refused && p.Status == http.StatusConflict {
				break
			}
			if refused && p.Status != http.StatusServiceUnavailable {
				w.findings.add(surprise, "the console answered %s about %s: %v", s.approver, j.id, p)
				j.abandoned.Store(true)
				return
			}
			time.Sleep(upTo(dice, retryWithin))
		}
	}
}

func (w *world) take(ctx context.Context, console *api.Client, j *job, ref string, s step) error {
	call, err := console.Call(ctx, ref)
	if err != nil {
		return err
	}
	switch s.does {
	case evidence.Revoked:
		call, err = console.Revoke(ctx, ref, api.Revocation{})
	case evidence.Rejected:
		call, err = console.Decide(ctx, ref, api.Decision{Decision: api.Reject, Binding: call.Binding, Reason: "No"})
	default:
		d := api.Decision{Decision: api.Approve, Binding: call.Binding}
		if j.wanted != j.proposed && call.Revision == 1 {
			d.Body = []byte(j.wanted)
		}
		j.locked(func() { j.offered[s.approver] = true })
		call, err = console.Decide(ctx, ref, d)
	}
	// A refusal that meets a running call holds only if that ends not sent.
	if err == nil && (s.does == evidence.Approved || call.State == string(s.does)) {
		j.locked(func() { j.acknowledged = append(j.acknowledged, s) })
	}
	return err
}

// serveTool runs once a request is in the ledger. It drops some connections.
func (w *world) serveTool(rw http.ResponseWriter, r *http.Request) {
	if a := w.ambush.Load(); a != nil && a.node == r.Header.Get("X-Node") {
		a.process.Kill()
		w.ambush.CompareAndSwap(a, nil)
	}
	w.arrivals.Add(1)
	found, ok := w.jobs.Load(path.Base(r.URL.Path))
	if !ok {
		return // the audit will report it
	}
	j := found.(*job)
	j.locked(func() {
		if len(j.offered) < j.needs {
			w.findings.add(unapproved, "%s needs %d approvals, and ran with %d", j.id, j.needs, len(j.offered))
		}
	})
	switch j.toolFault {
	case 0:
		panic(http.ErrAbortHandler)
	case 1:
		_, _ = io.WriteString(rw, "half an answ")
		_ = http.NewResponseController(rw).Flush()
		panic(http.ErrAbortHandler)
	case 2, 3, 4:
		time.Sleep(20 * time.Millisecond)
	}
	_, _ = io.WriteString(rw, "done")
}
