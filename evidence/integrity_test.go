package evidence

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/countersign-proxy/countersign/internal/text"
)

func linesOf(export string) []string { return slices.Collect(strings.Lines(export)) }

func TestTamperingIsNamed(t *testing.T) {
	export := reference().export()
	lines := linesOf(export)
	n := len(lines)
	join := func(parts ...[]string) string { return strings.Join(slices.Concat(parts...), "") }
	replace := func(from, to string) string { return strings.Replace(export, from, to, 1) }
	bare := string(appendQuoted(nil, must(firstKey.Sign(reference().checkpoint()))))

	for _, test := range []struct {
		name, export, codes string
		line                int
	}{
		{"a value changed", replace(`"dana"`, `"omar"`), "changed_line", 2},
		{"a line dropped", join(lines[:9], lines[10:]), "dropped_line", 10},
		{"a line repeated", join(lines[:6], lines[5:]), "inserted_line", 7},
		{"a line invented", join(lines[:6], []string{`{"type":"approved","ref":"r2"}` + "\n"}, lines[6:]), "inserted_line", 7},
		{"a line added at the end", join(lines[:n-1], []string{`{"seq":20,"type":"noted","ref":"r2"}` + "\n"}, lines[n-1:]), "inserted_line", n},
		{"a line added after the checkpoint", export + lines[5], "inserted_line", n + 1},
		{"two lines swapped", join(lines[:5], lines[6:7], lines[5:6], lines[7:]), "reordered_lines", 7},
		{"a line moved far", join(lines[:2], lines[3:15], lines[2:3], lines[15:]), "reordered_lines", 15},
		{"the first events cut", join(lines[:1], lines[3:]), "head_cut", 2},
		{"the header cut too", join(lines[3:]), "head_cut", 1},
		{"the last events cut", join(lines[:n-3], lines[n-1:]), "tail_cut", n - 2},
		{"the checkpoint cut too", join(lines[:n-3]), "tail_cut", n - 3},
		{"cut within a line", export[:len(export)-40], "malformed_line tail_cut", n},
		{"observes edited", replace(`,"result"`, ``), "header_edited", 1},
		{"the range edited", replace(`"first_seq":0`, `"first_seq":2`), "header_edited", 1},
		{"another export's header", join(linesOf(reference().span(3, 20))[:1], lines[4:]), "header_edited", 1},
		{"a checkpoint that signs no header", join(lines[:n-1]) + `{"checkpoint":` + bare + "}", "header_edited", 1},
		{"the checkpoint edited", replace(`\n20\n`, `\n19\n`), "inserted_line bad_signature", n},
		{"a claim beside the checkpoint", replace(`{"checkpoint":`, `{"audited":true,"checkpoint":`), "tail_cut malformed_line", n},
		{"signed by another key", (&testLog{signer: otherKey}).add(goodCall("r")...).export(), "wrong_key", 7},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := checked(t, test.export, trusting(firstKey))
			named := slices.ContainsFunc(r.Integrity.Findings, func(f Finding) bool { return slices.Contains(f.Lines, test.line) })
			got, want := strings.Fields(codes(r.Integrity)), strings.Fields(test.codes)
			slices.Sort(got)
			slices.Sort(want)
			if r.ExitStatus() != 1 || !slices.Equal(got, want) || !named {
				t.Errorf("got %q, want %q on line %d\n%s", got, want, test.line, joined(r))
			}
		})
	}
}

// mutations yields the export with each one change of a byte or of a line.
func mutations(export string, yield func(string)) {
	for i := range len(export) {
		yield(export[:i] + string(export[i]^(1<<(i%7))) + export[i+1:])
		if i < len(export)-1 { // the last line end is optional
			yield(export[:i] + export[i+1:])
			yield(export[:i])
		}
	}
	lines := linesOf(export)
	for i := range lines {
		rest := slices.Delete(slices.Clone(lines), i, i+1)
		yield(strings.Join(rest, ""))
		for j := range lines {
			yield(strings.Join(slices.Insert(slices.Clone(lines), j, lines[i]), ""))
			if j != i {
				yield(strings.Join(slices.Insert(slices.Clone(rest), j, lines[i]), ""))
			}
		}
	}
}

func TestEverySingleMutationIsCaught(t *testing.T) {
	l := newLog([]Event{forward}).rotate(secondKey).add(of("r", allow(refund), start(1, refund), finish(1, Responded))...)
	for name, export := range map[string]string{"whole": l.export(), "range": l.span(3, 4), "receipt": l.receipt("r")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := trusting(firstKey, secondKey)
			if r := checked(t, export, opts); r.Integrity.Outcome != Pass {
				t.Fatal(joined(r))
			}
			mutations(export, func(mutant string) {
				if r, err := Check(strings.NewReader(mutant), opts); err == nil && r.Integrity.Outcome != Fail {
					t.Fatalf("not caught:\n%s", mutant)
				}
			})
		})
	}
}

