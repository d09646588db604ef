package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// lineKind is what a line of an export is, going by its members.
type lineKind int

const (
	otherLine lineKind = iota
	eventLine
	headerLine
	checkpointLine
	proofLine
)

// noSeq is the Seq of an event that has none, as in other recorders' traces.
const noSeq = -1

var (
	errNotObject = errors.New("it is not one complete JSON object")
	errNotUTF8   = errors.New("it is not valid UTF-8")
)

// decodeLine reads a line, and fills e if it is an event. Unlike encoding/json
// it matches names exactly and refuses a member that comes twice, so no two
// readers can take a line to mean different things. It is also much faster.
//
// A line is regular if nothing in its spelling suggests another writer than
// [Event.AppendJSON]: no escape, no space, and the members in their order.
func decodeLine(line string, e *Event) (kind lineKind, regular bool, err error) {
	*e = Event{Seq: noSeq}
	in := newJSONReader(line)
	if !in.plain && !utf8.ValidString(line) {
		return otherLine, false, errNotUTF8
	}
	var seen uint64 // a bit for each field
	var invalid error
	length := len("{")
	for in.next() {
		switch {
		case in.name == "type":
			kind = eventLine
		case kind == eventLine:
		case in.name == "format":
			kind = headerLine
		case in.name == "checkpoint":
			kind = checkpointLine
		case in.name == "proof":
			kind = proofLine
		}
		field, position := e.field(in.name)
		if field == nil {
			continue
		}
		if seen>>position&1 == 1 {
			return kind, false, fmt.Errorf("%q comes twice", in.name)
		}
		in.odd = in.odd || seen>>position != 0
		seen |= 1 << position
		length += len(`"":,`) + len(in.name) + len(in.value)
		if want := in.store(field); want != "" && invalid == nil {
			invalid = fmt.Errorf("%q must be %s", in.name, want)
		}
	}
	regular = in.plain && !in.odd && length == len(line)
	switch {
	case in.err != nil:
		return otherLine, false, in.err
	case kind != eventLine, e.Type != "" && !e.Type.known(): // its members may mean anything
		return kind, regular, nil
	case invalid != nil:
		return kind, regular, invalid
	}
	return kind, regular, e.validate()
}

// field returns a pointer to the field that a member names, or nil, and its
// position in a line.
func (e *Event) field(member string) (field any, position uint) {
	switch member {
	case "seq":
		return &e.Seq, 0
	case "at":
		return &e.At, 1
	case "type":
		return (*string)(&e.Type), 2
	case "ref":
		return &e.Ref, 3
	case "agent":
		return &e.Agent, 4
	case "call_id":
		return &e.CallID, 5
	case "gate":
		return &e.Gate, 6
	case "tool":
		return &e.Tool, 7
	case "sha256":
		return &e.SHA256, 8
	case "binding":
		return &e.Binding, 9
	case "body_sha256":
		return &e.BodySHA256, 10
	case "revision":
		return &e.Revision, 11
	case "effect":
		return (*string)(&e.Effect), 12
	case "approvals_needed":
		return &e.ApprovalsNeeded, 13
	case "rule":
		return &e.Rule, 14
	case "read_only":
		return &e.ReadOnly, 15
	case "continues":
		return &e.Continues, 16
	case "voided":
		return &e.Voided, 17
	case "approver":
		return &e.Approver, 18
	case "identity_source":
		return &e.IdentitySource, 19
	case "delegate":
		return &e.Delegate, 20
	case "asserted":
		return &e.Asserted, 21
	case "disposition":
		return (*string)(&e.Disposition), 22
	case "by":
		return &e.By, 23
	case "reason":
		return &e.Reason, 24
	case "code":
		return &e.Code, 25
	case "count":
		return &e.Count, 26
	case "shadow":
		return &e.Shadow, 27
	case "attempt":
		return &e.Attempt, 28
	case "outcome":
		return (*string)(&e.Outcome), 29
	case "status":
		return &e.Status, 30
	case "result_sha256":
		return &e.ResultSHA256, 31
	case "is_error":
		return &e.IsError, 32
	case "accepted":
		return &e.Accepted, 33
	case "trace_id":
		return &e.TraceID, 34
	case "policy_sha256":
		return &e.PolicySHA256, 35
	case "mode":
		return &e.Mode, 36
	case "arguments_kept":
		return &e.ArgumentsKept, 37
	case "handover":
		return &e.Handover, 38
	case "checkpoint":
		return &e.Checkpoint, 39
	}
	return nil, 0
}

// store puts the current value in a field, or returns what kind of value is wanted.
func (in *jsonReader) store(field any) (want string) {
	value := in.value
	if value == "null" {
		return ""
	}
	switch p := field.(type) {
	case *string:
		if value[0] != '"' {
			return "a string"
		}
		*p = in.unquote(value)
	case *int:
		n, ok := in.wholeNumber(math.MaxInt32)
		if !ok {
			return "a whole number from 0 to 2147483647"
		}
		*p = int(n)
	case *int64:
		n, ok := in.wholeNumber(maxTreeSize)
		if !ok {
			return "a whole number from 0 to 2^60"
		}
		*p = n
	case *bool:
		if *p = value == "true"; !*p && value != "false" {
			return "true or false"
		}
	case *[]string:
		if json.Unmarshal([]byte(value), p) != nil {
			return "a list of strings"
		}
	case *time.Time:
		// No verdict rests on a clock, so another recorder's way with time is no fault.
		if value[0] == '"' {
			*p, _ = time.Parse(time.RFC3339, in.unquote(value))
		}
		in.odd = in.odd || len(value) != len(`"2006-01-02T15:04:05.000000Z"`)
	}
	return ""
}

// wholeNumber takes 1.0 for 1, as some JSON tools write it.
func (in *jsonReader) wholeNumber(limit int64) (n int64, ok bool) {
	digits, pointed := strings.CutSuffix(in.value, ".0")
	in.odd = in.odd || pointed
	n, err := strconv.ParseInt(digits, 10, 64)
	return n, err == nil && 0 <= n && n <= limit
}

func (t Type) ofCall() bool {
	switch t {
	case Proposed, Shown, Approved, Rejected, Revoked, Expired, Reassessed, Started, Finished, Replayed, Noted:
		return true
	}
	return false
}

func (t Type) known() bool {
	switch t {
	case Configured, Refused, Forwarded, Hinted, Frozen, Unfrozen, KeyRotated, Restored, Pruned:
		return true
	}
	return t.ofCall()
}

// validate refuses an event on which a check could only guess.
func (e *Event) validate() error {
	switch {
	case e.Type == "":
		return errors.New(`"type" must name the event`)
	case e.Type.ofCall() && e.Ref == "":
		return fmt.Errorf(`a %s event must have a "ref"`, e.Type)
	case e.Effect != "" && e.Effect != Ask && e.Effect != Allow && e.Effect != Deny:
		return errors.New(`"effect" must be ask, allow or deny`)
	case e.Outcome != "" && e.Outcome != Responded && e.Outcome != NotSent && e.Outcome != Unknown:
		return errors.New(`"outcome" must be responded, not_sent or unknown`)
	case !isDigest(e.SHA256):
		return errors.New(`"sha256" must be 64 hex digits`)
	case !isDigest(e.Binding):
		return errors.New(`"binding" must be 64 hex digits`)
	case !isDigest(e.ResultSHA256):
		return errors.New(`"result_sha256" must be 64 hex digits`)
	}
	return nil
}
