package evidence

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestDecodeReadsWhatAppendJSONWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := anyEvent(t)
		want.Type, want.Seq = "from a later version", want.Seq%maxTreeSize
		var got Event
		line := string(want.AppendJSON(nil))
		if _, regular, err := decodeLine(line, &got); err != nil || regular == strings.Contains(line, `\`) {
			t.Fatalf("%s: regular is %v, %v", line, regular, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTheGatesOwnLinesAreRegular(t *testing.T) {
	for _, line := range reference().lines {
		if _, regular, err := decodeLine(string(line), new(Event)); !regular || err != nil {
			t.Errorf("%s would be read the slow way: %v", line, err)
		}
	}
}

// FuzzJSONReader holds the hand-written JSON reader to encoding/json's verdict and values.
func FuzzJSONReader(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` { "a" : 1 , "b":[1,{"c":"]"}] } `, `{"a":"\u00e9\"\\","\u0061b":-1.5e3}`, `{"a":01}`, `{"a":1 2}`, `{"a":tru}`, `{"a":truex}`,
		`{"a":"x"y}`, `{"a":1,}`, `{,}`, `{"a"}`, `{1:2}`, `{"a":[}]}`, "{\"a\":\"\t\"}", `{"a":"\x"}`, `{"a":null}}`, `{"a\n"1:1}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || len(text) > 5000 { // deeper nesting meets encoding/json's own limit
			t.Skip()
		}
		got := map[string]json.RawMessage{}
		in := newJSONReader(text)
		for in.next() {
			got[in.name] = json.RawMessage(in.value)
		}
		err := in.err
		var want map[string]json.RawMessage
		if valid := json.Unmarshal([]byte(text), &want) == nil && want != nil; valid != (err == nil) {
			t.Fatalf("%q: got %v, but encoding/json says that valid is %v", text, err, valid)
		}
		if diff := cmp.Diff(want, got); err == nil && diff != "" {
			t.Fatal(diff)
		}
	})
}

// FuzzCheck looks for input that crashes the reader or a report, or that
// verifies with other events than those that were signed.
func FuzzCheck(f *testing.F) {
	l := newLog(of("r", ask(refund, 1), approve("dana", refund), start(1, refund), finish(1, Responded))).rotate(secondKey)
	for _, seed := range []string{l.export(), l.span(2, 4), l.span(0, 1) + l.span(1, 3), l.receipt("r"), "[\n{\n}]", trace(everything, `{"type":"finished","ref":"r"}`)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		opts, forged := trusting(firstKey, secondKey), false
		opts.Timelines, opts.Bodies = true, []Body{{Ref: "r"}}
		opts.Each = func(_ int, e *Event) {
			forged = forged || e.Seq < 0 || e.Seq >= int64(len(l.lines)) || !bytes.Equal(e.AppendJSON(nil), l.lines[e.Seq])
		}
		_ = WriteCSV(io.Discard, bytes.NewReader(input))
		_, _ = ReadCheckpoint(bytes.NewReader(input))
		r, err := Check(bytes.NewReader(input), opts)
		if err != nil {
			return
		}
		if forged && r.Integrity.Outcome != Fail {
			t.Fatal("an event that was never signed verifies")
		}
		if strings.ContainsFunc(text(r), func(c rune) bool { return c < ' ' && c != '\n' }) {
			t.Fatal("the report holds a control character")
		}
		must(0, r.WriteJUnit(io.Discard))
		must(0, r.WriteHTML(io.Discard))
	})
}
