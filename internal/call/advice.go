package call

import (
	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
)

// advise adds to a call's answer how its agent can get further without sending
// the approved bytes, if the gate offers a way.
func (j *Judged) advise(p *api.Problem, c *approval.Call) {
	twin, runs := c.IsTwin(&j.request.Request), c.RunsOnApproval()
	if c.State.Unspent() || runs && c.State.Started() {
		p.ResumeURL = j.resumeURL()
	}
	p.RunsOnApproval = runs && !c.State.Ended()
	resumes, resume := p.ResumeURL != "", j.Gate.Protocol.HowToResume(c.Ref)
	p.SameCall = resumes && (twin || j.request.Binding == c.Proposed.Binding && c.Proposed.Binding != c.Current.Binding)
	switch code := approval.Code(p.Code); {
	case code == approval.Wait && runs:
		p.Detail = "This call has not run: it is waiting for a person's approval, and the gate will run it as soon as it has that. " +
			"Send the same request again later for the tool's reply. Do not say that it is done."
	case code == approval.Wait && twin && !j.request.ResumesTwin:
		p.Detail = "This request repeats, in other bytes, a call that is waiting for a person's approval. It has not run. " +
			"To run that call later, " + resume + ". Do not say that it is done."
	case code == approval.Wait && resumes:
		p.Detail += " Once it is approved, you can also " + resume + "."
	case code == approval.DigestMismatch && twin:
		p.Detail = "These arguments are approved, but in other bytes, so this request did not run. To run the approved bytes, " + resume + "."
	case code == approval.Modified && resumes && p.ApprovedBody != nil:
		p.Detail = "A person approved other arguments in place of these, which did not run. To run the approved ones, which are in approved_body_base64, " + resume + "."
	case code == approval.AlreadyExecuted && resumes && j.Arrived == nil && p.ApprovedSHA256 != "":
		p.Detail += " For the tool's reply, and the bytes that ran, " + resume + "."
	}
}
