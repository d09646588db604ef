package call

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
)

// PassesCookies reports whether an agent's Cookie header reaches the tool.
func (g *Gate) PassesCookies() bool {
	t := g.headers.treatment("Cookie")
	return t == Pass || t == Bind
}

// ReviseKept has the reply that a keeps for replay go through revise first, as
// the one that the agent gets does. If revise fails, nothing is kept.
func (g *Gate) ReviseKept(a *Attempt, revise func(*http.Response) error) {
	a.Redact = func(reply []byte) []byte {
		head := replyHead{http.StatusOK, http.Header{}}
		if !g.IsMCP() {
			kept := PlainHooks{}.Replay(reply)
			head, reply = replyHead{kept.Status, kept.Header}, kept.Body
		}
		res := &http.Response{StatusCode: head.Status, Header: head.Header, ContentLength: int64(len(reply)), Body: io.NopCloser(bytes.NewReader(reply))}
		err := revise(res)
		defer res.Body.Close()
		if err != nil {
			return nil
		}
		content, err := io.ReadAll(io.LimitReader(res.Body, a.MaxReplay+1))
		if err != nil || int64(len(content)) > a.MaxReplay {
			return nil
		}
		if g.IsMCP() {
			return content
		}
		line, _ := json.Marshal(replyHead{res.StatusCode, res.Header}) // it can't fail
		return append(append(line, '\n'), content...)
	}
}
