package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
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
func decodeLine(line string, e *Event) (lineKind, error) {
	*e = Event{Seq: noSeq}
	if !utf8.ValidString(line) {
		return otherLine, errNotUTF8
	}
	var (
		kind    lineKind
		seen    = make([]string, 0, 64)
		invalid error
	)
	err := eachMember(line, func(name, value string) {
		field := e.field(name)
		switch {
		case name == "type":
			kind = eventLine
		case kind == eventLine:
		case name == "format":
			kind = headerLine
		case name == "checkpoint":
			kind = checkpointLine
		case name == "proof":
			kind = proofLine
		}
		if field == nil {
			return
		}
		for _, earlier := range seen {
			if earlier == name {
				invalid, e.Type = fmt.Errorf("%q comes twice", name), ""
				return
			}
		}
		seen = append(seen, name)
		if want := setField(field, value); want != "" && invalid == nil {
			invalid = fmt.Errorf("%q must be %s", name, want)
		}
	})
	switch {
	case err != nil:
		return otherLine, err
	case kind != eventLine:
		return kind, nil
	case e.Type != "" && !e.Type.known():
		return kind, nil // its members may mean anything
	case invalid != nil:
		return kind, invalid
	}
	return kind, e.validate()
}

// field returns a pointer to the field that a member names, or nil.
func (e *Event) field(member string) any {
	switch member {
	case "seq":
		return &e.Seq
	case "at":
		return &e.At
	case "type":
		return (*string)(&e.Type)
	case "ref":
		return &e.Ref
	case "agent":
		return &e.Agent
	case "call_id":
		return &e.CallID
	case "gate":
		return &e.Gate
	case "tool":
		return &e.Tool
	case "sha256":
		return &e.SHA256
	case "binding":
		return &e.Binding
	case "body_sha256":
		return &e.BodySHA256
	case "revision":
		return &e.Revision
	case "effect":
		return (*string)(&e.Effect)
	case "approvals_needed":
		return &e.ApprovalsNeeded
	case "rule":
		return &e.Rule
	case "read_only":
		return &e.ReadOnly
	case "continues":
		return &e.Continues
	case "voided":
		return &e.Voided
	case "approver":
		return &e.Approver
	case "identity_source":
		return &e.IdentitySource
	case "delegate":
		return &e.Delegate
	case "asserted":
		return &e.Asserted
	case "disposition":
		return (*string)(&e.Disposition)
	case "by":
		return &e.By
	case "reason":
		return &e.Reason
	case "code":
		return &e.Code
	case "count":
		return &e.Count
	case "shadow":
		return &e.Shadow
	case "attempt":
		return &e.Attempt
	case "outcome":
		return (*string)(&e.Outcome)
	case "status":
		return &e.Status
	case "result_sha256":
		return &e.ResultSHA256
	case "is_error":
		return &e.IsError
	case "accepted":
		return &e.Accepted
	case "trace_id":
		return &e.TraceID
	case "policy_sha256":
		return &e.PolicySHA256
	case "mode":
		return &e.Mode
	case "arguments_kept":
		return &e.ArgumentsKept
	case "handover":
		return &e.Handover
	case "checkpoint":
		return &e.Checkpoint
	}
	return nil
}

// setField stores a valid JSON value, or returns what kind of value is wanted.
func setField(field any, value string) (want string) {
	if value == "null" {
		return ""
	}
	switch p := field.(type) {
	case *string:
		if value[0] != '"' {
			return "a string"
		}
		*p = unquote(value)
	case *int:
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || n < 0 {
			return "a whole number from 0 to 2147483647"
		}
		*p = int(n)
	case *int64:
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < 0 || n > maxTreeSize {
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
		*p, _ = time.Parse(time.RFC3339, strings.Trim(value, `"`))
	}
	return ""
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
