package gate

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
)

// uploadCost is charged for the buffers through which an upload passes.
const uploadCost = 64 << 10

var (
	errFrozen  = errors.New("the gate was frozen")
	errStopped = errors.New("the request has been answered")
)

// upload is a [call.Upload]. The HTTP client reads it on a goroutine of its
// own, which may outlast the reply.
//
// The agent has body_timeout for each max_body bytes, which is the slowest pace
// that a smaller body may keep. Time spent waiting for the tool does not count.
type upload struct {
	x     *exchange
	gate  *Gate
	agent string

	reading sync.Mutex // held for the whole of a Read, and guards what follows
	head    []byte     // what was read before the body proved too large
	hash    hash.Hash
	due     int64         // bytes that the agent must send...
	within  time.Duration // ...in this much more waiting

	mu      sync.Mutex
	waiting bool  // for the agent, in a Read
	err     error // why there is no more to read; io.EOF if sum is set
	sum     approval.Digest
}

func (x *exchange) newUpload(g *Gate, agent string, head []byte) *upload {
	x.setReadDeadline(time.Time{})
	return &upload{x: x, gate: g, agent: agent, head: head, hash: sha256.New()}
}

func (u *upload) Len() int64 { return u.x.r.ContentLength }

func (u *upload) Sum() (approval.Digest, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.sum, errors.Is(u.err, io.EOF)
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if len(u.head) > 0 {
		n := copy(p, u.head)
		u.head = u.head[n:]
		u.hash.Write(p[:n])
		return n, nil
	}
	if u.due <= 0 {
		u.due, u.within = u.gate.Options.MaxBody, time.Duration(u.gate.Options.BodyTimeout)
	}
	deadline := time.Now().Add(u.within)
	if err := u.beginWait(deadline); err != nil {
		return 0, err
	}
	n, err := u.x.r.Body.Read(p)
	u.due, u.within = u.due-int64(n), time.Until(deadline)
	// Otherwise an agent could begin a request before a freeze, and finish it after.
	if u.gate.IsFrozenFor(u.x.runtime.Store, u.agent) {
		n, err = 0, errFrozen
	}
	u.hash.Write(p[:n])
	return n, u.endWait(err)
}

func (u *upload) beginWait(deadline time.Time) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err == nil {
		u.waiting = true
		u.x.setReadDeadline(deadline)
	}
	return u.err
}

func (u *upload) endWait(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waiting = false
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	if !timedOut {
		u.x.setReadDeadline(time.Time{}) // in HTTP/2 it would pass even while the tool is the slow one
	}
	// A timeout that comes early after Stop is Stop's doing, and not the agent's.
	if u.err == nil || err != nil && (!timedOut || u.within <= 0) {
		u.err = err
	}
	if errors.Is(u.err, io.EOF) {
		u.hash.Sum(u.sum[:0])
	}
	return u.err
}

func (u *upload) Stop() *api.Problem {
	u.mu.Lock()
	if u.err == nil {
		u.err = errStopped
	}
	if u.waiting {
		u.x.setReadDeadline(time.Now().Add(-time.Second))
	}
	u.mu.Unlock()

	u.reading.Lock()
	defer u.reading.Unlock()
	u.head = nil
	return u.problem()
}

func (u *upload) problem() *api.Problem {
	u.mu.Lock()
	defer u.mu.Unlock()
	const cut = ", so the tool did not get all of this read-only request. "
	o := &u.gate.Options
	capped, isCapped := errors.AsType[*http.MaxBytesError](u.err)
	switch {
	case errors.Is(u.err, io.EOF), errors.Is(u.err, errStopped):
		return nil
	case errors.Is(u.err, errFrozen):
		return call.Problem(call.Frozen, "An operator has frozen the gate"+cut+"Tell the user, and send it again only once the freeze is lifted.")
	case isCapped:
		return call.Problem(call.TooLarge, fmt.Sprintf("The body is over the server's limit of %d bytes%sSend less.", capped.Limit, cut))
	case errors.Is(u.err, os.ErrDeadlineExceeded):
		return call.Problem(call.TooSlow, fmt.Sprintf("The body did not arrive in time%sSend it again, each %d bytes of it within %s.", cut, o.MaxBody, time.Duration(o.BodyTimeout)))
	}
	return call.Problem(call.BadRequest, "The body did not arrive whole"+cut+"Send it again.")
}

// beforeReply lets a reply begin while the body is still coming. An HTTP/1 server
// would otherwise first discard some of the body, which the tool would then miss.
func (u *upload) beforeReply() {
	if _, whole := u.Sum(); !whole && u.x.r.ProtoMajor == 1 {
		_ = http.NewResponseController(u.x.w).EnableFullDuplex() // closing the connection has the same effect
		u.x.w.Header().Set("Connection", "close")
	}
}
