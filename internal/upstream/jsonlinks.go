package upstream

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
)

// maxJSONLink is the length of the longest string that is taken for a link.
const maxJSONLink = 8 << 10

// linkStart begins a string, unless a backslash comes before it: in JSON, no letter follows a string's end.
var linkStart = []byte(`"http`)

// jsonLinks reads JSON in which each string that is a link to the tool names the
// gate. It changes no other byte, and holds back only what may be part of a link.
type jsonLinks struct {
	links
	source io.Reader

	held  []byte       // read, and not yet passed on
	last  byte         // the one before held
	ready bytes.Buffer // to be returned by Read
	err   error        // to be returned after ready
}

func (j *jsonLinks) Read(p []byte) (int, error) {
	for j.ready.Len() == 0 && j.err == nil {
		j.held = slices.Grow(j.held, maxJSONLink)
		var n int
		n, j.err = j.source.Read(j.held[len(j.held):cap(j.held)])
		rest := j.scan(j.held[:len(j.held)+n], j.err == nil)
		j.held = append(j.held[:0], rest...)
	}
	if j.ready.Len() == 0 {
		return 0, j.err
	}
	return j.ready.Read(p)
}

// scan makes text ready. If more may follow, it returns an ending that could be part of a link.
func (j *jsonLinks) scan(text []byte, more bool) (rest []byte) {
	for {
		start := bytes.IndexByte(text, '"')
		if start < 0 {
			j.pass(text)
			return nil
		}
		j.pass(text[:start])
		text = text[start:]

		length := 1 // the quote alone, unless it opens a link
		if j.last != '\\' && bytes.HasPrefix(linkStart, text[:min(len(text), len(linkStart))]) {
			length += 1 + bytes.IndexByte(text[1:min(len(text), maxJSONLink)], '"')
			if length == 1 && more && len(text) < maxJSONLink {
				return text
			}
		}
		j.pass(j.reword(text[:length]))
		text = text[length:]
	}
}

func (j *jsonLinks) pass(text []byte) {
	if len(text) > 0 {
		j.ready.Write(text)
		j.last = text[len(text)-1]
	}
}

// reword returns quoted as it is, unless it is a whole string, and no more than a link to the tool.
func (j *jsonLinks) reword(quoted []byte) []byte {
	var link string
	if len(quoted) == 1 || json.Unmarshal(quoted, &link) != nil || strings.ContainsAny(link, " \t\r\n") {
		return quoted
	}
	if changed := j.toGate(link); changed != link {
		quoted, _ = json.Marshal(changed) // a string always encodes
	}
	return quoted
}
