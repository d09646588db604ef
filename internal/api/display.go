package api

// The kinds of a [Phrase].
const (
	Words      = "words"      // the operator's
	Value      = "value"      // the agent's text
	Missing    = "missing"    // the request has no such value; Text is the expression
	Unreadable = "unreadable" // the expression, which is Text, could not be evaluated
)

// Phrase is a stretch of a call's summary.
type Phrase struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
	More int    `json:"more,omitempty"` // bytes of a value that are left off
}

// Preview is the start of a call's arguments, for a row of a list. Nothing may be decided on it.
type Preview struct {
	Fields  []Pair `json:"fields,omitempty"`
	More    int    `json:"more,omitempty"`    // fields that are not among them
	Text    string `json:"text,omitempty"`    // the start of a body that has no fields
	Note    string `json:"note,omitempty"`    // the gate's words for what can't be shown
	Warning bool   `json:"warning,omitempty"` // the request may not be what it looks like
}

// Pair is a field's name and value, both shortened. Both are the agent's text.
type Pair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Reveal is the body of POST /calls/{ref}/reveal, which answers with the [Secret].
type Reveal struct {
	Binding    string `json:"binding"` // the one that was shown
	Number     int    `json:"number"`  // in the secret's mask
	OnBehalfOf string `json:"on_behalf_of,omitempty"`
}

// Secret is what a mask stands for.
type Secret struct {
	Number int    `json:"number"`
	Place  string `json:"place"` // the agent's text
	Value  []byte `json:"value_base64"`
}
