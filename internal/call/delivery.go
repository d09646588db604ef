package call

// Delivery says when an approved call is sent, and what its agent is told.
type Delivery struct {
	// Whose error format the gate's own answers take: "stripe", "aws", "github",
	// "graphql", "git" or "openai". Default: RFC 9457 problems.
	Errors string `json:"errors,omitempty"`
}
