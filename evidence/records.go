package evidence

import (
	"bytes"
	"fmt"
	"io"

	"github.com/countersign-proxy/countersign/internal/text"
)

// records yields the JSON objects of an export. Each is one line, unless a JSON
// tool has indented the file or wrapped it in an array. That spoils its
// integrity, but its events are still worth checking.
type records struct {
	lines     *text.Lines
	multiline bool

	bytes []byte // the object, valid until the next call of next
	line  int    // where it starts

	rest []byte // when multiline: what is left of the current line
	err  error
}

func newRecords(r io.Reader) *records {
	return &records{lines: text.NewLines(r, MaxLine)}
}

func (r *records) next() bool {
	if r.multiline {
		return r.gather()
	}
	if !r.lines.Next() {
		r.err = r.lines.Err()
		return false
	}
	if r.line == 0 {
		if first := bytes.TrimSpace(r.lines.Bytes()); first[0] == '[' || string(first) == "{" {
			r.multiline, r.rest = true, first
			return r.gather()
		}
	}
	r.bytes, r.line = r.lines.Bytes(), r.lines.Number()
	return true
}

// gather collects the next outermost object, from however many lines.
func (r *records) gather() bool {
	r.bytes = r.bytes[:0]
	var nesting text.Nesting
	for {
		if len(r.bytes) == 0 {
			r.rest, r.line = bytes.TrimLeft(r.rest, "[,] \t"), r.lines.Number()
		}
		for end := 0; end < len(r.rest); {
			n, found := text.NextBracket(&nesting, r.rest[end:])
			end += n
			if found && nesting.Depth <= 0 && r.rest[end-1] == '}' {
				r.bytes, r.rest = append(r.bytes, r.rest[:end]...), r.rest[end:]
				return true
			}
		}
		if len(r.rest) > 0 {
			r.bytes, r.rest = append(append(r.bytes, r.rest...), '\n'), nil
		}
		if len(r.bytes) > MaxLine {
			r.err = fmt.Errorf("the object that starts on line %d is %w: the limit is %d bytes", r.line, text.ErrTooLong, MaxLine)
			return false
		}
		if !r.lines.Next() {
			r.err = r.lines.Err()
			return r.err == nil && len(r.bytes) > 0
		}
		r.rest = r.lines.Bytes()
	}
}
