package gate

import (
	"io"
	"net/http"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/errstyle"
)

// answer records and writes one of the gate's own answers.
func (x *exchange) answer(a *call.Answer) {
	if a.Unrecorded != nil {
		x.runtime.Store.Refuse(*a.Unrecorded)
	}
	if x.upload != nil {
		_ = x.upload.Stop() // any problem with it is in the answer already
		x.runtime.memory.release(&x.memory)
	}
	x.Label(a.Labels)
	if x.body == nil {
		api.DeclineBody(x.w, x.r)
	}
	config := x.runtime.Config()
	res := a.Response(config.ReviewURL(a.Ref))
	if g := config.Gates[x.name]; g != nil && a.Problem != nil {
		res = errstyle.Reword(g.Options.Errors, x.r, x.body, *a.Problem, res)
		if x.body == nil && res.Status == http.StatusOK && a.Problem.Code != string(call.TooSlow) {
			x.discardBody(time.Duration(g.Options.BodyTimeout))
		}
	}
	res.Write(x.w)
}

// discardBody comes before a refusal with status 200, which git is given. Git takes
// that as leave to go on sending, and loses the answer if it is cut off.
func (x *exchange) discardBody(timeout time.Duration) {
	x.setReadDeadline(time.Now().Add(timeout))
	_, _ = io.Copy(io.Discard, x.r.Body) // the answer is the same if it fails
}
