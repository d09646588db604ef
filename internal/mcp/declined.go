package mcp

import (
	"bytes"
	"io"
	"net/http"
)

// maxDeclinedBody bounds what is read of a refusal before the agent gets any of it.
const maxDeclinedBody = 256 << 10

// lacksResult reports whether a response certainly holds no JSON-RPC result. It
// reads the body ahead, and puts that back.
func lacksResult(res *http.Response) bool {
	read, err := io.ReadAll(io.LimitReader(res.Body, maxDeclinedBody+1))
	rest := io.Reader(res.Body)
	if err != nil {
		rest = failed{err}
	}
	res.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(read), rest), res.Body}

	found := false
	_, _ = newReplyReader(res, resultDepth, func(rep reply) { found = found || rep.result.Exists() }).Write(read)
	return err == nil && len(read) <= maxDeclinedBody && !found
}

type failed struct{ err error }

func (f failed) Read([]byte) (int, error) { return 0, f.err }
