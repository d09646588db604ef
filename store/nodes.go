package store

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// deadAfter is how many beats in a row one node must commit, while another
// commits nothing, to strike that one off. No clocks are compared, and an
// outage of the database counts against nobody.
const deadAfter = 15

// Node is one process that has a shared store open.
type Node struct {
	ID      string          `json:"-"`
	Host    string          `json:"host"`
	Started time.Time       `json:"started"`
	Seen    time.Time       `json:"seen"`  // its last commit, by its own clock
	Gates   map[string]Gate `json:"gates"` // as it is configured; nil until it is

	Self    bool     `json:"-"`
	Differs []string `json:"-"` // the gates for which its policy is not the one in force
}

type nodeRow struct {
	Node
	Commits uint64 `json:"commits"` // so that the row changes even if the clock does not
}

// The roll is the list of living nodes: the nodes table, and what this node has seen of it.
type roll struct {
	self   nodeRow
	left   bool
	silent map[string]silence
}

type silence struct {
	row   []byte
	beats int
}

func (r *roll) init(now time.Time) {
	host, _ := os.Hostname() // it is only a label
	r.self.Host, r.self.Started = host, now
}

// sign writes this node's row, as each of its commits does: a node that starts
// a call is on the roll.
func (r *roll) sign(t *txn, batch []change) {
	if slices.ContainsFunc(batch, beat.is) {
		r.strikeOff(t)
	}
	if r.left = r.left || slices.ContainsFunc(batch, leave.is); r.left {
		t.delete(kv.Nodes, []byte(t.store.node))
		return
	}
	r.self.Seen = t.step.Now
	r.self.Commits++
	row, _ := json.Marshal(r.self) // it can't fail
	t.put(kv.Nodes, []byte(t.store.node), row)
}

func (r *roll) strikeOff(t *txn) {
	silent := map[string]silence{}
	t.scan(kv.Nodes, nil, kv.Forward, func(id, row []byte) bool {
		if was := r.silent[string(id)]; bytes.Equal(was.row, row) {
			silent[string(id)] = silence{was.row, was.beats + 1}
		} else if string(id) != t.store.node {
			silent[string(id)] = silence{row: bytes.Clone(row)}
		}
		return true
	})
	r.silent = silent
	for id, s := range silent {
		if s.beats >= deadAfter {
			t.store.opts.Logger.Warn("a node has stopped committing, so its running calls become unknown", "node", id)
			t.delete(kv.Nodes, []byte(id))
		}
	}
}

// gone reports whether that node has stopped. With bbolt, the file's lock says
// so of every node but this one.
func (t *txn) gone(node string) bool {
	return node != t.store.node && (t.store.cluster == nil || t.get(kv.Nodes, []byte(node)) == nil)
}

// Nodes returns the nodes that share the store, oldest first. A bbolt store has none.
func (s *Store) Nodes() (nodes []Node, err error) {
	err = s.view(func(t *txn) error {
		inForce := t.control().Gates
		t.scan(kv.Nodes, nil, kv.Forward, func(id, row []byte) bool {
			n := Node{ID: string(id), Self: string(id) == s.node}
			if json.Unmarshal(row, &n) != nil {
				t.damaged(kv.Nodes, id)
			}
			n.Differs = differing(n.Gates, inForce)
			nodes = append(nodes, n)
			return true
		})
		return nil
	})
	slices.SortStableFunc(nodes, func(a, b Node) int { return a.Started.Compare(b.Started) })
	return nodes, err
}

// Lagging names the gates for which this node's policy is not the one in force.
// It does not read the back end.
func (s *Store) Lagging() []string {
	if gates := s.gates.Load(); gates != nil && s.cluster != nil {
		return differing(*gates, s.control.Load().Gates)
	}
	return nil
}

func differing(own, inForce map[string]Gate) (names []string) {
	if own == nil {
		return nil
	}
	all := maps.Clone(own)
	maps.Copy(all, inForce)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if own[name] != inForce[name] {
			names = append(names, name)
		}
	}
	return names
}
