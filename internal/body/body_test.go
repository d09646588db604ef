package body

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const form = "application/x-www-form-urlencoded"

func jsonBody(s string) Body { return New([]byte(s), "application/json") }

func TestFormat(t *testing.T) {
	for _, c := range []struct {
		body, contentType string
		want              Format
	}{
		{"", "application/json", Empty},
		{`{"a":1}`, "Application/JSON; charset=utf-8", JSON},
		{`{"a":1}`, "application/merge-patch+json", JSON},
		{`{"a":1}`, "text/plain", Text},
		{`{"a":1}`, "application/json; charset=utf-16", Text},
		{`{"a":1}`, form, Text},
		{`{"a":1}{"a":2}`, "application/json", Text},
		{"\ufeff{}", "application/json", JSON},
		{strings.Repeat("[", 8<<20), "application/json", Text},
		{"a=1", form, Form},
		{"\"\xff\"", "application/json", Binary},
		{"a\x00b", "text/plain", Binary},
	} {
		if got := New([]byte(c.body), c.contentType).Format; got != c.want {
			t.Errorf("%.20q as %s: got %s, want %s", c.body, c.contentType, got, c.want)
		}
	}
}

func TestASingleValueHasNoFields(t *testing.T) {
	for body, want := range map[string]bool{`{}`: false, ` [ ] `: false, `5`: false, `"a"`: false, `[{}]`: true, `{"":1}`: true} {
		if got := jsonBody(body).HasFields(); got != want {
			t.Errorf("%s: got %v", body, got)
		}
	}
}

func TestFieldsKeepOrderAndSpelling(t *testing.T) {
	for body, want := range map[*Body][]string{
		new(jsonBody(`{"z":1.10, "a":{"big":12345678901234567890123,"e":1E+2,"l":[-0,"1",[ ],{"k":null}]},"t":true}`)): {
			"z number 1.10", "a.big number 12345678901234567890123", "a.e number 1E+2", "a.l[0] number -0",
			"a.l[1] string 1", "a.l[2] literal [ ]", "a.l[3].k literal null", "t literal true",
		},
		new(jsonBody(`{"a.b":1,"a":{"b":2},"":3,"\u0078":"\u202e\n\ud83d\ude00\ud800"}`)): {
			`["a.b"] number 1`, "a.b number 2", `[""] number 3`, "x string \u202e\n😀\xed\xa0\x80",
		},
		new(jsonBody(` 5 `)):                     {" number 5"},
		new(Query("a=1+2&&b%5B%5D=%41&c&d=%zz")): {"a string 1 2", "b[] string A", "c string ", "d string %zz"},
	} {
		var got []string
		for f := range body.Fields() {
			got = append(got, fmt.Sprint(f.Path(), " ", f.Kind, " ", f.Text()))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", body.Bytes, diff)
		}
	}
}

func TestKeysThatCollide(t *testing.T) {
	for body, want := range map[*Body][]string{
		new(jsonBody(`{"to":"a","To":{"x":1}}`)):         {"to To"},
		new(jsonBody(`{"params":1,"param\u017f":2}`)):    {"params paramſ"},
		new(jsonBody(`{"a":1,"a":2}`)):                   {"a a"},
		new(jsonBody(`[{"a":1},{"A":{"a":1,"b":[1]}}]`)): nil,
		new(jsonBody(`{"x":{"a":1},"y":{"A":1}}`)):       nil,
		new(Query("id=1&id=2&ID=3")):                     {"id ID"},
	} {
		var got []string
		for _, tw := range body.Keys(func(Key) {}) {
			got = append(got, tw.First.Name+" "+tw.Second.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", body.Bytes, got, want)
		}
	}
}

func TestApply(t *testing.T) {
	for _, c := range []struct {
		body    Body
		field   int
		value   string
		spelled bool
		want    string // or "error: …"
	}{
		{jsonBody("{ \"a\" : 1.10,\r\n\"b\":\"\\u0041\",\"n\":5}"), 2, "6.00", true, "{ \"a\" : 1.10,\r\n\"b\":\"\\u0041\",\"n\":6.00}"},
		{jsonBody(`{"s":"x"}`), 0, "<é>\n\"", false, `{"s":"<é>\n\""}`},
		{jsonBody(`{"l":[]}`), 0, "[ 1, 2 ]", true, `{"l":[1,2]}`},
		{jsonBody(`{"n":1}`), 0, `1,"admin":true`, true, "error: in n, write a JSON value"},
		{jsonBody(`{"a":1,"a":2}`), 1, "3", true, "error: in a, the name does not single out"},
		{jsonBody(`{"\ud800":1}`), 0, "3", true, "error: in \xed\xa0\x80, the name does not single out"},
		{Query("a=%41&b=2&c"), 1, "x&y=z", false, "a=%41&b=x%26y%3Dz&c"},
		{Query("a=1&c"), 1, "v", false, "a=1&c=v"},
		{Query("a=1"), 0, "1&b=2", true, "error: in a, write the value percent-encoded"},
	} {
		out, err := c.body.Apply([]Edit{{slices.Collect(c.body.Fields())[c.field], c.value, c.spelled}})
		if wantErr, ok := strings.CutPrefix(c.want, "error: "); ok {
			if err == nil || !strings.HasPrefix(err.Error(), wantErr) {
				t.Errorf("%s: got %s, %v; want %s", c.body.Bytes, out, err, c.want)
			}
		} else if string(out) != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.body.Bytes, out, err, c.want)
		}
	}
}

