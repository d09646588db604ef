package gate

import (
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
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
	a.Response(x.runtime.Config().ReviewURL(a.Ref)).Write(x.w)
}