func TestASignatureHasOneSpelling(t *testing.T) {
	export := reference().export()
	last := strings.LastIndex(export, `=\n"}`) - 1 // its two low bits are spare
	if r := checked(t, export[:last]+string(export[last]+1)+export[last+1:], trusting(firstKey)); codes(r.Integrity) != "bad_signature" {
		t.Error(joined(r))
	}
}

func TestWithoutAKeyIntegrityIsNotObservable(t *testing.T) {
	export := reference().export()
	if r := checked(t, export, Options{}); r.ExitStatus() != 3 || codes(r.Integrity) != "no_key" || letters(r) != "PPPPPP" {
		t.Error(joined(r))
	}
	if r := checked(t, strings.Replace(export, "dana", "omar", 1), Options{}); r.Integrity.Outcome != Fail {
		t.Error(joined(r))
	}
}

func TestAnExportSavedAnotherWayVerifies(t *testing.T) {
	export := reference().add(of("r5", ask(refund, 1), with(reject, func(e *Event) { e.Reason = "trop élevé 🙅" }))...).export()
	crlf := strings.ReplaceAll(export, "\n", "\r\n")
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(w.Write([]byte(export)))
	must(0, w.Close())
	for name, saved := range map[string]string{
		"BOM":         "\ufeff" + export,
		"CRLF":        crlf,
		"UTF-16":      must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"blank lines": "\n" + strings.ReplaceAll(export, "\n", "\n \n"),
		"no last end": strings.TrimSpace(export),
		"gzip":        zipped.String(),
	} {
		if r := checked(t, saved, trusting(firstKey)); r.Outcome != Pass || letters(r) != "PPPPPP" {
			t.Errorf("%s:\n%s", name, joined(r))
		}
	}
}

func TestARewrittenExportFailsAndStillGetsItsChecks(t *testing.T) {
	l := reference()
	rewrite := func(export string, each func(line []byte) []byte) (out []string) {
		for _, line := range linesOf(export) {
			out = append(out, string(each(bytes.TrimSpace([]byte(line)))))
		}
		return out
	}
	sortKeys := func(line []byte) []byte {
		var members map[string]any
		must(0, json.Unmarshal(line, &members))
		return must(json.Marshal(members))
	}
	indent := func(line []byte) []byte { return must(json.MarshalIndent(json.RawMessage(line), "", "  ")) }
	spaces := func(line []byte) []byte { return bytes.ReplaceAll(line, []byte(`":`), []byte(`": `)) }
	retype := func(line []byte) []byte {
		return []byte(strings.NewReplacer(".000000Z", "+00:00", `"attempt":1`, `"attempt":1.0`).Replace(string(line)))
	}
	same := func(line []byte) []byte { return line }
	for export, want := range map[string]string{l.export(): "PPPPPP", l.receipt("r1"): "?PP?P-"} {
		for name, rewritten := range map[string]string{
			"sorted keys":       strings.Join(rewrite(export, sortKeys), "\n"),
			"spaces":            strings.Join(rewrite(export, spaces), "\n"),
			"times and numbers": strings.Join(rewrite(export, retype), "\n"),
			"indented":          strings.Join(rewrite(export, indent), "\n"),
			"an array":          "[" + strings.Join(rewrite(export, same), ",") + "]",
			"an indented array": "[\n" + strings.Join(rewrite(export, indent), ",\n") + "\n]\n",
		} {
			r := checked(t, rewritten, trusting(firstKey))
			if r.Outcome != Fail || codes(r.Integrity) != "rewritten" || !strings.Contains(joined(r), "JSON tool") || letters(r) != want {
				t.Errorf("%s:\n%s", name, joined(r))
			}
		}
	}
	// Reformatting must not pass off a changed value as harmless.
	forged := strings.Join(rewrite(strings.Replace(l.export(), "dana", "omar", 1), spaces), "\n")
	if r := checked(t, forged, trusting(firstKey)); !strings.Contains(joined(r), "may have been changed too") {
		t.Error(joined(r))
	}
}

