package gitpack

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// applyDeltas makes each object whose base is in the pack, wherever it stands.
func (p *Pack) applyDeltas() {
	bases := slices.DeleteFunc(slices.Clone(p.all), func(o *object) bool { return o.id == "" })
	for i := 0; i < len(bases); i++ {
		base := bases[i]
		for _, key := range []any{base.offset, base.id} {
			for _, o := range p.waiting[key] {
				if err := p.apply(o, base); err != nil {
					p.Err = cmp.Or(p.Err, err)
					continue
				}
				p.Deltas--
				bases = append(bases, o)
			}
			delete(p.waiting, key)
		}
	}
}

// apply turns a delta into the object that it describes.
func (p *Pack) apply(o, base *object) error {
	if o.data == nil || base.data == nil {
		return ErrTooLarge
	}
	baseSize, size, instructions, ok := cutSizes(o.data)
	switch {
	case !ok || baseSize != uint64(base.size):
		return ErrDamaged
	case size > uint64(max(p.inflateRoom, 0)) || !p.keep(int(size)):
		return ErrTooLarge
	}
	p.inflateRoom -= int(size)
	result := make([]byte, 0, size)
	for len(instructions) > 0 {
		var in instruction
		in, instructions, ok = cutInstruction(instructions)
		if !ok || in.from+in.copied > baseSize || uint64(len(result)+len(in.added))+in.copied > size {
			return ErrDamaged
		}
		result = append(append(result, in.added...), base.data[in.from:in.from+in.copied]...)
	}
	if uint64(len(result)) != size {
		return ErrDamaged
	}
	o.kind, o.size, o.data = base.kind, len(result), result
	sum := p.hasher(o)
	sum.Write(result)
	p.identify(o, sum)
	return nil
}

func cutSizes(delta []byte) (base, result uint64, instructions []byte, ok bool) {
	base, n := binary.Uvarint(delta)
	if n <= 0 {
		return 0, 0, nil, false
	}
	result, m := binary.Uvarint(delta[n:])
	return base, result, delta[n+max(m, 0):], m > 0
}

// An instruction adds bytes of its own, or copies some from the base.
type instruction struct {
	added        []byte
	from, copied uint64
}

func cutInstruction(b []byte) (in instruction, rest []byte, ok bool) {
	op, rest := b[0], b[1:]
	if op&0x80 == 0 {
		if op == 0 || int(op) > len(rest) {
			return in, nil, false
		}
		return instruction{added: rest[:op]}, rest[op:], true
	}
	var operands uint64 // four bytes of offset and three of size, each zero unless its bit is set
	for i := range 7 {
		if op&(1<<i) == 0 {
			continue
		}
		if len(rest) == 0 {
			return in, nil, false
		}
		operands, rest = operands|uint64(rest[0])<<(8*i), rest[1:]
	}
	return instruction{from: operands & 0xffffffff, copied: cmp.Or(operands>>32, 0x10000)}, rest, true
}

// Fragments returns, for each delta that could not be applied, the runs of bytes
// that it adds to its base. Where they go, and what it leaves out, is unknown.
func (p *Pack) Fragments() (deltas [][][]byte) {
	for _, o := range p.all {
		_, _, instructions, ok := cutSizes(o.data)
		if o.id != "" || !ok {
			continue
		}
		var runs [][]byte
		for inRun := false; len(instructions) > 0 && p.step(); {
			var in instruction
			in, instructions, _ = cutInstruction(instructions)
			if in.added != nil && !inRun {
				runs = append(runs, nil)
			}
			if inRun = in.added != nil; inRun {
				runs[len(runs)-1] = append(runs[len(runs)-1], in.added...)
			}
		}
		deltas = append(deltas, runs)
	}
	return deltas
}
