package body

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func TestLikeness(t *testing.T) {
	const js, form = "application/json", "application/x-www-form-urlencoded"
	for _, c := range []struct {
		contentType, a, b string
		alike             bool
	}{
		{js, `{"a":1,"b":[true,null]}`, "{ \"b\": [true, null],\n\"a\": 1 }", true},
		{js, `{"\u0061":"caf\u00e9 \ud83d\ude00\/"}`, `{"a":"café 😀/"}`, true},
		{js, `[100,0,-1.50]`, `[1e2,-0.0,-15E-1]`, true},
		{js, "\ufeff{}", `{}`, true},
		{js, `[9007199254740993]`, `[9007199254740992]`, false},
		{js, `[1,2]`, `[2,1]`, false},
		{js, `[1]`, `["1"]`, false},
		{js, `[-1]`, `[1]`, false},
		{js, `[[],[1]]`, `[[1],[]]`, false},
		{js, `{"a":{}}`, `{"a":[]}`, false},
		{js, `{"a":null}`, `{}`, false},
		{js, `{"a":{"b":1},"c":2}`, `{"a":{"b":1,"c":2}}`, false},
		{js, `"é"`, `"e\u0301"`, false},
		{js, `"\ud800"`, `"\ud801"`, false},
		{js, `"\ud800"`, `"\ufffd"`, false},
		{form, "a=1&b=x+y", "b=x%20y&%61=1", true},
		{form, "a=1&b=2&a=3", "b=2&a=1&a=3", true},
		{form, "a=1&a=2", "a=2&a=1", false},
		{form, "a=1", "a=1.0", false},
		{form, "a=%FF", "a=%FE", false},
		{form, "x[][a]=1&x[][b]=2&x[][a]=3", "x[][a]=1&x[][a]=3&x[][b]=2", false},
	} {
		a, aOK := Likeness([]byte(c.a), c.contentType)
		b, bOK := Likeness([]byte(c.b), c.contentType)
		if got := aOK && bOK && a == b; got != c.alike {
			t.Errorf("%s and %s are alike: %v", c.a, c.b, got)
		}
	}
}

func TestWhatHasNoSingleReadingHasNoLikeness(t *testing.T) {
	const part = "--b\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\nx\r\n"
	for data, contentType := range map[string]string{
		`{"a":1,"a":2}`: "application/json",
		`{"a":`:         "application/json",
		"text":          "text/plain",
		part:            "multipart/form-data; boundary=b",
		strings.Repeat(part, maxLikeParts+1) + "--b--": "multipart/form-data; boundary=b",
	} {
		if _, ok := Likeness([]byte(data), contentType); ok {
			t.Errorf("%.40q has a likeness", data)
		}
	}
}

func TestAPartsHeadersAndContentCount(t *testing.T) {
	seen := map[[32]byte]string{}
	for _, part := range []string{
		"name=\"f\"\r\n\r\nx", "name=\"g\"\r\n\r\nx", "name=\"f\"\r\n\r\ny",
		"name=\"f\"; filename=\"../a\"\r\n\r\nx", "name=\"f\"; filename=\"a\"\r\n\r\nx", "name=\"f\"\r\nContent-Type: a/b\r\n\r\nx",
	} {
		sum, ok := Likeness([]byte("--b\r\nContent-Disposition: form-data; "+part+"\r\n--b--"), "multipart/form-data; boundary=b")
		if !ok || seen[sum] != "" {
			t.Errorf("%q is like %q, or has no likeness", part, seen[sum])
		}
		seen[sum] = part
	}
}

// Values are drawn from a small set, so that many pairs are equal or nearly so.
func TestJSONIsAlikeExactlyIfItDecodesEqual(t *testing.T) {
	r := rand.New(rand.NewPCG(16, 1))
	var draw func(depth int) string
	draw = func(depth int) string {
		scalars := []string{"1", "1.0", "10e-1", "2", `"a"`, `"\u0061"`, `""`, "null", "true"}
		if depth == 0 || r.IntN(3) == 0 {
			return scalars[r.IntN(len(scalars))]
		}
		object, members := r.IntN(2) == 0, []string{}
		for _, key := range r.Perm(r.IntN(3)) {
			members = append(members, draw(depth-1))
			if object {
				members[len(members)-1] = fmt.Sprintf(`"k%d": %s`, key, members[len(members)-1])
			}
		}
		if object {
			return "{" + strings.Join(members, ",") + "}"
		}
		return "[" + strings.Join(members, " , ") + "]"
	}
	values, sums := map[[32]byte]any{}, map[string][32]byte{}
	for range 20000 {
		text := draw(3)
		var value any
		sum, ok := Likeness([]byte(text), "application/json")
		if err := json.Unmarshal([]byte(text), &value); err != nil || !ok {
			t.Fatalf("%s: %v, %v", text, err, ok)
		}
		plain, _ := json.Marshal(value)
		if other, found := values[sum]; found && !reflect.DeepEqual(other, value) {
			t.Fatalf("%s is like %v", text, other)
		}
		if other, found := sums[string(plain)]; found && other != sum {
			t.Fatalf("%s is not like %s", text, plain)
		}
		values[sum], sums[string(plain)] = value, sum
	}
}
