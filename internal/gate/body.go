package gate

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
)

// smallBody is a size that usually arrives with its headers.
const smallBody = 4 << 10

var (
	errOverloaded = errors.New("over the agent's share of memory")
	errTooLarge   = errors.New("over max_body")
)

// readBody reads to the end, without which the server's read timeout would end a hold.
func (x *exchange) readBody() *api.Problem {
	o := &x.gate.Options
	body, err := x.receive()
	if err == nil {
		x.body, x.read = body, true
		return nil
	}
	x.runtime.memory.release(&x.memory)
	if x.r.ProtoMajor == 1 && x.r.ContentLength != 0 {
		// Or the answer would wait for the rest of the body.
		x.w.Header().Set("Connection", "close")
	}
	_, capped := errors.AsType[*http.MaxBytesError](err)
	switch {
	case capped || errors.Is(err, errTooLarge):
		return x.gate.tooLarge()
	case errors.Is(err, errOverloaded):
		return Problem(Overloaded, "")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Problem(TooSlow, fmt.Sprintf("The body did not arrive in time, and nothing ran. Send the request again, all of it within %s.", time.Duration(o.BodyTimeout)))
	}
	return Problem(BadRequest, "The body did not arrive whole, and nothing ran. Send the request again.")
}

func (g *Gate) tooLarge() *api.Problem {
	return Problem(TooLarge, fmt.Sprintf("The body is over the limit, which for this gate is %d bytes. Send less.", g.Options.MaxBody))
}

// receive allocates nothing that it has not reserved.
func (x *exchange) receive() (body []byte, err error) {
	r, limit := x.r, x.gate.Options.MaxBody
	size := r.ContentLength
	if size < 0 {
		size = min(smallBody, limit)
	}
	switch {
	case size > limit:
		return nil, errTooLarge
	case !x.reserve(requestCost + size):
		return nil, errOverloaded
	case r.Body == nil || r.Body == http.NoBody:
		return nil, nil
	}

	body = buffer(size + 1) // the spare byte makes the last read see the end
	timed := false
	for first := true; err == nil; first = false {
		// A small body is spared the timer unless one read does not bring it all.
		// The server's own idle timeout bounds that read.
		if !timed && (!first && int64(len(body)) != r.ContentLength || size > smallBody) {
			timed = true
			x.setReadDeadline(time.Now().Add(time.Duration(x.gate.Options.BodyTimeout)))
		}
		if len(body) == cap(body) {
			more := min(max(size, smallBody), limit-size)
			if !x.reserve(more) {
				return nil, errOverloaded
			}
			size += more
			body = append(make([]byte, 0, size+1), body...)
		}
		var n int
		n, err = r.Body.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; int64(len(body)) > limit {
			return nil, errTooLarge
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return nil, err
	case r.ContentLength >= 0 && int64(len(body)) != r.ContentLength:
		return nil, io.ErrUnexpectedEOF
	case timed:
		x.setReadDeadline(time.Time{})
	}
	return body, nil
}

// reserve charges n more bytes to the agent until the request is answered.
func (x *exchange) reserve(n int64) bool {
	return x.runtime.memory.take(&x.memory, x.request.Subject.Agent, n, x.runtime.Config().MaxInFlight)
}

func (x *exchange) setReadDeadline(t time.Time) {
	_ = http.NewResponseController(x.w).SetReadDeadline(t) // without one, the budget still holds
}
