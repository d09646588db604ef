package store

import (
	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// Arguments is what an approver must see of a call's latest revision. It is
// kept encrypted, outside the log, until the call ends or for as long after as
// its gate says.
type Arguments struct {
	Binding  approval.Binding
	Body     []byte
	Unseen   bool     // approved in advance by digest alone: Body has not come yet
	Proposed []byte   // after an edit, the body that the agent sent, if it was seen
	Dropped  []string // the names of headers that the tool will not get
}

func (a *Arguments) code(c *codec) {
	b := &a.Binding
	c.texts(&b.Agent, &b.Gate, &b.Method, &b.Host, &b.Path, &b.Query)
	c.digest(&b.SHA256)
	list(c, &b.Fields, func(c *codec, f *approval.Field) { c.texts(&f.Namespace, &f.Name, &f.Value) })
	text(c, &a.Body)
	c.flag(&a.Unseen)
	text(c, &a.Proposed)
	list(c, &a.Dropped, text)
}

func (a *Arguments) presence() presence {
	if a.Unseen {
		return withoutBody
	}
	return whole
}

// Arguments returns a call's arguments. The error is [ErrNotFound] if they are
// not kept, and [ErrTooLarge] if limit is not zero and they take more bytes.
func (s *Store) Arguments(ref string, limit int) (*Arguments, error) {
	s.settle() // an outcome that is still queued may drop them
	a, r := new(Arguments), Record{argumentsKind, ref}
	err := s.view(func(t *txn) error {
		if limit > 0 && len(t.tx.Get(kv.Records, r.key())) > limit {
			return ErrTooLarge
		}
		t.step.Now = s.now()
		plain := t.record(r)
		if plain == nil || !t.decoded(kv.Records, r.key(), plain, a) {
			return ErrNotFound
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return a, nil
}

func (t *txn) keepArguments(e *entry, a *Arguments) {
	plain := encode(make([]byte, 0, len(a.Body)+len(a.Proposed)+256), a)
	t.putRecord(Record{argumentsKind, e.Ref}, plain, forever)
	e.arguments, e.size, e.touched = a.presence(), int64(len(plain)), true
}

// retireArguments follows the end of a call.
func (t *txn) retireArguments(e *entry) {
	if e.arguments == absent {
		return
	}
	r := Record{argumentsKind, e.Ref}
	if keep := t.control().Gates[e.Gate].Keep; keep > 0 {
		t.expireRecord(r, t.step.Now.Add(keep))
	} else {
		t.delete(kv.Records, r.key())
		e.arguments = absent
	}
}
