package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// inclusion is an event of a receipt, waiting for the checkpoint.
type inclusion struct {
	seq             int64
	line            int
	leaf, canonical tlog.Hash // of the line as it is, and as the gate would encode it
	proof           tlog.RecordProof
	proved          bool
}

func (in *integrity) receiptEvent(line int, raw, canonical []byte, e *Event) {
	p := in.part
	if e.Ref != p.Receipt.Ref || len(p.proofs) == len(p.Receipt.Seqs) {
		in.fail("inserted_line", at(e.Ref, line), "only the events that the header lists", "line %d is not an event of this receipt: it was inserted or changed", line)
		p.damaged = true
		return
	}
	p.proofs = append(p.proofs, inclusion{seq: e.Seq, line: line, leaf: tlog.RecordHash(raw), canonical: tlog.RecordHash(canonical)})
}

func (in *integrity) proof(line int, raw []byte) {
	if in.opts.Unsigned {
		return
	}
	p := in.part
	if p == nil || len(p.proofs) == 0 || p.proofs[len(p.proofs)-1].proved {
		in.fail("inserted_line", at("", line), "one proof after each event of a receipt",
			"the proof on line %d follows no event: a line was dropped, inserted or reordered", line)
		return
	}
	last := &p.proofs[len(p.proofs)-1]
	last.proved, p.lastLine = true, line
	value, err := soleMember(raw, "proof")
	if err == nil {
		// Encoding it again shows up a change to the spare bits of base64.
		var texts []string
		if json.Unmarshal([]byte(value), &last.proof) != nil || json.Unmarshal([]byte(value), &texts) != nil || len(texts) > 64 ||
			!slices.EqualFunc(last.proof, texts, func(h tlog.Hash, text string) bool { return h.String() == text }) {
			err = errors.New(`"proof" must be a list of hashes in base64`)
		}
	}
	if err != nil {
		last.proof = nil
		in.malformedLine(line, err)
	}
}

// receiptContents checks each proof, and reports whether all hold for the lines
// as they are, and for the lines as the gate would encode them.
func (in *integrity) receiptContents(p *part, c Checkpoint) (intact, sameValues bool) {
	var got []int64
	for _, e := range p.proofs {
		got = append(got, e.seq)
	}
	if want := p.Receipt.Seqs; !slices.Equal(got, want) {
		code, cause := "changed_line", "a line was changed or inserted"
		if len(got) < len(want) {
			code, cause = "dropped_line", "a line was dropped"
		} else if slices.Equal(slices.Sorted(slices.Values(got)), want) {
			code, cause = "reordered_lines", "lines were reordered"
		}
		in.fail(code, at(p.Receipt.Ref, p.line), fmt.Sprintf("the %d events that the header lists, in order", len(want)), "%s: the events are not those that the header lists", cause)
		return false, false
	}
	intact = true
	for _, e := range p.proofs {
		holds := func(leaf tlog.Hash) bool {
			return e.proved && tlog.CheckRecord(e.proof, c.Size, c.Root, e.seq, leaf) == nil
		}
		switch {
		case holds(e.leaf):
		case holds(e.canonical):
			intact = false
		default:
			in.fail("changed_line", at(p.Receipt.Ref, e.line), "a proof that the signed log holds this line", "line %d was changed, or its proof was changed or dropped", e.line)
		}
	}
	return intact, true
}
