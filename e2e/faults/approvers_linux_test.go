package faults_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
)

// callApprovers has a pending job decided in the background.
func (w *world) callApprovers(ctx context.Context, dice *rand.Rand, j *job, ref string) {
	w.undecided.Add(1)
	w.people.Go(func() {
		defer w.undecided.Add(-1)
		if back := w.approversBack.Load(); back != nil {
			select {
			case <-*back:
			case <-ctx.Done():
			}
		}
		w.decide(ctx, dice, j, ref)
	})
}

// decide takes each step of a job's approvers, until the gate answers it.
func (w *world) decide(ctx context.Context, dice *rand.Rand, j *job, ref string) {
	for _, s := range j.steps {
		for ctx.Err() == nil {
			time.Sleep(upTo(dice, 10*time.Millisecond))
			err := w.take(ctx, dice, j, ref, s)
			p, refused := errors.AsType[*api.Problem](err)
			if err == nil || refused && p.Status == http.StatusConflict {
				break
			}
			if refused && p.Status != http.StatusServiceUnavailable {
				w.findings.add(surprise, "the gate answered %s about %s: %v", s.who, j.id, p)
				j.abandoned.Store(true)
				return
			}
			time.Sleep(upTo(dice, retryWithin))
		}
	}
}

func (w *world) take(ctx context.Context, dice *rand.Rand, j *job, ref string, s step) error {
	act := w.atConsole
	if s.who == j.agent {
		act = w.asAgent
	}
	state, err := act(ctx, dice, j, ref, s)
	// A refusal that meets a running call holds only if the tool does not take that attempt.
	if err == nil && (!s.stops() || state == string(s.does)) {
		j.locked(func() { j.acknowledged = append(j.acknowledged, s) })
	}
	if a := w.ambush.Load(); a != nil && a.onVote && err == nil && state == "approved" && j.goesHome {
		w.spring(a)
	}
	return err
}

func (w *world) atConsole(ctx context.Context, dice *rand.Rand, j *job, ref string, s step) (state string, _ error) {
	console := w.anyNode(dice).Console(s.who)
	call, err := console.Call(ctx, ref)
	if err != nil {
		return "", err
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
		j.locked(func() {
			if len(j.offered) < j.needs {
				j.clearedIn = w.frozen.Load()
			}
			j.offered[s.who] = true
		})
		call, err = console.Decide(ctx, ref, d)
	}
	return call.State, err
}

// asAgent withdraws the call.
func (w *world) asAgent(ctx context.Context, dice *rand.Rand, j *job, ref string, _ step) (state string, _ error) {
	reply := w.withdraw(ctx, dice, j, ref)
	if reply.Err != nil {
		return "", reply.Err
	}
	if reply.Code != http.StatusOK {
		return "", &reply.Problem
	}
	var status api.Status
	err := json.Unmarshal([]byte(reply.Body), &status)
	return status.State, err
}
