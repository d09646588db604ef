package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/scrub"
)

// A server's message is amended only within these limits. Any other passes as it is.
const (
	maxAmended      = 8 << 20
	maxAmendedDepth = 1000
)

// An amendment returns a reply with the gate's addition. It is given checked JSON.
type amendment func(reply []byte) []byte

// amend applies change to the replies in a response that have one of these ids.
func amend(res *http.Response, change amendment, ids ...requestID) {
	(&amender{change: change, ids: ids}).apply(res)
}

// amendAll applies change to every reply, and breaks the response off at one that it can't read.
func amendAll(res *http.Response, change amendment) { (&amender{change: change, all: true}).apply(res) }

var errUnreadable = errors.New("the server's message is too long, or has no single reading")

func (a *amender) apply(res *http.Response) {
	a.isStream = isEventStream(res.Header)
	scrub.Rewrite(res, func(r io.Reader) io.Reader {
		a.source = bufio.NewReader(r)
		return a
	})
	if a.all && a.source == nil && res.ContentLength != 0 { // it is in a coding that the gate doesn't know
		a.err = errUnreadable
		res.Body = struct {
			io.Reader
			io.Closer
		}{a, res.Body}
	}
}

// amender holds back one message at a time: a JSON body, or an event of a stream.
type amender struct {
	source   *bufio.Reader
	isStream bool
	change   amendment
	ids      []requestID
	all      bool

	ready   []byte
	err     error
	tooLong bool // the start of this message has been passed on
	inLine  bool // this line is not blank
	afterCR bool
}

func (a *amender) Read(p []byte) (int, error) {
	for len(a.ready) == 0 && a.err == nil {
		a.ready = a.next()
	}
	n := copy(p, a.ready)
	a.ready = a.ready[n:]
	if len(a.ready) > 0 {
		return n, nil
	}
	return n, a.err
}

func (a *amender) next() (part []byte) {
	for len(part) < maxAmended {
		var c byte
		c, a.err = a.source.ReadByte()
		if a.err != nil {
			if a.isStream && a.all {
				return nil // some clients would take an unfinished event
			} else if a.isStream || a.tooLong {
				return part
			}
			return a.messages(part)
		}
		part = append(part, c)
		if len(part) == 1 && c == '\n' && a.afterCR {
			// It belongs to the event before, and a client waits for it before it reads that.
			a.afterCR = false
			return part
		}
		if a.isStream && a.endsEvent(c) {
			if !a.tooLong {
				part = a.event(part)
			}
			a.tooLong = false
			return part
		}
	}
	a.tooLong = true
	return a.unread(part)
}

// unread returns what becomes of text that can't be amended.
func (a *amender) unread(text []byte) []byte {
	if !a.all || len(bytes.TrimSpace(text)) == 0 {
		return text
	}
	a.err = errUnreadable
	return nil
}

// endsEvent reports whether the stream's next byte ends a blank line.
func (a *amender) endsEvent(c byte) bool {
	endsLine := c == '\r' || c == '\n' && !a.afterCR
	blank := endsLine && !a.inLine
	a.inLine, a.afterCR = c != '\r' && c != '\n', c == '\r'
	return blank
}

// event returns a whole event, with its data amended.
func (a *amender) event(raw []byte) []byte {
	var others []byte
	var data [][]byte
	for line := range bytes.FieldsFuncSeq(bytes.TrimPrefix(raw, []byte("\uFEFF")), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if value, found := bytes.CutPrefix(line, []byte("data:")); found {
			data = append(data, bytes.TrimPrefix(value, []byte(" ")))
		} else {
			others = append(append(others, line...), '\n')
		}
	}
	before := bytes.Join(data, []byte("\n"))
	after := a.messages(before)
	if bytes.Equal(before, after) {
		return raw
	}
	return slices.Concat(others, []byte(dataField), asData(after), []byte(endOfEvent))
}

// messages amends one message, or those of a batch.
func (a *amender) messages(text []byte) []byte {
	if body.CheckJSON(text, maxAmendedDepth) != nil {
		return a.unread(text)
	}
	root := gjson.ParseBytes(text)
	if !root.IsArray() {
		return a.message(text)
	}
	var batch [][]byte
	for _, item := range root.Array() {
		batch = append(batch, a.message([]byte(item.Raw)))
	}
	return slices.Concat([]byte("["), bytes.Join(batch, []byte(",")), []byte("]"))
}

func (a *amender) message(text []byte) []byte {
	if gjson.GetBytes(text, "method").Exists() || !a.all && !slices.Contains(a.ids, idOf(gjson.GetBytes(text, "id"))) {
		return text
	}
	return a.change(text)
}
