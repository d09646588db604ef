package gate

import (
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/errstyle"
)

// answer records and writes one of the gate's own answers.
func (x *exchange) answer(a *call.Answer) {
	if a.Unrecorded != nil {
		x.runtime.Store.Refuse(*a.Unrecorded)
	}
	x.Label(a.Labels)
	if x.body == nil {
		api.DeclineBody(x.w, x.r)
	}
	config := x.runtime.Config()
	res := a.Response(config.ReviewURL(a.Ref))
	if g := config.Gates[x.name]; g != nil && a.Problem != nil {
		res = errstyle.Reword(g.Options.Errors, x.r, x.body, *a.Problem, res)
	}
	res.Write(x.w)
}
