package approval

// This file is about approvals that come after the agent has stopped waiting.

// IsTwin reports whether a request has the arguments that were proposed, or
// those of the latest revision, in other bytes than either.
func (c *Call) IsTwin(r *Request) bool {
	return r.Binding != c.Current.Binding && r.Binding != c.Proposed.Binding && c.IsLike(r.Likeness)
}

// IsLike reports whether that is the likeness of the first or the latest revision.
func (c *Call) IsLike(likeness Digest) bool {
	return likeness != Digest{} && (likeness == c.ProposedLikeness || likeness == c.Likeness)
}

// answerTwin never returns Go: a near twin's own bytes were not approved.
func (c *Call) answerTwin(r *Request) Code {
	switch {
	case r.Barred != "":
		return r.Barred
	case c.State == Pending:
		return Wait
	case r.Likeness != c.Likeness:
		return Modified
	case r.ResumesTwin && c.Revision == 1:
		return AsTwin
	}
	return DigestMismatch
}

// RunsOnApproval reports whether the gate sends the call by itself once it is
// approved. That is settled when the call is opened, before anyone is shown it,
// and can later only cease to hold.
func (c *Call) RunsOnApproval() bool { return c.Task || c.Requirement.Run }

// Awaited reports whether the gate is running the call by itself, so that the
// request need only wait for the reply.
func (c *Call) Awaited(r *Request) bool { return c.State == Running && c.Uncollected && !r.Shadow }

// Withdraw ends the call at its own agent's wish. Source is how the gate knew the agent.
func (c *Call) Withdraw(s *Step, source string) error {
	return c.Revoke(s, Person{Name: c.Agent, Source: source}, withdrawn)
}

const withdrawn = "withdrawn by its agent"

// Withdrawn reports whether [Call.Withdraw] ended the call.
func (c *Call) Withdrawn() bool {
	return c.State == Revoked && c.Stop.Name == c.Agent && c.Stop.Reason == withdrawn
}
