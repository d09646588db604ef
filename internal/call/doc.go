// Package call decides what becomes of an agent's request. It serves no HTTP
// and sends nothing: package gate brings requests in, and package upstream
// takes them to the tool.
//
// A request passes through four values. Each is complete, and is made only from
// the one before it:
//
//	[Inbound]  who sent which bytes to which gate
//	[Bound]    what an approval would cover      [Inbound.Bind]
//	[Judged]   what the policy requires for it   [Bound.Judge]
//	[Attempt]  an approval, durably spent        [Judged.Spend]
//
// If a step returns an [Answer], the request goes no further, and the agent is
// given that answer. [Gate.Stored] takes a call from the store through the same steps.
package call
