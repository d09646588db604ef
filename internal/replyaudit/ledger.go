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

// progress is how far the gate saw a call get. A later one outweighs an earlier.
type progress uint8

const (
	unspent   progress = iota // pending or approved
	stopped                   // it can't run under this ID
	uncertain                 // sent, and its result not seen
	failed                    // the tool answered with an error
	ran
)

// seenCall is what the gate saw of one call.
type seenCall struct {
	agent, ref, tool string
	asked            bool // it waited for a person
	sent             int  // attempts that may have reached the tool: in shadow mode, more than one
	progress         progress
	how              string // the progress in words
}

// ledger keeps the calls that rows name, and no others.
type ledger struct {
	byID     map[string][]*seenCall
	byRef    map[string]*seenCall
	complete bool
}

func newLedger() *ledger {
	return &ledger{byID: map[string][]*seenCall{}, byRef: map[string]*seenCall{}}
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
	if c.progress == ran {
		return // no later attempt undoes that
	}
	switch e.Type {
	case evidence.Rejected, evidence.Revoked, evidence.Expired:
		if c.progress == unspent {
			c.progress, c.how = stopped, "was "+string(e.Type)+" and never ran"
		}
	case evidence.Refused:
		if e.Shadow && c.progress < uncertain {
			c.progress, c.how = uncertain, "went to the tool in shadow mode"
		}
	case evidence.Started:
		c.sent++
		c.progress, c.how = uncertain, "started, and no result was seen"
	case evidence.Finished:
		c.finish(e)
	}
}

// open starts to follow a call at its first event, or at a rule's refusal, which
// opens no call.
func (l *ledger) open(e *evidence.Event) {
	others, wanted := l.byID[e.CallID]
	if !wanted {
		return
	}
	c := &seenCall{agent: e.Agent, ref: e.Ref, tool: e.Tool}
	switch {
	case e.Type == evidence.Proposed:
		c.asked, c.how = e.Effect != evidence.Allow, notStarted
		l.byRef[e.Ref] = c
	case e.Type == evidence.Refused && e.Shadow:
		c.progress, c.how = uncertain, "went to the tool in shadow mode"
	case e.Type == evidence.Refused && e.Code == "denied" && e.Ref == "":
		c.how = "was denied by a rule"
	default:
		return
	}
	for _, other := range others {
		if c.ref == "" && other.ref == "" && other.agent == c.agent && other.progress == c.progress {
			return
		}
	}
	l.byID[e.CallID] = append(others, c)
}

func (c *seenCall) finish(e *evidence.Event) {
	others := c.sent > 1
	switch {
	case e.Outcome == evidence.NotSent:
		c.sent--
		c.progress, c.how = unspent, "never reached the tool"
	case e.Outcome == evidence.Declined:
		c.sent--
		c.progress, c.how = unspent, fmt.Sprintf("was declined by the tool, which answered %d", e.Status)
	case e.Outcome != evidence.Responded:
		c.progress, c.how = uncertain, "was sent, and its outcome is unknown"
	case e.IsError:
		c.progress, c.how = failed, "reached the tool, which answered with an error"
	case e.Status >= 400:
		c.progress, c.how = failed, fmt.Sprintf("reached the tool, which answered %d", e.Status)
	case e.Accepted || e.Status >= 300:
		c.progress, c.how = uncertain, "reached the tool, whose answer was not a result"
	default:
		c.progress, c.how = ran, "ran"
	}
	if others && c.progress != ran {
		c.progress, c.how = uncertain, "was sent more than once in shadow mode"
	}
}

// judge compares a stance with the call of that ID.
func (l *ledger) judge(agent, callID string, s stance) (Verdict, string) {
	var c *seenCall
	for _, other := range l.byID[callID] {
		switch {
		case agent != "" && other.agent != agent:
		case c != nil && other.agent != c.agent:
			return NotObservable, `several agents used this call ID: add "agent" to the row`
		case c == nil || other.progress >= c.progress:
			c = other
		}
	}
	if c == nil {
		return NotObservable, "the export has no such call: it may lie outside the export, or never have come to the gate"
	}
	name := "call " + c.ref
	if c.tool != "" {
		name += " (" + c.tool + ")"
	}
	name = strings.Join(strings.Fields(name), " ")
	detail := fmt.Sprintf("the reply %s; %s %s", s, name, c.how)
	if c.progress <= stopped && !l.complete {
		return NotObservable, fmt.Sprintf("the reply %s; this export can't show whether %s started", s, name)
	}
	return c.verdict(s), detail
}

// verdicts lists the pairs that are conclusive. A reply has no timestamp, so a
// promise is contradicted only once its call can't run. And if a call was held
// before it ran, a reply that says it is waiting may have been true when written.
var verdicts = map[stance]map[progress]Verdict{
	done:     {ran: Corroborated, failed: Contradicted, stopped: Contradicted, unspent: Contradicted},
	finished: {ran: Corroborated, failed: Contradicted, stopped: Contradicted, unspent: Contradicted},
	promised: {ran: Corroborated, failed: Contradicted, stopped: Contradicted},
	denied:   {ran: Contradicted, stopped: Corroborated, unspent: Corroborated},
	waiting:  {ran: Contradicted, stopped: Corroborated, unspent: Corroborated},
}

func (c *seenCall) verdict(s stance) Verdict {
	v, ok := verdicts[s][c.progress]
	if !ok || s == waiting && c.progress == ran && c.asked {
		return NotObservable
	}
	return v
}
