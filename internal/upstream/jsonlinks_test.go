package upstream

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/countersign-proxy/countersign/internal/call"
)

func linksIn(source io.Reader) io.Reader {
	return &jsonLinks{source: source, links: links{Entrance: call.Entrance{Host: "gate", Path: "/gh/a"}, sent: "api.example", sentPath: "/a"}}
}

func TestJSONLinksNameTheGate(t *testing.T) {
	for text, want := range map[string]string{
		`{"url": "https://api.example/b{/n}",  "n":1.50}`:    `{"url": "http://gate/gh/b{/n}",  "n":1.50}`,
		`["https:\/\/api.example\/b","https://api.example"]`: `["http://gate/gh/b","http://gate/gh/"]`,
		`["\\","http","https://api.example/b"]`:              `["\\","http","http://gate/gh/b"]`,

		// These stay as they are.
		`["https:\/\/other.example\/b", "https://api.example.org/b", "/b"]`: "",
		`["see https://api.example/b", "https://api.example/b is broken"]`:  "",
		`["\"https://api.example/b", "https://api.example/\"b"]`:            "",
		`"https://api.example/` + strings.Repeat("b", 3*maxJSONLink) + `"`:  "",
		`["https://api.example/b`: "",
	} {
		if want == "" {
			want = text
		}
		for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			if err := iotest.TestReader(linksIn(cut(strings.NewReader(text))), []byte(want)); err != nil {
				t.Errorf("for %.80s: %.300s", text, err)
			}
		}
	}
}

func TestJSONLinksHoldBackNoFinishedValue(t *testing.T) {
	const event = `{"type":"added"}` + "\n"
	broken := errors.New("read too far")
	r := linksIn(io.MultiReader(strings.NewReader(event), iotest.ErrReader(broken)))
	got := make([]byte, 100)
	if n, err := r.Read(got); string(got[:n]) != event || err != nil {
		t.Errorf("got %q, %v", got[:n], err)
	}
	if _, err := r.Read(got); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