func TestAMalformedLineNeverPasses(t *testing.T) {
	good := linesOf(reference().export())
	for _, bad := range []string{
		`not JSON`, `[]`, `{}`, `{"type":"started","ref":"r"`, `{"type":"started","ref":"r"} {}`, `{"type":"started","ref":"r",}`,
		`{"type":"started"}`, `{"type":7}`, `{"type":""}`, `{"Type":"started","ref":"r"}`,
		`{"type":"later","type":"started","ref":"r"}`, `{"type":"started","t\u0079pe":"later","ref":"r"}`, `{"type":"started","type":"later","ref":"r"}`,
		`{"type":"started","ref":"r","ref":"s"}`, `{"type":"started","ref":"r","attempt":"1"}`, `{"type":"started","ref":"r","attempt":-1}`,
		`{"type":"started","ref":"r","sha256":"abc"}`, `{"type":"finished","ref":"r","outcome":"fine"}`,
		`{"type":"proposed","ref":"r","effect":"maybe"}`, "{\"type\":\"started\",\"ref\":\"\xff\"}",
		`{"type":"started","ref":"r","x":` + strings.Repeat("[", 500_000) + `}`,
	} {
		export := strings.Join(slices.Insert(slices.Clone(good), 4, bad+"\n"), "")
		for _, opts := range []Options{trusting(firstKey), {Unsigned: true}} {
			r := checked(t, export, opts)
			if r.ExitStatus() != 1 || letters(r) != "??????" || codes(r.Integrity) != "malformed_line" || !slices.Equal(r.Integrity.Findings[0].Lines, []int{5}) {
				t.Fatalf("%.60s:\n%s", bad, joined(r))
			}
		}
	}
}

func TestUnusableInputIsAnError(t *testing.T) {
	export := reference().export()
	for input, want := range map[string]string{
		"":                    "empty",
		"ref,agent\nr1,bot\n": "not an evidence export",
		strings.Replace(export, "evidence/1", "evidence/3", 1): "use a newer one",
		`{"type":"proposed","ref":"r"}`:                        "no header",
	} {
		if _, err := Check(strings.NewReader(input), Options{Unsigned: true}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", input, err, want)
		}
	}

	padded := func(size int) string {
		const open, shut = `{"type":"x","pad":"`, `"}`
		return trace(everything, open+strings.Repeat("x", size-len(open+shut))+shut)
	}
	checked(t, padded(MaxLine), Options{Unsigned: true})
	for _, input := range []string{padded(MaxLine + 1), "{\n" + strings.Repeat("\"a\":1,\n", MaxLine/6)} {
		if _, err := Check(strings.NewReader(input), Options{}); !errors.Is(err, text.ErrTooLong) {
			t.Errorf("got %v for a line over the limit", err)
		}
	}
}

func TestAfterCatchesAHistoryThatWasSignedAgain(t *testing.T) {
	earlier := newLog(goodCall("a"))
	grown := newLog(goodCall("a"), goodCall("b"))
	forged := newLog(goodCall("x"), goodCall("b"))
	signed := must(firstKey.Sign(earlier.checkpoint()))
	lastLine := linesOf(earlier.export())[6]
	for _, file := range []string{earlier.export(), earlier.span(2, 5), earlier.receipt("a"), lastLine, signed, "\ufeff" + strings.ReplaceAll(signed, "\n", "\r\n")} {
		opts := trusting(firstKey)
		opts.After = must(ReadCheckpoint(strings.NewReader(file)))
		for export, want := range map[string]string{
			earlier.export():     "",
			grown.export():       "",
			grown.span(5, 10):    "",
			forged.export():      "history_rewritten",
			forged.span(5, 10):   "history_rewritten",
			newLog().export():    "history_rewritten",
			grown.span(6, 10):    "after_out_of_range",
			grown.span(0, 3):     "after_out_of_range",
			grown.receipt("b"):   "after_out_of_range",
			earlier.receipt("a"): "",
		} {
			if r := checked(t, export, opts); codes(r.Integrity) != want || strings.Contains(joined(r), "It extends") != (want == "") {
				t.Errorf("want %q\n%s", want, joined(r))
			}
		}
	}

	opts := trusting(firstKey)
	for want, after := range map[string]string{
		"wrong_key": must(otherKey.Sign(earlier.checkpoint())),
		"other_log": must(firstKey.Sign(Checkpoint{Origin: "elsewhere", Size: 5, Root: earlier.tree.Root()})),
	} {
		opts.After = after
		if codes(checked(t, grown.export(), opts).Integrity) != want {
			t.Errorf("%s was not reported", want)
		}
	}
	if _, err := ReadCheckpoint(strings.NewReader(strings.Replace(earlier.export(), "dana", "omar", 1))); err == nil {
		t.Error("an altered export was taken as the earlier one")
	}
}

func TestJoinedExportsCheckAsOne(t *testing.T) {
	l := reference()
	forged := newLog(goodCall("x"), goodCall("y"), goodCall("z"), goodCall("w"))
	for export, want := range map[string]string{
		l.span(0, 4) + l.span(4, 4) + l.span(4, 13) + l.span(13, 20): "",
		l.span(0, 4) + l.span(5, 20):                                 "bad_join",
		l.span(0, 4) + l.span(3, 20):                                 "bad_join",
		l.span(0, 4) + forged.span(4, 20):                            "history_rewritten",
		l.export() + l.receipt("r1"):                                 "bad_join",
	} {
		if r := checked(t, export, trusting(firstKey)); codes(r.Integrity) != want || want == "" && (letters(r) != "PPPPPP" || !r.Range.Whole) {
			t.Errorf("want %q\n%s", want, joined(r))
		}
	}
}

