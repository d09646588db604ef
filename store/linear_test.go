package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
)

type operation struct {
	id   int
	verb string // send, approve, reject, respond, fail (to connect) or read
}

// oneCall is what a call should do, written without package approval. Its state
// is a word, with an exclamation mark while a rejection waits on an attempt.
var oneCall = porcupine.Model{
	Init: func() any { return "none" },
	Step: func(state, input, output any) (bool, any) {
		answer, next := step(state.(string), input.(operation).verb)
		return answer == output, next
	},
	Partition: func(history []porcupine.Operation) (byCall [][]porcupine.Operation) {
		byCall = make([][]porcupine.Operation, linearCalls)
		for _, op := range history {
			id := op.Input.(operation).id
			byCall[id] = append(byCall[id], op)
		}
		return byCall
	},
}

func step(state, verb string) (answer, next string) {
	rules := map[[2]string][2]string{
		{"none", "send"}:        {"pending", "pending"},
		{"pending", "send"}:     {"pending", "pending"},
		{"pending", "approve"}:  {"ok", "approved"},
		{"pending", "reject"}:   {"ok", "rejected"},
		{"approved", "approve"}: {"ok", "approved"},
		{"approved", "reject"}:  {"ok", "rejected"},
		{"approved", "send"}:    {"go", "running"},
		{"running", "send"}:     {"in_progress", "running"},
		{"running", "reject"}:   {"too late", "running!"},
		{"running", "respond"}:  {"ok", "responded"},
		{"running", "fail"}:     {"ok", "approved"},
		{"running!", "send"}:    {"in_progress", "running!"},
		{"running!", "respond"}: {"ok", "responded"},
		{"running!", "fail"}:    {"ok", "rejected"},
		{"running!", "read"}:    {"running", "running!"},
		{"responded", "send"}:   {"already_executed", "responded"},
		{"rejected", "send"}:    {"rejected", "rejected"},
		{"rejected", "reject"}:  {"ok", "rejected"},
	}
	if rule, ok := rules[[2]string{state, verb}]; ok {
		return rule[0], rule[1]
	} else if verb == "read" {
		return state, state
	}
	return "too late", state
}

const linearCalls = 40

func TestConcurrentHistoriesAreLinearizable(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		nodes := []node{site.open()}
		if site.opts.Postgres != "" {
			nodes = append(nodes, site.open(), site.open())
		}
		var (
			mu      sync.Mutex
			history []porcupine.Operation
			clients sync.WaitGroup
			began   = time.Now()
		)
		for client := range 9 {
			n, random := nodes[client%len(nodes)], rand.New(rand.NewPCG(7, uint64(client)))
			record := func(op operation, do func() (string, error)) string {
				start := time.Since(began)
				answer, err := do()
				if errors.Is(err, approval.ErrTooLate) {
					answer = "too late"
				} else if err != nil {
					t.Error(err)
				}
				mu.Lock()
				defer mu.Unlock()
				history = append(history, porcupine.Operation{ClientId: client, Input: op, Output: answer, Call: int64(start), Return: int64(time.Since(began))})
				return answer
			}
			clients.Go(func() {
				for id := range linearCalls {
					n.contend(id, random, record)
				}
			})
		}
		clients.Wait()

		equal(t, porcupine.CheckOperationsTimeout(oneCall, history, patience), porcupine.Ok)
		report := site.verify(nodes[0].exportOf(Range{}))
		equal(t, report.Outcome, evidence.Pass)
		equal(t, len(nodes[0].events(evidence.Proposed)), linearCalls)

		// The model must be able to say no.
		for i, op := range history {
			if op.Output == "already_executed" {
				history[i].Output = "go"
				break
			}
		}
		equal(t, porcupine.CheckOperationsTimeout(oneCall, history, patience), porcupine.Illegal)
	})
}

// contend does a few things to one call, as other clients do at the same time.
func (n node) contend(id int, random *rand.Rand, record func(operation, func() (string, error)) string) {
	var a Answer
	for i := range 5 {
		switch choice := random.IntN(40); {
		case i == 0 || choice < 18:
			if record(operation{id, "send"}, func() (_ string, err error) {
				a, err = n.Spend(asked(fmt.Sprint(id), "1"))
				return string(a.Code), err
			}) != "go" {
				continue
			}
			verb, outcome := "respond", responded
			if random.IntN(3) > 0 {
				verb, outcome = "fail", approval.Outcome{Result: evidence.NotSent}
			}
			record(operation{id, verb}, func() (string, error) {
				n.Finish(a.Call.Ref, a.Attempt, outcome, Reply{})
				n.commitLazy() // other nodes see a finish only once it is committed
				return "ok", nil
			})
		case a.Call == nil:
			return
		case choice < 30:
			record(operation{id, "approve"}, func() (string, error) { return "ok", n.approve(a.Call.Ref) })
		case choice < 31:
			record(operation{id, "reject"}, func() (string, error) { return "ok", n.reject(a.Call.Ref) })
		default:
			record(operation{id, "read"}, func() (string, error) {
				c, err := n.Call(a.Call.Ref)
				if err != nil {
					return "", err
				}
				return string(c.State), nil
			})
		}
	}
}
