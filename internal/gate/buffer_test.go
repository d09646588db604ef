package gate

import (
	"bytes"
	"io"
	"runtime"
	"sync"
	"testing"
)

// Another agent's request may get the buffer as soon as it has no uses. The race
// detector sees a read that outlasts that.
func TestALargeBodyIsNotReadOnceItIsGivenUp(t *testing.T) {
	for range 50 {
		x := &exchange{body: bytes.Repeat([]byte("a"), 16*largeBody)}
		body, begun := x.bodyReader(), make(chan struct{})
		var sent []byte
		var transport sync.WaitGroup
		transport.Go(func() {
			close(begun)
			sent, _ = io.ReadAll(body)
		})
		<-begun
		if x.readers.Load() == 0 {
			t.Fatal("an open body has no uses")
		}
		_, _ = body.Close(), body.Close()
		for x.readers.Load() != 0 {
			runtime.Gosched()
		}
		clear(x.body)
		if transport.Wait(); bytes.IndexByte(sent, 0) >= 0 {
			t.Fatal("the tool was sent another request's bytes")
		}
	}
}
