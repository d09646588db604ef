package gate

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// largeBody is the size from which new memory costs more than the hash does.
const largeBody = 64 << 10

var largeBuffers sync.Pool // of *[]byte

// buffer returns room for size bytes, and not much more than the budget was charged.
func buffer(size int64) []byte {
	if size >= largeBody {
		if used, ok := largeBuffers.Get().(*[]byte); ok && int64(cap(*used)) >= size && int64(cap(*used)) <= size+size/4 {
			return (*used)[:0:size]
		}
	}
	return make([]byte, 0, size)
}

// recycle gives up the large body of a read-only HTTP request, of which nothing
// else keeps a part. A tool may answer before the transport has sent it all.
func (x *exchange) recycle() {
	if cap(x.body) >= largeBody && !x.gated && x.ref == "" && !x.gate.IsMCP() && x.readers.Load() == 0 {
		largeBuffers.Put(new(x.body))
	}
}

func (x *exchange) bodyReader() io.ReadCloser {
	if cap(x.body) < largeBody {
		return io.NopCloser(bytes.NewReader(x.body)) // net/http sends this with the header, in one write
	}
	x.readers.Add(1)
	return &largeReader{body: bytes.NewReader(x.body), uses: &x.readers}
}

// A largeReader counts as a use of its buffer until it is closed and no read is
// under way: HTTP/2 closes a body from another goroutine.
type largeReader struct {
	body   *bytes.Reader
	uses   *atomic.Int32
	closed atomic.Bool
}

func (r *largeReader) Read(p []byte) (int, error) {
	r.uses.Add(1)
	defer r.uses.Add(-1)
	if r.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	return r.body.Read(p)
}

func (r *largeReader) Close() error {
	if !r.closed.Swap(true) {
		r.uses.Add(-1)
	}
	return nil
}
