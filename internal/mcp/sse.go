package mcp

import (
	"bytes"
	"net/http"
	"strings"
)

const (
	eventStream = "text/event-stream"

	dataField      = "data: "
	startOfMessage = "event: message\n" + dataField
	endOfEvent     = "\n\n"
)

func hasType(h http.Header, mediaType string) bool {
	given, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(given), mediaType)
}

func isEventStream(h http.Header) bool { return hasType(h, eventStream) }

// asData returns a part of a JSON text as it must stand in an event's data.
// A CR would end the line, and in JSON can only be white space.
func asData(text []byte) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r"), []byte(" ")), []byte("\n"), []byte("\n"+dataField))
}

// maxEventField bounds a field's name, an event's type and its ID.
const maxEventField = 1 << 10

// eventReader reads server-sent events as they arrive, holding no line in
// memory, and hands the data of each message event to an outliner.
type eventReader struct {
	data *outliner
	onID func(id []byte)

	name      []byte // of this line's field
	value     []byte // of this line, unless it is data
	inValue   bool   // the colon has been read
	atValue   bool   // and nothing after it
	afterCR   bool   // the last line ended in CR, so an LF that follows is part of its end
	notFirst  bool   // this is not the first line, which may begin with a byte order mark
	otherType bool   // the event has a type other than "message"
}

func (r *eventReader) write(p []byte) {
	for len(p) > 0 {
		if r.afterCR && p[0] == '\n' {
			p = p[1:]
		}
		r.afterCR = false
		end := bytes.IndexAny(p, "\r\n")
		if end < 0 {
			r.continueLine(p)
			return
		}
		r.continueLine(p[:end])
		r.endLine()
		r.afterCR, p = p[end] == '\r', p[end+1:]
	}
}

func (r *eventReader) continueLine(p []byte) {
	if !r.inValue {
		var name []byte
		name, p, r.inValue = bytes.Cut(p, []byte{':'})
		r.name, r.atValue = appendBounded(r.name, name), r.inValue
	}
	if r.atValue && len(p) > 0 {
		p, r.atValue = bytes.TrimPrefix(p, []byte{' '}), false
	}
	switch field := r.field(); {
	case field == "data" && !r.otherType:
		r.data.write(p)
	case field == "id" || field == "event":
		r.value = appendBounded(r.value, p)
	}
}

func (r *eventReader) endLine() {
	switch field := r.field(); {
	case field == "" && !r.inValue:
		r.data.reset()
		r.otherType = false
	case field == "data" && !r.otherType:
		r.data.write([]byte{'\n'})
	case field == "event":
		r.otherType = len(r.value) > 0 && string(r.value) != "message"
	case field == "id" && len(r.value) > 0 && r.onID != nil:
		r.onID(r.value)
	}
	r.name, r.value, r.inValue, r.atValue, r.notFirst = r.name[:0], r.value[:0], false, false, true
}

func (r *eventReader) field() string {
	if r.notFirst {
		return view(r.name)
	}
	return view(bytes.TrimPrefix(r.name, []byte("\uFEFF")))
}

func appendBounded(dst, p []byte) []byte {
	return append(dst, p[:min(len(p), maxEventField-len(dst))]...)
}
