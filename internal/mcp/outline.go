package mcp

import (
	"bytes"
	"crypto/sha256"
	"hash"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/text"
)

// maxOutline bounds what is remembered of one message from a server.
const maxOutline = 8 << 20

// outliner finds JSON-RPC messages, alone or in a batch, in text that arrives
// in pieces. It hashes each from brace to brace, and keeps only its outline:
// the message with every container below a given depth left empty. So a result
// of any size or depth costs a few hundred bytes. A parser would hold each
// string whole, and refuse a deep result.
type outliner struct {
	keep int // the deepest level whose contents are kept; the message itself is 1
	emit func(outline gjson.Result, digest approval.Digest)

	maxWhole int    // the longest message that is kept whole as well
	whole    []byte // the message so far; nil once it is too long

	digest  hash.Hash
	outline []byte
	nesting text.Nesting
	broken  bool // the text is no JSON-RPC, or its outline is too long
}

// reset begins a new text.
func (o *outliner) reset() {
	*o = outliner{keep: o.keep, emit: o.emit, maxWhole: o.maxWhole, digest: o.digest, outline: o.outline[:0]}
}

func (o *outliner) write(p []byte) {
	for len(p) > 0 && !o.broken {
		if o.nesting.Depth == 0 {
			p = bytes.TrimLeft(p, " \t\r\n[,]")
			o.broken = len(p) > 0 && p[0] != '{'
			if len(p) == 0 || o.broken {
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
		o.broken = len(o.outline) > maxOutline
		if !o.broken && o.nesting.Depth == 0 && gjson.ValidBytes(o.outline) {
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
func (o *outliner) scan(p []byte) (end int) {
	for {
		depth := o.nesting.Depth
		n, _ := text.NextBracket(&o.nesting, p[end:])
		if depth <= o.keep {
			o.outline = append(o.outline, p[end:end+n]...)
		} else if o.nesting.Depth == o.keep {
			o.outline = append(o.outline, p[end+n-1]) // the bracket that closes what was left out
		}
		end += n
		if end == len(p) || o.nesting.Depth == 0 {
			return end
		}
	}
}
