package call

import (
	"errors"
	"io"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/store"
)

// An Upload is a body over max_body, which is read only as the tool takes it.
// Nobody can judge or approve its bytes, so only a read-only request may have one.
type Upload interface {
	io.Reader

	// Len returns the length that the agent gave, or -1 if it gave none.
	Len() int64

	// Sum returns the digest of the body, and false if some of it has not been read.
	Sum() (approval.Digest, bool)

	// Stop makes every Read fail, and returns once none is under way. It returns
	// a problem if the body had already broken off on the agent's side.
	Stop() *api.Problem
}

// judgeUpload lets the request go if it is read-only whatever its body holds.
// Shadow mode makes no exception, since it must record the call that it lets through.
func (j *Judged) judgeUpload() (*Judged, *Answer) {
	verdict, ok := j.forwardsUnread(j.Gate.input(&j.arguments))
	if !ok {
		return nil, j.Refuse(j.Gate.TooLarge())
	}
	j.request.Subject = subject(&j.arguments.Binding, verdict, j.Request.TLS != nil)
	return j, nil
}

// HasSum reports whether the digest of the request's body is known.
func (b *Bound) HasSum() bool { return b.sum() != "" }

// sum returns the digest that the evidence has for the request. It is empty for
// an upload that has not been read to its end.
func (b *Bound) sum() string {
	digest := b.arguments.Binding.SHA256
	switch {
	case b.Upload != nil:
		var whole bool
		digest, whole = b.Upload.Sum()
		if !whole {
			return ""
		}
	case digest == approval.Digest{}:
		digest = approval.Sum(b.Body) // no arguments were found in it
	}
	return digest.String()
}

// IsFrozenFor reports whether a freeze covers that agent at this gate.
func (g *Gate) IsFrozenFor(s *store.Store, agent string) bool {
	return errors.Is(s.Admits(g.Name, agent, g.terms.Policy), store.ErrFrozen)
}
