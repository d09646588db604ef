package mcp

import (
	"bytes"
	"crypto/sha256"
	"hash"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
)

// maxOutline bounds what is remembered of one message from a server.
const maxOutline = 8 << 20

// outliner finds JSON-RPC messages, alone or in a batch, in text that arrives
// in pieces. It hashes each from brace to brace, and keeps only its outline:
// the message with every container below a given depth left empty. So a result
// of any size or depth costs a few hundred bytes.
type outliner struct {
	keep int // the deepest level whose contents are kept; the message itself is 1
	emit func(outline gjson.Result, digest approval.Digest)

	maxWhole int    // the longest message that is kept whole as well
	whole    []byte // the message so far; nil once it is too long

	digest   hash.Hash
	outline  []byte
	depth    int
	inString bool
	escaped  bool
	broken   bool // the text is no JSON-RPC, or its outline is too long
}

// reset begins a new text.
func (o *outliner) reset() {
	*o = outliner{keep: o.keep, emit: o.emit, maxWhole: o.maxWhole, digest: o.digest, outline: o.outline[:0]}
}

func (o *outliner) write(p []byte) {
	for len(p) > 0 && !o.broken {
		if o.depth == 0 {
			if p = bytes.TrimLeft(p, " \t\r\n[,]"); len(p) == 0 {
				return
			}
			if o.broken = p[0] != '{'; o.broken {
				return
			}
			o.begin()
		}
		n := o.scan(p)
		o.digest.Write(p[:n])
		if o.whole != nil && len(o.whole)+n <= o.maxWhole {
			o.whole = append(o.whole, p[:n]...)
		} else {
			o.whole = nil
		}
		p = p[n:]
		if o.broken = len(o.outline) > maxOutline; !o.broken && o.depth == 0 && gjson.ValidBytes(o.outline) {
			var sum approval.Digest
			o.digest.Sum(sum[:0])
			o.emit(gjson.Parse(view(o.outline)), sum)
		}
	}
}

func (o *outliner) begin() {
	if o.digest == nil {
		o.digest, o.outline = sha256.New(), make([]byte, 0, 256)
	}
	o.digest.Reset()
	o.outline, o.whole = o.outline[:0], []byte{}
}

// scan reads up to the end of the message or of p, and returns how far that is.
func (o *outliner) scan(p []byte) int {
	from := 0 // where the run of kept bytes began
	for i := 0; i < len(p); i++ {
		if o.inString {
			i = o.skipString(p, i)
			continue
		}
		switch p[i] {
		case '"':
			o.inString = true
		case '{', '[':
			if o.depth++; o.depth == o.keep+1 {
				o.outline = append(o.outline, p[from:i+1]...)
			}
		case '}', ']':
			if o.depth--; o.depth == o.keep {
				from = i
			} else if o.depth == 0 {
				o.outline = append(o.outline, p[from:i+1]...)
				return i + 1
			}
		}
	}
	if o.depth <= o.keep {
		o.outline = append(o.outline, p[from:]...)
	}
	return len(p)
}

// skipString returns the index of the closing quote, or of the last byte of p.
func (o *outliner) skipString(p []byte, i int) int {
	for ; i < len(p); i++ {
		switch c := p[i]; {
		case o.escaped:
			o.escaped = false
		case c == '\\':
			o.escaped = true
		case c == '"':
			o.inString = false
			return i
		}
	}
	return len(p) - 1
}
