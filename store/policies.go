package store

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// maxSuperseded is how many past configurations a shared store remembers.
const maxSuperseded = 1000

// Configure puts these gates, and no others, in force on every node. From its
// return, nothing is spent under another policy.
//
// Among several nodes there is one exception. Gates that were in force and have
// been replaced come back only from a node that was up to date until this call,
// or by [Store.Enforce]. Otherwise a node with an old file would undo a change
// just by starting. Such a node is [Store.Lagging].
func (s *Store) Configure(gates map[string]Gate) error {
	own := map[string]Gate{}
	maps.Copy(own, gates)
	err := s.do(func(t *txn) error {
		c := s.cluster
		if c == nil {
			t.enforce(own, approval.Person{})
			return nil
		}
		before := s.gates.Load()
		upToDate := before != nil && maps.Equal(*before, t.control().Gates)
		if upToDate || !slices.Contains(t.superseded(), fingerprint(own)) {
			t.enforce(own, approval.Person{})
		}
		c.self.Gates = own
		return nil
	})
	if err == nil {
		s.gates.Store(&own)
		s.reportLag()
	}
	return err
}

// Enforce puts the gates of that node in force, or returns [ErrNotFound].
func (s *Store) Enforce(node string, by approval.Person) error {
	return s.do(func(t *txn) error {
		var n Node
		if json.Unmarshal(t.get(kv.Nodes, []byte(node)), &n) != nil || n.Gates == nil {
			return ErrNotFound
		}
		t.enforce(n.Gates, by)
		return nil
	})
}

func (t *txn) enforce(gates map[string]Gate, by approval.Person) {
	was := t.control()
	if maps.Equal(was.Gates, gates) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		if g := gates[name]; g != was.Gates[name] {
			t.append(g.event(name, by), 0)
		}
	}
	t.setControl(gates, was.Freezes)
	if t.store.cluster != nil && len(was.Gates) > 0 {
		now := fingerprint(gates)
		past := append(slices.DeleteFunc(t.superseded(), func(d approval.Digest) bool { return d == now }), fingerprint(was.Gates))
		var row []byte
		for _, digest := range past[max(0, len(past)-maxSuperseded):] {
			row = append(row, digest[:]...)
		}
		t.put(kv.Meta, supersededKey, row)
	}
}

func (g Gate) event(name string, by approval.Person) *evidence.Event {
	return &evidence.Event{
		Type: evidence.Configured, Gate: name, PolicySHA256: g.Policy, Mode: g.Mode, ArgumentsKept: g.Keep > 0,
		By: by.Name, IdentitySource: by.Source,
	}
}

func fingerprint(gates map[string]Gate) approval.Digest {
	text, _ := json.Marshal(gates) // it can't fail, and it sorts the names
	return approval.Sum(text)
}

func (t *txn) superseded() (past []approval.Digest) {
	for row := t.get(kv.Meta, supersededKey); len(row) >= sha256.Size; row = row[sha256.Size:] {
		past = append(past, approval.Digest(row))
	}
	return past
}

// reportLag logs when this node falls behind the policy in force, and when it catches up.
func (s *Store) reportLag() {
	gates := s.Lagging()
	switch was := s.lagging.Swap(len(gates) > 0); {
	case !was && len(gates) > 0:
		s.opts.Logger.Warn("this node's policy is not the one in force, so it refuses calls to these gates: "+
			"give it the current configuration, or see `countersign nodes`", "gates", gates, "node", s.node)
	case was && len(gates) == 0:
		s.opts.Logger.Info("this node's policy is the one in force again", "node", s.node)
	}
}
