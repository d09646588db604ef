// Package approval is the state machine of a gated call.
//
//	pending ◀─▶ approved ─▶ running ─▶ responded | unknown
//	   │           │  ▲────────┘ not_sent | declined
//	   ▼           ▼
//	 rejected | expired | revoked
//
// It does no I/O and reads no clock. A transition is a method of [Call] that
// takes a [Step], changes the call, and adds to the step the events that
// describe the change. Whoever keeps calls must commit both together, and must
// run the transitions of one call one at a time.
//
// A transition that returns an error has not done what was asked, but may have
// noticed an expiry or applied a changed policy first. Those events count too.
package approval
