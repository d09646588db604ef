package body_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/body"
)

var documents = map[error][]string{
	nil: {
		`0`, `-0.5e+10`, `"a\u00e9\n\\"`, ` true `, `null`, `{}`, `[ ]`, `[{},[],{"a":[1,2]}]`, `"\ud800"`,
		`{"a":1,"b":{"a":2},"c":[{"a":3},{"a":4}]}`, `{"a":1,"A":2}`, "{\r\n\t\"a\" : 1\r\n}", manyKeys(100, ""),
	},
	body.ErrSyntax: {
		``, ` `, `{`, `[1,]`, `{"a":1,}`, `{"a"}`, `{a:1}`, `{"a":1]`, `[1}`, `[}`, `01`, `1.`, `.5`, `+1`, `1e`, `-`, `NaN`, `tru`,
		`"a`, `"\x"`, `"\u12g4"`, `"\`, "\"\n\"", `{}{}`, `1 2`, "{}\x00", "\uFEFF{}", `[1 2]`, `{"a":1 "b":2}`, `/**/1`,
	},
	body.ErrAmbiguous: {
		`{"a":1,"a":1}`, `{"a":1,"\u0061":2}`, `[{"x":{"a":1,"b":{},"a":2}}]`, `{"\ud800":1,"\ud801":2}`, `{"/":1,"\/":2}`,
		"\"\xff\"", "{\"\xc0\xaf\":1}", manyKeys(100, `,"k7":0`),
	},
	body.ErrTooDeep: {strings.Repeat("[", 201) + strings.Repeat("]", 201), strings.Repeat(`{"a":`, 201)},
}

func manyKeys(n int, more string) string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%d":%d`, i, i)
	}
	return "{" + strings.Join(members, ",") + more + "}"
}

func TestCheck(t *testing.T) {
	for want, docs := range documents {
		for _, doc := range docs {
			if got := body.CheckJSON([]byte(doc), body.DefaultDepth); !errors.Is(got, want) {
				t.Errorf("Check(%.40q) = %v, want %v", doc, got, want)
			}
		}
	}
}

func TestTheDepthLimitIsInclusive(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, c := range []struct {
		doc   string
		depth int
		want  error
	}{
		{"[[1]]", 2, nil},
		{"[[]]", 1, body.ErrTooDeep},
		{strings.Repeat("[", 8<<20), body.DefaultDepth, body.ErrTooDeep},
		{nested(body.MaxDepth), body.MaxDepth, nil},
		{nested(body.MaxDepth + 1), body.MaxDepth, body.ErrTooDeep},
		{nested(1 << 20), 1 << 30, body.ErrTooDeep},
	} {
		if got := body.CheckJSON([]byte(c.doc), c.depth); !errors.Is(got, c.want) {
			t.Errorf("Check(%.10q, %d) = %v, want %v", c.doc, c.depth, got, c.want)
		}
	}
}

func TestCheckDoesNotAllocate(t *testing.T) {
	doc := []byte(manyKeys(40, `,"list":[1,{"a":"b\n"}]`))
	if n := testing.AllocsPerRun(10, func() { _ = body.CheckJSON(doc, body.DefaultDepth) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestCheckCase(t *testing.T) {
	for doc, ambiguous := range map[string]bool{
		`{"name":1,"params":2}`:    false,
		`{"x":{"a":1,"A":2}}`:      false,
		`[{"a":1,"A":2}]`:          false,
		`{"a":1,"A":2}`:            true,
		`{"Name":1}`:               true,
		`{"paramſ":1}`:             true,
		`{"\u004eame":1}`:          true,
		`{"id":1,"ıd":2}`:          true,
		`{"kind":1,"\u212aind":2}`: true,
	} {
		err := body.CheckCase(gjson.Parse(doc), "name", "params")
		if errors.Is(err, body.ErrAmbiguous) != ambiguous {
			t.Errorf("CheckCase(%s) = %v", doc, err)
		}
	}
}

func TestFoldJoinsEveryCaseOfEveryLetter(t *testing.T) {
	for r := rune(0); r < 0x20000; r++ {
		for _, other := range []rune{unicode.SimpleFold(r), unicode.ToUpper(r), unicode.ToLower(r)} {
			if other != r && body.FoldCase(string(r)) != body.FoldCase(string(other)) {
				t.Errorf("%U and %U fold apart", r, other)
			}
		}
	}
}

func TestIsJSON(t *testing.T) {
	for contentType, want := range map[string]bool{
		"application/json": true, "Application/JSON ; charset=utf-8": true, "application/merge-patch+json": true,
		"": false, "text/plain; x=application/json": false, "application/jsonl": false,
	} {
		if body.IsJSON(contentType) != want {
			t.Errorf("IsJSON(%q) = %v", contentType, !want)
		}
	}
}

// FuzzCheck compares Check with encoding/json's tokenizer.
func FuzzCheck(f *testing.F) {
	for _, docs := range documents {
		for _, doc := range docs {
			f.Add([]byte(doc))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		err := body.CheckJSON(data, 10000)
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		if want := json.Valid(data) && utf8.Valid(data) && uniqueKeys(dec); want != (err == nil) {
			t.Fatalf("Check(%q) = %v", data, err)
		}
	})
}

// uniqueKeys reads one valid value.
func uniqueKeys(dec *json.Decoder) bool {
	open, _ := dec.Token()
	if _, isContainer := open.(json.Delim); !isContainer {
		return true
	}
	seen := map[json.Token]bool{}
	for dec.More() {
		if open == json.Delim('{') {
			key, _ := dec.Token()
			if seen[key] {
				return false
			}
			seen[key] = true
		}
		if !uniqueKeys(dec) {
			return false
		}
	}
	_, _ = dec.Token()
	return true
}

func BenchmarkCheck(b *testing.B) {
	doc := []byte(manyKeys(12, `,"note":"`+strings.Repeat("lorem ipsum ", 75)+`"`))
	b.SetBytes(int64(len(doc)))
	for b.Loop() {
		if err := body.CheckJSON(doc, body.DefaultDepth); err != nil {
			b.Fatal(err)
		}
	}
}
