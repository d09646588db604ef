package evidence

import (
	"bytes"
	"fmt"
)

// Body is bytes that someone holds, and says are the approved arguments of a call.
type Body struct {
	Ref   string
	Name  string // what to call it in the report, such as its file's name
	Bytes []byte
}

// bodies keeps what was approved for the few calls that a Body names.
type bodies struct {
	expected []Body
	calls    map[string]*approvedBody
}

type approvedBody struct {
	seen, cut, approved bool
	proposed            digest
	sha256              digest // of the latest revision
	whole               digest // of the whole body that carried it, where that is more
	line, startLine     int
	ending              Type
}

func newBodies(expected []Body) bodies {
	b := bodies{expected, map[string]*approvedBody{}}
	for _, body := range expected {
		b.calls[body.Ref] = new(approvedBody)
	}
	return b
}

// observe records a call's state after each of its events, until it has run or ended.
func (b *bodies) observe(c *call, line int, e *Event) {
	a := b.calls[c.ref]
	if a == nil || a.ending != "" || a.startLine != 0 && c.ranLine != 0 {
		return
	}
	want, wantLine := c.approvedBytes()
	a.seen, a.cut, a.ending, a.proposed = true, c.cut, c.ending, c.proposed.sha256
	a.sha256, a.line = want.sha256, wantLine
	a.approved = c.effect != Deny && c.tally.people >= c.approvalsNeeded()
	switch sent := parseDigest(e.SHA256); {
	case e.Type == Started && sent == want.sha256:
		a.startLine, a.whole = line, parseDigest(e.BodySHA256)
	case e.Type == Finished && !e.Outcome.Ran():
		a.startLine = 0
	}
}

func (b *bodies) verdict(k *checker) *Verdict {
	v := &Verdict{ID: "expected_bodies", Claim: "the bytes given are the approved ones"}
	for _, body := range b.expected {
		a, name, sum := b.calls[body.Ref], quote(body.Name), digestOf(body.Bytes)
		where, expected := at(body.Ref, a.line), fmt.Sprintf("bytes with sha256 %v", a.sha256)
		switch {
		case !a.seen:
			v.notObservable("no_such_call", where, "an export that includes the call", "the call is not in this file, so %s can't be compared", name)
		case a.cut:
			v.notObservable("cut_by_range", where, "an export that includes the call's proposed event", "the call began before this range")
		case !a.approved:
			v.add(k.missing(DecisionBoundary), "not_approved", where, "a call that was approved", "the call was not approved, so neither are the bytes in %s", name)
		case a.sha256.absent():
			v.notObservable("no_digest", where, "an approval with a sha256", "the approval records no digest to compare %s with", name)
		case sum != a.sha256 && sum != a.whole:
			v.fail("body_differs", where, expected, "%s does not hold the approved bytes: its sha256 is %v%s", name, sum, a.nearMiss(body.Bytes))
		case a.ending != "":
			v.fail("approval_withdrawn", where, "an approval that stood", "%s holds bytes that were approved, but the call was then %s", name, a.ending)
		case a.startLine != 0:
			v.pass()
			v.note("%s holds the bytes approved for %s on line %d, and sent on line %d.", name, quote(body.Ref), a.line, a.startLine)
		default:
			v.pass()
			v.note("%s holds the bytes approved for %s on line %d. This file does not show them sent.", name, quote(body.Ref), a.line)
		}
	}
	v.conclude()
	v.Summary = v.counts("file")
	return v
}

// nearMiss names a harmless cause of the difference, if it finds one.
func (a *approvedBody) nearMiss(held []byte) string {
	if digestOf(held) == a.proposed {
		return ". These are the bytes that were proposed, before an edit"
	}
	plain := bytes.TrimPrefix(held, []byte("\ufeff"))
	lf := bytes.ReplaceAll(plain, []byte("\r\n"), []byte("\n"))
	for _, variant := range [][]byte{plain, bytes.TrimRight(plain, "\r\n"), lf, bytes.TrimRight(lf, "\n")} {
		if digestOf(variant) == a.sha256 {
			return ". It differs only by line ends or a byte order mark, such as an editor adds"
		}
	}
	return ""
}
