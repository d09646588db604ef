package evidence

import (
	"cmp"
	"fmt"
	"slices"
)

// sequence remembers the order in which seqs came. It serves only to say how a
// file was tampered with: the Merkle tree is what proves that a file is intact.
type sequence struct {
	runs       []run // an intact export has one
	unnumbered int   // the first line with no seq
	overflow   bool
}

// run is a stretch of events whose seqs count up by one.
type run struct {
	from, to       int64 // to is one past the last
	line, lastLine int
}

const maxRuns = 10000

func (s *sequence) add(seq int64, line int) {
	switch last := len(s.runs) - 1; {
	case seq == noSeq:
		s.unnumbered = cmp.Or(s.unnumbered, line)
	case last >= 0 && s.runs[last].to == seq:
		s.runs[last].to, s.runs[last].lastLine = seq+1, line
	case len(s.runs) == maxRuns:
		s.overflow = true
	default:
		s.runs = append(s.runs, run{seq, seq + 1, line, line})
	}
}

// diagnose reports how the events differ from the range [from, to).
func (s *sequence) diagnose(v *Verdict, from, to int64, checkpointLine int) {
	expected := fmt.Sprintf("%s, each once and in order", seqs(from, to))
	failed := v.Failed
	if s.unnumbered != 0 {
		v.fail("inserted_line", at("", s.unnumbered), expected, "line %d has no seq: it was inserted or changed", s.unnumbered)
	}
	if !s.overflow {
		sorted := slices.SortedStableFunc(slices.Values(s.runs), func(a, b run) int { return cmp.Compare(a.from, b.from) })
		next := from
		for _, r := range sorted {
			switch gap := min(r.from, to); {
			case r.from < next:
				v.fail("inserted_line", at("", r.line), expected, "a line was inserted: seq %d comes twice or is outside the range", r.from)
			case gap > next && next == from:
				v.fail("head_cut", at("", r.line), expected, "the head was cut: %s should come first, and was dropped", seqs(next, gap))
			case gap > next:
				v.fail("dropped_line", at("", r.line), expected, "a line was dropped: %s should come before line %d", seqs(next, gap), r.line)
			}
			if r.to > to {
				v.fail("inserted_line", at("", r.lastLine), expected, "a line was inserted: the checkpoint does not reach seq %d", r.to-1)
			}
			next = max(next, r.to)
		}
		if next < to {
			v.fail("tail_cut", at("", checkpointLine), expected, "the tail was cut: %s should come before the checkpoint, and was dropped", seqs(next, to))
		}
	}
	// With every seq present once, all that is left to be wrong is their order.
	for i := 1; i < len(s.runs) && v.Failed == failed; i++ {
		if before, r := s.runs[i-1], s.runs[i]; r.from < before.to || s.overflow {
			v.fail("reordered_lines", at("", before.lastLine, r.line), expected, "lines were reordered: seq %d comes after seq %d", r.from, before.to-1)
		}
	}
}

// seqs words the range [from, to).
func seqs(from, to int64) string {
	switch {
	case to <= from:
		return "no events"
	case to == from+1:
		return fmt.Sprintf("seq %d", from)
	}
	return fmt.Sprintf("seq %d to %d", from, to-1)
}
