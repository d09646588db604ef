package scrub

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const secret = `sk_9fQ2/xL+7m Z&a"41<Tb=Kd8\3hWp`

func jsonString(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

func TestFindsWhatEncodersWrite(t *testing.T) {
	php := func(text string) string { return strings.ReplaceAll(jsonString(text), "/", `\/`) }
	for name, encode := range map[string]func(string) string{
		"plain": func(s string) string { return s }, "JSON": jsonString, "PHP's JSON": php,
		"JSON in JSON": func(s string) string { return jsonString(php(s)) },
		"query":        url.QueryEscape, "path": url.PathEscape, "HTML": html.EscapeString,
		"URL in URL": func(s string) string { return url.QueryEscape(url.PathEscape(s)) },
		"hex":        func(s string) string { return hex.EncodeToString([]byte(s)) },
	} {
		if got := New(secret).Text("a " + encode(secret) + " b"); got != "a [redacted] b" {
			t.Errorf("%s: got %s", name, got)
		}
	}
	if got := New("pässwörd😀").Text(`"p\u00e4ssw\u00f6rd\ud83d\ude00"`); got != `"[redacted]"` {
		t.Errorf("JSON in ASCII: got %s", got)
	}
}

func TestFindsBase64AtEachAlignment(t *testing.T) {
	const secret = "key???>>>~~~0123" // whose base64 has + and /
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for _, before := range []string{"", "a", "ab"} {
			for _, after := range []string{"", "y", "yz"} {
				text := encoding.EncodeToString([]byte(before + secret + after))
				for _, text := range []string{text, url.QueryEscape(text)} {
					got := New(secret).Text(text)
					if left := strings.NewReplacer(Redacted, "", "%3D", "", "=", "").Replace(got); len(left) > 2*len(before+after)+2 {
						t.Errorf("%s became %s", text, got)
					}
				}
			}
		}
	}
}

func TestShortValuesAreNoSecrets(t *testing.T) {
	if New("", "1234567") != nil {
		t.Error("a value of seven bytes is looked for")
	}
}

// oracle scrubs a whole text with package regexp.
func oracle(secrets []string, text []byte, sameLength bool) []byte {
	var forms []string
	for _, secret := range secrets {
		for _, form := range formsOf(secret) {
			var pattern string
			for _, c := range []byte(form) {
				var ways []string
				for _, spelling := range spellings[c] {
					ways = append(ways, regexp.QuoteMeta(spelling))
				}
				pattern += "(?:" + strings.Join(ways, "|") + ")"
			}
			forms = append(forms, pattern)
		}
	}
	re := regexp.MustCompile(strings.Join(forms, "|"))
	re.Longest()
	return re.ReplaceAllFunc(text, func(found []byte) []byte { return standIn(len(found), sameLength) })
}

// chunks reads text in parts of random sizes, some after a pause.
type chunks struct {
	text []byte
	r    *rand.Rand
}

func (c *chunks) Read(p []byte) (int, error) {
	if c.r.IntN(4) == 0 {
		time.Sleep(2 * pause)
	}
	n := copy(p[:min(len(p), 1<<c.r.IntN(9))], c.text)
	c.text = c.text[n:]
	if len(c.text) == 0 && (n == 0 || c.r.IntN(2) == 0) {
		return n, io.EOF
	}
	return n, nil
}

func agreesWithOracle(t *testing.T, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	// With so few letters, secrets overlap themselves and each other.
	letters := []string{"ab", `ab2%5\/ +&`, "abcdefgh012-_"}[r.IntN(3)]
	word := func(n int) (text string) {
		for range n {
			text += string(letters[r.IntN(len(letters))])
		}
		return text
	}
	secrets := []string{word(MinLength + r.IntN(1<<r.IntN(7)))}
	secrets = append(secrets, secrets[0]+word(2), word(MinLength+r.IntN(60)))[:1+r.IntN(3)]
	var text []byte
	for range r.IntN(20) {
		forms := formsOf(secrets[r.IntN(len(secrets))])
		form := forms[r.IntN(len(forms))]
		for _, c := range []byte(form[:min(len(form), r.IntN(3*len(form)))]) {
			text = append(text, spellings[c][r.IntN(len(spellings[c]))]...)
		}
		text = append(text, []string{"", "\n", word(r.IntN(70))}[r.IntN(3)]...)
	}

	sameLength := r.IntN(2) == 0
	want := oracle(secrets, text, sameLength)
	synctest.Test(t, func(t *testing.T) {
		s := &stream{secrets: New(secrets[1:]...).With(secrets[0]), sameLength: sameLength, live: r.IntN(2) == 0, source: &chunks{text, r}}
		defer s.release()
		got, err := io.ReadAll(s)
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("seed %d, secrets %q, error %v\ntext %q\n got %q\nwant %q", seed, secrets, err, text, got, want)
		}
	})
}