func TestKeyRotation(t *testing.T) {
	before := newLog(goodCall("a"))
	rotated := func() *testLog { return newLog(goodCall("a")).rotate(secondKey).add(goodCall("b")...) }
	signedBy := func(s *Signer, l *testLog) *testLog { l.signer = s; return l }
	handover := must(firstKey.HandOver(secondKey, before.checkpoint()))
	oneSignature := handover[:strings.LastIndex(handover, "— ")]

	for _, test := range []struct {
		name, export string
		opts         Options
		codes        string
	}{
		{"an old export and both keys", before.export(), trusting(secondKey, firstKey), ""},
		{"an old export and the new key", before.export(), trusting(secondKey), "wrong_key"},
		{"the new key", rotated().export(), trusting(secondKey), ""},
		{"the old key follows the hand-over", rotated().export(), trusting(firstKey), ""},
		{"and a second one", rotated().rotate(otherKey).export(), trusting(firstKey), ""},
		{"exports joined across it", before.export() + rotated().span(5, 11), trusting(firstKey), ""},
		{"a range without the hand-over", rotated().span(6, 11), trusting(firstKey), "wrong_key"},
		{"the retired key signs on", signedBy(firstKey, rotated()).export(), trusting(firstKey, secondKey), "retired_key"},
		{"the retired key hands over again", signedBy(firstKey, rotated()).rotate(otherKey).export(), trusting(firstKey), "retired_key wrong_key"},
		{"a stranger's hand-over", signedBy(otherKey, newLog()).rotate(secondKey).export(), trusting(firstKey), "wrong_key"},
		{"a hand-over moved to another history", signedBy(secondKey, newLog(goodCall("x"), []Event{{Type: KeyRotated, Handover: handover}})).export(), trusting(firstKey), "bad_handover wrong_key"},
		{"a hand-over with one signature", newLog(goodCall("a"), []Event{{Type: KeyRotated, Handover: oneSignature}}).export(), trusting(firstKey), "bad_handover"},
	} {
		if r := checked(t, test.export, test.opts); codes(r.Integrity) != test.codes {
			t.Errorf("%s: want %q\n%s", test.name, test.codes, joined(r))
		}
	}
	if _, err := ParseCheckpoint(handover); err == nil {
		t.Error("a hand-over reads as a checkpoint")
	}
}

func TestKeyFiles(t *testing.T) {
	keys, err := ReadKeys(strings.NewReader("\ufeff# current\r\n " + secondKey.PublicKey() + "\r\n\r\n" + firstKey.PublicKey() + "\r\n" + firstKey.PublicKey()))
	if err != nil || keys.len() != 2 {
		t.Errorf("got %d keys, %v", keys.len(), err)
	}
	private, public, err := GenerateKey("example.com")
	if err != nil || must(NewSigner(private+"\r\n")).PublicKey() != public {
		t.Fatal("a private key does not give its public half", err)
	}
	for file, want := range map[string]string{"# none\n": "no public key", public + "\nhello": "line 2", private: "must stay secret"} {
		if _, err := ReadKeys(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), private[len(private)-20:]) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, _, err := GenerateKey("two words"); err == nil {
		t.Error("a key was given a name that can't sign")
	}
}

func TestAReceiptProvesPresenceAndNotAbsence(t *testing.T) {
	l := reference()
	for ref, want := range map[string]string{"r1": "?PP?P-", "r2": "?--?--", "r3": "?PP?P-"} {
		r := checked(t, l.receipt(ref), trusting(firstKey))
		if r.Integrity.Outcome != Pass || letters(r) != want || r.Range.Receipt != ref || r.Range.Whole || r.ExitStatus() != 3 {
			t.Errorf("%s: got %s, want %s\n%s", ref, letters(r), want, joined(r))
		}
	}
	lines := linesOf(l.receipt("r2"))
	withoutRejection := strings.Join(slices.Delete(lines, 3, 5), "")
	if r := checked(t, withoutRejection, trusting(firstKey)); codes(r.Integrity) != "dropped_line" {
		t.Error(joined(r))
	}
}

func TestNoLineIsLostAtTheEdgeOfABatch(t *testing.T) {
	l := newLog()
	for _, lines := range []int{batchRecords - 1, batchRecords, batchRecords + 1, 2 * batchRecords, 3*batchRecords + 1} {
		for len(l.lines)+2 < lines {
			l.add(forward)
		}
		if r := checked(t, l.export(), trusting(firstKey)); r.Outcome != Pass || r.Range.Events != int64(lines-2) {
			t.Errorf("%d lines:\n%s", lines, joined(r))
		}
	}
}
