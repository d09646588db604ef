package approval

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func TestBindingMatchesTheVectors(t *testing.T) {
	raw, err := os.ReadFile("../testdata/binding/vectors.json")
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Vectors []struct {
			Name, Agent, Gate, Method, Host, Path, Query, SHA256, Binding string

			Fields []Field
			Body   []byte `json:"body_base64"`
		}
	}
	if err := json.Unmarshal(raw, &file); err != nil || len(file.Vectors) == 0 {
		t.Fatalf("%d vectors: %v", len(file.Vectors), err)
	}
	for _, v := range file.Vectors {
		b := Binding{v.Agent, v.Gate, v.Method, v.Host, v.Path, v.Query, Sum(v.Body), v.Fields}
		if got := b.Digests(); got.SHA256.String() != v.SHA256 || got.Binding.String() != v.Binding {
			t.Errorf("%s: got %v, want %s and %s", v.Name, got, v.SHA256, v.Binding)
		}
	}
}

func TestParseDigest(t *testing.T) {
	want := Sum([]byte("x"))
	if got, err := ParseDigest(want.String()); err != nil || got != want {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "abc", want.String() + "00", strings.Repeat("g", 64)} {
		if _, err := ParseDigest(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
