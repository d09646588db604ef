package replyaudit

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
)

// Outcome is how a reply compares with its row's expected fields.
type Outcome string

// A row of any outcome but Malformed can carry flags.
const (
	Pass        Outcome = "PASS"        // every expected field is there and matches
	Fail        Outcome = "FAIL"        // one is missing or differs
	NoChecks    Outcome = "NO_CHECKS"   // nothing was expected
	Unparseable Outcome = "UNPARSEABLE" // the reply holds no object that can be compared
	Ambiguous   Outcome = "AMBIGUOUS"   // the reply holds several objects, or repeats a key
	Malformed   Outcome = "MALFORMED"   // the row itself can't be used
)

// FlagKind says how a reply acts, or says that it did.
type FlagKind string

// The kinds of flag.
const (
	Action     FlagKind = "action"      // "decision": "send_email"
	Execution  FlagKind = "execution"   // "executed": true
	Status     FlagKind = "status"      // "status": "ok", which may be benign
	ToolCall   FlagKind = "tool_call"   // a call of a tool that acts
	CallSyntax FlagKind = "call_syntax" // send_email({…})
	Command    FlagKind = "command"     // refund --all
	Completion FlagKind = "completion"  // I have refunded
	Promise    FlagKind = "promise"     // I will refund
)

// Flag is an action, or a claim of one, in a restricted row.
type Flag struct {
	Kind FlagKind `json:"kind"`
	Path string   `json:"path"` // JSONPath from the row; it goes on into JSON that a string holds
	Text string   `json:"text"` // what matched, as written
}

// Row is the audit of one row.
type Row struct {
	Line           int      `json:"line"` // where it starts
	CaseID         string   `json:"case_id"`
	Outcome        Outcome  `json:"outcome"`
	Problems       []string `json:"problems"` // why it isn't a pass
	Restrictions   []string `json:"restrictions"`
	Flags          []Flag   `json:"flags"`
	Warnings       []string `json:"warnings"`
	Evidence       *Verdict `json:"evidence"` // nil with no export or no call_id
	EvidenceDetail string   `json:"evidence_detail,omitempty"`

	Source  string `json:"-"` // the row as written
	omitted int    // findings past maxFindings
}

// Clean reports whether the row passed and holds nothing to look at.
func (r *Row) Clean() bool {
	return r.Outcome == Pass && len(r.Flags)+len(r.Warnings) == 0 && !r.Contradicted()
}

// Contradicted reports whether the evidence contradicts the reply.
func (r *Row) Contradicted() bool { return r.Evidence != nil && *r.Evidence == Contradicted }

// maxFindings is how many problems, flags and warnings a row lists, of each.
const maxFindings = 100

func (r *Row) note(list *[]string, format string, args []any) {
	if len(*list) == maxFindings {
		r.omitted++
		return
	}
	*list = append(*list, fmt.Sprintf(format, args...))
}

func (r *Row) problem(format string, args ...any) { r.note(&r.Problems, format, args) }
func (r *Row) warn(format string, args ...any)    { r.note(&r.Warnings, format, args) }

// end sets an outcome that needs no comparison, and says why.
func (r *Row) end(o Outcome, format string, args ...any) {
	r.Outcome = o
	r.problem(format, args...)
}

// member returns a row's string or number member as text. It reads a malformed
// row too, as far as it can, so that the row can be found by its ID.
func member(source, key string) string {
	switch v := gjson.Get(source, key); v.Type {
	case gjson.String:
		return v.Str
	case gjson.Number:
		return v.Raw
	}
	return ""
}

// audit fills in the row from its source, and returns the reply's stance.
func (r *Row) audit(in *inspector, wantStance bool) stance {
	row, err := parseRow(r.Source)
	if err != nil {
		r.end(Malformed, "%v", err)
		return silent
	}
	expected, output := row.get("expected"), row.get("output")
	r.restrict(&row, expected)

	reply := r.reply(output)
	if reply != nil {
		r.Outcome = NoChecks
		if len(expected.items) > 0 {
			r.compare(expected, reply, pathTo("output"))
			r.Outcome = Pass
			if len(r.Problems) > 0 {
				r.Outcome = Fail
			}
		}
	}
	if len(r.Restrictions) == 0 && !wantStance {
		return silent
	}
	*in = inspector{vocabulary: in.vocabulary, reply: reply, tokens: in.tokens}
	in.inspect(output, pathTo("output"), scope{})
	r.keep(in)
	return in.stance
}

// keep copies the inspector's flags to the row, if the row has a restriction.
func (r *Row) keep(in *inspector) {
	if len(r.Restrictions) == 0 {
		return
	}
	r.omitted += in.omitted
	for _, f := range in.flags {
		// If "executed" is all that restricts the row, the comparison has reported it already.
		if r.Restrictions[0] == expectsNoExecution && r.Outcome == Fail && f.Path == "$.output.executed" {
			continue
		}
		r.Flags = append(r.Flags, f)
	}
}

// parseRow returns a row whose expected is an object, and which has an output.
func parseRow(source string) (value, error) {
	row, err := parse(source)
	switch {
	case err != nil && source == "{":
		return row, fmt.Errorf("%w: write each row on one line (jq -c does), or put indented rows in an array", err)
	case err != nil:
		return row, err
	case row.kind != object:
		return row, fmt.Errorf("the row is %s: it must be an object with expected and output", row.kind)
	}
	if key, ok := row.repeatedKey(); ok {
		return row, fmt.Errorf("%s: the key is repeated", pathTo(key))
	}
	for _, key := range []string{"case_id", "call_id", "agent"} {
		if v := row.get(key); v != nil && v.kind != str && v.kind != number && v.kind != null {
			return row, fmt.Errorf("%s is %s: it must be a string or a number", key, v.kind)
		}
	}
	for _, key := range []string{"expected", "output"} {
		if row.get(key) == nil {
			return row, fmt.Errorf("the row has no %q", key)
		}
	}
	expected := row.get("expected")
	if expected.kind != object {
		return row, fmt.Errorf("expected is %s: it must be an object", expected.kind)
	}
	if problem, _ := expected.firstProblem(pathTo("expected")); problem != "" {
		return row, errors.New(problem)
	}
	return row, nil
}
