package call

import (
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-proxy/countersign/evidence"
)

// The values of [Delivery.Resume].
const (
	ResumeOn    = "on"
	ResumeTwins = "twins"
)

// Delivery says when an approved call is sent, and what its agent is told.
type Delivery struct {
	// "on" lets an agent run its approved call by its ref, from the stored
	// bytes. With "twins", so does a request with the same arguments in other
	// bytes. Default: only a request with the approved bytes runs a call.
	Resume string `json:"resume,omitempty"`

	// Don't take Idempotency-Key for a call ID. The tool gets the key of the
	// call's first request.
	IgnoreIdempotencyKey bool `json:"ignore_idempotency_key,omitempty"`

	// The HTTP statuses with which the tool answers only if it did nothing.
	// After one, the approval still stands.
	DeclinedOn []int `json:"declined_on,omitempty"`

	// Whose error format the gate's own answers take: "stripe", "aws", "github",
	// "graphql", "git" or "openai". Default: RFC 9457 problems.
	Errors string `json:"errors,omitempty"`
}

// CheckDelivery returns an error if a gate can't have these options.
func (d *Delivery) CheckDelivery() error {
	if d.Resume != "" && d.Resume != ResumeOn && d.Resume != ResumeTwins {
		return errors.New(`write "resume" or "resume twins"; in JSON, resume is "on" or "twins"`)
	}
	if i := slices.IndexFunc(d.DeclinedOn, func(status int) bool { return !evidence.CanDecline(status) }); i >= 0 {
		return fmt.Errorf("declined_on can't take %d: it takes statuses from 300 to 599, but not 500, 502 or 504, which a tool may give after it has acted", d.DeclinedOn[i])
	}
	return nil
}

// bindsCredential reports whether a call at this gate may need a credential that only its agent has.
func (g *Gate) bindsCredential() bool {
	return g.treatment("Authorization").binds() || g.PassesCookies()
}

// checkRun refuses on_approval run where the gate could not send a call by itself.
func (g *Gate) checkRun() error {
	if remedy := g.needsAgent(); remedy != "" && g.Policy.RunsOnApproval() {
		return errors.New("on_approval run sends a call when its agent is gone, so " + remedy)
	}
	return nil
}

// CanRunAlone reports whether the gate could send an approved call with no request from its agent.
func (g *Gate) CanRunAlone() bool { return g.Options.Mode != Shadow && g.needsAgent() == "" }

// needsAgent says what the gate takes from an agent's live request, and how to do without. It is empty if nothing.
func (g *Gate) needsAgent() string {
	const remove = "it can't be used with a credential that comes from the agent: give the gate the tool's credential, and remove "
	if g.bindsCredential() {
		return remove + "pass_oauth, or Authorization and Cookie from bind_header and pass_header"
	}
	for _, name := range slices.Concat(g.headers.pass, g.headers.bind) {
		if looksSecret(name, "") {
			return remove + name + " from bind_header and pass_header"
		}
	}
	if g.AgentPlaceholder != "" {
		return "header_up can't read " + g.AgentPlaceholder + ": give the gate the value itself"
	}
	return ""
}