func TestStreamAgreesWithOracle(t *testing.T) {
	for seed := range uint64(300) {
		agreesWithOracle(t, seed)
	}
}

func FuzzStream(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(agreesWithOracle)
}

// FuzzBody puts a secret between any two texts, in a reply of each kind.
func FuzzBody(f *testing.F) {
	for kind := range uint8(8) {
		f.Add(secret[:9], secret[9:], uint16(0), kind)
		f.Add("%25", "\n", uint16(bufferSize-len(secret)/2), kind)
	}
	secrets := New(secret)
	f.Fuzz(func(t *testing.T, before, after string, padding uint16, kind uint8) {
		text := []byte(strings.Repeat(".", int(padding)) + before + secret + after)
		res := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1}
		sent := bytes.NewBuffer(text)
		if kind&1 != 0 {
			sent = new(bytes.Buffer)
			w := gzip.NewWriter(sent)
			_, _ = w.Write(text)
			_ = w.Close()
			res.Header.Set("Content-Encoding", "gzip")
		}
		if kind&2 != 0 {
			res.ContentLength = int64(sent.Len())
		}
		res.Body = io.NopCloser(sent)
		if kind&4 != 0 {
			res.Body = io.NopCloser(iotest.HalfReader(sent))
		}
		if err := secrets.Body(res); err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		got, err := io.ReadAll(res.Body)
		sameLength := res.ContentLength >= 0 && len(text) > bufferSize
		if want := oracle([]string{secret}, text, sameLength); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("error %v\n got %q\nwant %q", err, got[min(len(got), int(padding)):], want[padding:])
		}
		if res.ContentLength >= 0 && res.ContentLength != int64(len(got)) {
			t.Errorf("%d bytes were promised, and %d came", res.ContentLength, len(got))
		}
	})
}

func TestPausedStreamHoldsOnlyTheStartOfASecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, tool := io.Pipe()
		s := &stream{secrets: New(secret), source: source, live: true}
		var got lockedBuffer
		go func() { _, _ = io.Copy(&got, s) }()
		step := func(sent string, paused bool, want string) {
			t.Helper()
			fmt.Fprint(tool, sent)
			if paused {
				time.Sleep(2 * pause)
			}
			synctest.Wait()
			if got := got.take(); got != want {
				t.Errorf("after %q the agent got %q, want %q", sent, got, want)
			}
		}
		step("data: 1\n\n", false, "data: 1\n\n")
		step("tick", true, "tick")
		step("key "+secret[:5], true, "key ")
		step(secret[5:], true, Redacted)
		// Until there is a pause, a right guess and a wrong one look the same.
		step("a\nguess "+secret[:5], false, "a\n")
		step("\nguess sk_9X", false, "guess "+secret[:5]+"\n")
		tool.Close()
	})
}

func TestBrokenStreamKeepsTheStartOfASecret(t *testing.T) {
	broken := errors.New("broken")
	s := &stream{secrets: New(secret), source: io.MultiReader(strings.NewReader("key "+secret[:20]), iotest.ErrReader(broken))}
	if got, err := io.ReadAll(s); string(got) != "key " || !errors.Is(err, broken) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestSecretLongerThanABuffer(t *testing.T) {
	long := strings.Repeat("0123456789abcde.", 3000)
	s := &stream{secrets: New(long), source: strings.NewReader("<" + long + ">")}
	if got, err := io.ReadAll(s); string(got) != "<[redacted]>" || err != nil {
		t.Errorf("got %.100q and %v", got, err)
	}
}

func BenchmarkBody(b *testing.B) {
	for _, secret := range []string{"hunter2!", "sk_live_51Nv0FGQ9RKHgCVdKx7TbKd83hWp"} {
		for _, size := range []int{1 << 10, 1 << 20} {
			var text []byte
			for r := rand.New(rand.NewPCG(1, 1)); len(text) < size; {
				text = fmt.Appendf(text, `{"id":"ch_%x","amount":%d,"livemode":true,"status":"succeeded"},`, r.Uint64(), r.IntN(1e5))
			}
			b.Run(fmt.Sprintf("secret=%d/body=%d", len(secret), size), func(b *testing.B) {
				s, buffer := New(secret), make([]byte, bufferSize)
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					res := &http.Response{ContentLength: int64(size), Body: io.NopCloser(bytes.NewReader(text[:size]))}
					for err := s.Body(res); err == nil; {
						_, err = res.Body.Read(buffer)
					}
					res.Body.Close()
				}
			})
		}
	}
}

// BenchmarkWith is what each request to AWS pays, since each has its own signature.
func BenchmarkWith(b *testing.B) {
	token := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte(secret), 20))
	s := New(secret, token)
	for b.Loop() {
		s.With(strings.Repeat("0f", 32))
	}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, p...)
	return len(p), nil
}

func (b *lockedBuffer) take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := string(b.text)
	b.text = nil
	return text
}
