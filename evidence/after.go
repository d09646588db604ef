package evidence

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/countersign-proxy/countersign/internal/text"
)

// ReadCheckpoint returns the signed checkpoint that r holds: a bare note, a
// checkpoint's line, or the last one of an export. An export must match its
// checkpoints. No signature is verified: see [Keys.Open] and [Options.After].
func ReadCheckpoint(r io.Reader) (string, error) {
	decoded, err := text.Decode(r)
	if err != nil {
		return "", err
	}
	const longestNote = 16 << 10
	in := bufio.NewReaderSize(decoded, longestNote)
	if head, err := in.Peek(longestNote); err == io.EOF {
		if signed, ok := bareCheckpoint(head); ok {
			return signed, nil
		}
	}
	s := newScan(&Options{})
	if err := s.readIntact(in); err != nil {
		return "", err
	}
	if s.integrity.last.signed == "" {
		return "", errors.New("it holds no checkpoint")
	}
	return s.integrity.last.signed, nil
}

// bareCheckpoint reads a note, or a checkpoint's line, however it was saved.
func bareCheckpoint(content []byte) (signed string, ok bool) {
	if line, err := soleString(content, "checkpoint"); err == nil {
		signed = line
	} else {
		var body, signatures string
		for lines := text.NewLines(bytes.NewReader(content), len(content)); lines.Next(); {
			if line := strings.TrimSpace(string(lines.Bytes())) + "\n"; strings.HasPrefix(line, "— ") {
				signatures += line
			} else {
				body += line
			}
		}
		signed = body + "\n" + signatures
	}
	_, err := ParseCheckpoint(signed)
	return signed, err == nil
}

// watchAfter keeps the root as the tree passes the size of the earlier checkpoint.
func (in *integrity) watchAfter() {
	if p := in.part; in.opts.After != "" && p.Receipt == nil && p.tree.Size() == in.opts.after.Size {
		root := p.tree.Root()
		in.afterRoot = &root
	}
}

// extends checks that this log is the earlier one with only events added.
func (in *integrity) extends() {
	if in.opts.After == "" || in.Failed > 0 {
		return
	}
	earlier, now := in.opts.after, in.last
	expected := fmt.Sprintf("a log that begins with the same %d events as the earlier one", earlier.Size)
	if now.Size == earlier.Size {
		in.afterRoot = &now.Root
	}
	if in.keys.len() > 0 {
		if _, err := in.keys.Open(in.opts.After); err != nil {
			in.fail("wrong_key", place{}, "a key file that lists the earlier checkpoint's key too", "the earlier checkpoint does not verify: %s", printable(err.Error()))
			return
		}
	}
	switch {
	case in.previous == nil:
		in.notObservable("after_out_of_range", place{}, expected, "this file has no checkpoint to compare with the earlier one")
	case now.Origin != earlier.Origin && in.restored:
		in.fail("other_log", place{}, expected, "this log, %s, was restored from a backup and does not extend %s", quote(now.Origin), quote(earlier.Origin))
	case now.Origin != earlier.Origin:
		in.fail("other_log", place{}, expected, "this is the log %s, and the earlier one is %s", quote(now.Origin), quote(earlier.Origin))
	case max(now.Size, in.previous.LogSize) < earlier.Size:
		in.fail("history_rewritten", place{}, expected, "this log has %d events and the earlier one had %d: history was rolled back, or the two files were given the wrong way round", max(now.Size, in.previous.LogSize), earlier.Size)
	case in.afterRoot == nil:
		in.notObservable("after_out_of_range", place{}, fmt.Sprintf("an export that starts at or before seq %d and reaches it, such as one made with --from %[1]d", earlier.Size),
			"this file does not reach the point at which the earlier one ends, so it can't show that it extends it")
	case *in.afterRoot != earlier.Root:
		in.fail("history_rewritten", place{}, expected, "history was rewritten and signed again: the first %d events are not those of the earlier checkpoint", earlier.Size)
	default:
		in.note("It extends the earlier checkpoint of %d events.", earlier.Size)
	}
}
