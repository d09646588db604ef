package evidence

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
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
		if _, regular, err := decodeLine([]byte(line), &got); err != nil || regular == strings.Contains(line, `\`) {
			t.Fatalf("%s: regular is %v, %v", line, regular, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTheGatesOwnLinesAreRegular(t *testing.T) {
	for _, line := range reference().lines {
		if _, regular, err := decodeLine(line, new(Event)); !regular || err != nil {
			t.Errorf("%s would be read the slow way: %v", line, err)
		}
	}
}

// agreesWithEncodingJSON holds eachMember to encoding/json's verdict and values.
func agreesWithEncodingJSON(t *testing.T, text string) {
	got := map[string]string{}
	err := eachMember([]byte(text), func(name, value string) error {
		got[name] = value
		return nil
	})
	var want map[string]json.RawMessage
	if valid := json.Unmarshal([]byte(text), &want) == nil && want != nil; valid != (err == nil) {
		t.Fatalf("%q: got %v, but encoding/json says that valid is %v", text, err, valid)
	}
	if err == nil && !maps.EqualFunc(got, want, func(a string, b json.RawMessage) bool { return a == string(b) }) {
		t.Fatalf("%q: got %q, want %q", text, got, want)
	}
}

func TestEachMemberOnEveryShortText(t *testing.T) {
	tokens := []string{"{", "}", "[", "]", `"`, `\`, `"b":`, ":", ",", "0", "1", " ", "\x01"}
	var extend func(text string, depth int)
	extend = func(text string, depth int) {
		agreesWithEncodingJSON(t, text)
		agreesWithEncodingJSON(t, text+"}")
		for i := 0; i < len(tokens) && depth > 0; i++ {
			extend(text+tokens[i], depth-1)
		}
	}
	for _, start := range []string{"", `{"a":`, `{"a":"x"`, `{"a":1,"long name":"`} {
		extend(start, 4)
	}
}

func FuzzEachMember(f *testing.F) {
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
		agreesWithEncodingJSON(t, text)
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
		if strings.ContainsFunc(joined(r), func(c rune) bool { return c < ' ' && c != '\n' }) {
			t.Fatal("the report holds a control character")
		}
		must(0, r.WriteJUnit(io.Discard))
		must(0, r.WriteHTML(io.Discard))
	})
}

func TestASoleMemberCannotComeTwice(t *testing.T) {
	if value, err := soleMember([]byte(`{"proof":[],"proof":["x"]}`), "proof"); err == nil {
		t.Errorf("got %s", value)
	}
}