// document draws JSON whose keys are full of sjson's own syntax.
func document(t *rapid.T, depth int) string {
	space := rapid.SampledFrom([]string{"", "", " ", "\r\n\t"}).Draw(t, "space")
	var parts []string
	switch rapid.IntRange(0, depth).Draw(t, "kind") {
	case 0:
		return rapid.SampledFrom([]string{"1.0", "-0", "1e9", "true", "null", `"\u0041\\"`, `"]},"`}).Draw(t, "value")
	case 1:
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			parts = append(parts, document(t, depth-1))
		}
		return "[" + space + strings.Join(parts, space+",") + "]"
	}
	keys := rapid.StringOfN(rapid.RuneFrom([]rune(`a01-.*?#@|:!\"[{é `)), 1, 3, -1)
	for _, key := range rapid.SliceOfNDistinct(keys, 0, 3, rapid.ID).Draw(t, "keys") {
		parts = append(parts, strconv.Quote(key)+space+":"+document(t, depth-1))
	}
	return "{" + strings.Join(parts, ","+space) + space + "}"
}

func TestAnEditChangesOnlyItsField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := jsonBody(document(t, 4))
		f := rapid.SampledFrom(slices.Collect(body.Fields())).Draw(t, "field")
		out, err := body.Apply([]Edit{{Field: f, Value: "new"}})
		if want := string(body.Bytes[:f.Start]) + `"new"` + string(body.Bytes[f.End:]); string(out) != want {
			t.Fatalf("%s: got %s, %v; want %s", body.Bytes, out, err, want)
		}
	})
}

// leaves reads a value as a rule does, one level at a time.
func leaves(v Value) (texts []string) {
	if v.Kind != Object && v.Kind != Array {
		return []string{v.ValidText()}
	}
	for member := range v.Members() {
		texts = append(texts, leaves(member.Value)...)
	}
	if texts == nil {
		return []string{string(v.Raw)}
	}
	return texts
}

func TestRulesAndPagesReadTheSameValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := jsonBody(" " + document(t, 4) + "\n")
		if rapid.Bool().Draw(t, "query") {
			body = Query(rapid.StringMatching(`a([&=+b]|%26|%3D|%C3%A9){0,8}`).Draw(t, "raw"))
		}
		var shown []string
		for f := range body.Fields() {
			shown = append(shown, f.Text())
		}
		root, err := body.Root()
		if err != nil || !slices.Equal(leaves(root), shown) {
			t.Fatalf("%s: a page shows %q, and a rule reads %q, %v", body.Bytes, shown, leaves(root), err)
		}
	})
}

func TestAnAmbiguousBodyHasNoRoot(t *testing.T) {
	for _, body := range []Body{Query("a=1;b=2"), Query("a=%zz"), Query("%ff=1"), Query("a=%c3&%a9"), jsonBody(`{"a":1,"a":2}`)} {
		if _, err := body.Root(); !errors.Is(err, ErrAmbiguous) {
			t.Errorf("%s: got %v", body.Bytes, err)
		}
	}
}

func FuzzFields(f *testing.F) {
	f.Add(`{"a":[1,"\ud83d\ude00\n",{}],"b":{"c":null}}`)
	f.Fuzz(func(t *testing.T, s string) {
		body := jsonBody(s)
		body.Keys(func(Key) {})
		for field := range body.Fields() {
			var value any
			if !json.Valid(field.Raw) || s[field.Start:field.End] != string(field.Raw) {
				t.Fatalf("%q is not a value of %q", field.Raw, s)
			}
			_ = json.Unmarshal(field.Raw, &value)
			if want, ok := value.(string); ok && !strings.Contains(want, "\ufffd") && field.Text() != want {
				t.Fatalf("%s reads as %q, want %q", field.Raw, field.Text(), want)
			}
		}
	})
}
