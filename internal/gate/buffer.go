package gate

import (
	"bytes"
	"io"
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
	return &countedReader{Reader: bytes.NewReader(x.body), open: &x.readers}
}

type countedReader struct {
	io.Reader
	open   *atomic.Int32
	closed atomic.Bool
}

func (r *countedReader) Close() error {
	if !r.closed.Swap(true) {
		r.open.Add(-1)
	}
	return nil
}
