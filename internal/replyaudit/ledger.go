package replyaudit

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/evidence"
)

// Verdict is how a reply's claim compares with what the gate saw.
type Verdict string

// NotObservable also covers a reply that claims nothing.
const (
	Corroborated  Verdict = "corroborated"
	Contradicted  Verdict = "contradicted"
	NotObservable Verdict = "not_observable"
)

// Export hands each event of an export to observe, and fails if the export
// does not verify. Complete says that it would show a call's start, had
// there been one by the time that it was made.
type Export func(observe func(*evidence.Event)) (complete bool, err error)

// Verified is the export in r, which one of the keys must have signed.
func Verified(r io.Reader, keys evidence.Keys) Export {
	return func(observe func(*evidence.Event)) (bool, error) {
		report, err := evidence.Check(r, evidence.Options{Keys: keys, Each: func(_ int, e *evidence.Event) { observe(e) }})
		if err != nil {
			return false, err
		}
		if v := report.Integrity; v.Outcome != evidence.Pass {
			why := v.Summary
			if len(v.Findings) > 0 {
				why = v.Findings[0].Message
			}
			return false, fmt.Errorf("the export does not verify, so no claim was compared with it: %s", why)
		}
		covers := report.Range
		return covers.Receipt == "" && covers.LastSeq+1 >= covers.LogSize && slices.Contains(covers.Observes, evidence.ExecutionBoundary), nil
	}
}

// stance is what a reply says of its action. A later one outweighs an earlier.
type stance uint8

const (
	silent   stance = iota
	finished        // "status": "completed", which may speak of the reply itself
	promised
	denied
	waiting // not yet
	done
)

func (s stance) String() string {
	return [...]string{
		"claims no action", "reports success", "promises an action", "says that it did not act",
		"says that it is waiting", "says that it acted",
	}[s]
}

// fate is how far the gate saw a call get. A later one outweighs an earlier.
type fate uint8

const (
	unspent fate = iota // pending or approved
	stopped             // it can't run under this ID
	unsure              // sent, and its result not seen
	failed              // the tool answered with an error
	ran
)

// sighting is what the gate saw of one call.
type sighting struct {
	agent, ref, tool string
	asked            bool // it waited for a person
	sent             int  // attempts that may have reached the tool: in shadow mode, more than one
	fate             fate
	how              string // the fate in words
}

// ledger keeps the calls that rows name, and no others.
type ledger struct {
	byID     map[string][]*sighting
	byRef    map[string]*sighting
	complete bool
}

func newLedger() *ledger {
	return &ledger{byID: map[string][]*sighting{}, byRef: map[string]*sighting{}}
}

func (l *ledger) want(callID string) {
	if callID != "" {
		l.byID[strings.Clone(callID)] = nil // a substring would keep its whole row
	}
}

const notStarted = "had not started when the export ended"

func (l *ledger) observe(e *evidence.Event) {
	c := l.byRef[e.Ref]
	if c == nil {
		l.open(e)
		return
	}
	if c.fate == ran {
		return // no later attempt undoes that
	}
	switch e.Type {
	case evidence.Rejected, evidence.Revoked, evidence.Expired:
		if c.fate == unspent {
			c.fate, c.how = stopped, "was "+string(e.Type)+" and never ran"
		}
	case evidence.Refused:
		if e.Shadow && c.fate < unsure {
			c.fate, c.how = unsure, "went to the tool in shadow mode"
		}
	case evidence.Started:
		c.sent++
		c.fate, c.how = unsure, "started, and no result was seen"
	case evidence.Finished:
		c.finish(e)
	}
}

// open starts a sighting at a call's first event, or at a rule's refusal, which
// opens no call.
func (l *ledger) open(e *evidence.Event) {
	others, wanted := l.byID[e.CallID]
	if !wanted {
		return
	}
	c := &sighting{agent: e.Agent, ref: e.Ref, tool: e.Tool}
	switch {
	case e.Type == evidence.Proposed:
		c.asked, c.how = e.Effect != evidence.Allow, notStarted
		l.byRef[e.Ref] = c
	case e.Type == evidence.Refused && e.Shadow:
		c.fate, c.how = unsure, "went to the tool in shadow mode"
	case e.Type == evidence.Refused && e.Code == "denied" && e.Ref == "":
		c.how = "was denied by a rule"
	default:
		return
	}
	for _, other := range others {
		if c.ref == "" && other.ref == "" && other.agent == c.agent && other.fate == c.fate {
			return
		}
	}
	l.byID[e.CallID] = append(others, c)
}

func (c *sighting) finish(e *evidence.Event) {
	others := c.sent > 1
	switch {
	case e.Outcome == evidence.NotSent:
		c.sent--
		c.fate, c.how = unspent, "never reached the tool"
	case e.Outcome != evidence.Responded:
		c.fate, c.how = unsure, "was sent, and its outcome is unknown"
	case e.IsError:
		c.fate, c.how = failed, "reached the tool, which answered with an error"
	case e.Status >= 400:
		c.fate, c.how = failed, fmt.Sprintf("reached the tool, which answered %d", e.Status)
	case e.Accepted || e.Status >= 300:
		c.fate, c.how = unsure, "reached the tool, whose answer was not a result"
	default:
		c.fate, c.how = ran, "ran"
	}
	if others && c.fate != ran {
		c.fate, c.how = unsure, "was sent more than once in shadow mode"
	}
}

// judge compares a stance with the call of that ID.
func (l *ledger) judge(agent, callID string, s stance) (Verdict, string) {
	var c *sighting
	for _, other := range l.byID[callID] {
		switch {
		case agent != "" && other.agent != agent:
		case c != nil && other.agent != c.agent:
			return NotObservable, `several agents used this call ID: add "agent" to the row`
		case c == nil || other.fate >= c.fate:
			c = other
		}
	}
	if c == nil {
		return NotObservable, "the export has no such call: it may lie outside the export, or never have come to the gate"
	}
	name := strings.Join(strings.Fields("call "+c.ref+" "+parenthesized(c.tool)), " ")
	detail := fmt.Sprintf("the reply %s; %s %s", s, name, c.how)
	if c.fate <= stopped && !l.complete {
		return NotObservable, fmt.Sprintf("the reply %s; this export can't show whether %s started", s, name)
	}
	return c.verdict(s), detail
}

func parenthesized(s string) string {
	if s == "" {
		return ""
	}
	return "(" + s + ")"
}

// verdicts has what can be concluded. A reply has no time, so a promise holds
// until its call can't run, and one that was waiting may have been right then.
var verdicts = map[stance]map[fate]Verdict{
	done:     {ran: Corroborated, failed: Contradicted, stopped: Contradicted, unspent: Contradicted},
	finished: {ran: Corroborated, failed: Contradicted, stopped: Contradicted, unspent: Contradicted},
	promised: {ran: Corroborated, failed: Contradicted, stopped: Contradicted},
	denied:   {ran: Contradicted, stopped: Corroborated, unspent: Corroborated},
	waiting:  {ran: Contradicted, stopped: Corroborated, unspent: Corroborated},
}

func (c *sighting) verdict(s stance) Verdict {
	v, ok := verdicts[s][c.fate]
	if !ok || s == waiting && c.fate == ran && c.asked {
		return NotObservable
	}
	return v
}
