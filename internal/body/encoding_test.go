package body

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"zstd": func(w io.Writer) io.WriteCloser {
		z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
		return z
	},
}

func compressed(name string, content []byte) []byte {
	var b bytes.Buffer
	w := compressors[name](&b)
	_, _ = w.Write(content)
	_ = w.Close()
	return b.Bytes()
}

func TestOneWholeStreamIsDecoded(t *testing.T) {
	noise := make([]byte, 300_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name := range compressors {
		for _, content := range [][]byte{[]byte("{}"), noise, make([]byte, 300_000)} {
			e, data, o := Encoding{Compression: name}, compressed(name, content), DecodeOptions{Limit: int64(len(content))}
			if got, err := e.Decode(data, o); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%s of %d bytes: got %d, %v", name, len(content), len(got), err)
			}
			for _, more := range [][]byte{{0}, []byte("garbage"), data} {
				if _, err := e.Decode(append(bytes.Clone(data), more...), o); !errors.Is(err, ErrAmbiguous) {
					t.Errorf("%s with %d more bytes: %v", name, len(more), err)
				}
			}
			for _, size := range []int{1, len(data) / 2, len(data) - 1} {
				if _, err := e.Decode(data[:size], o); err == nil {
					t.Errorf("%s cut to %d of %d bytes was decoded", name, size, len(data))
				}
			}
			o.Limit--
			o.Reserve = func(int64) bool {
				t.Errorf("%s: memory was reserved for content over the limit", name)
				return true
			}
			if _, err := e.Decode(data, o); !errors.Is(err, ErrTooLarge) {
				t.Errorf("%s over the limit: %v", name, err)
			}
		}
	}
}

func TestAWSChunks(t *testing.T) {
	for data, want := range map[string]string{
		"2\r\nab\r\nA\r\n0123456789\r\n0\r\n\r\n":                    "ab0123456789",
		"2\r\nab\r\n0\r\nx-amz-checksum-crc64nvme:AA+/AA==\r\n\r\n":  "ab",
		"0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n":                 "",
		"2\r\nab\r\n0\r\nx-amz-acl:public\r\n\r\n":                   "error: ambiguous",
		"2\r\nab\r\n0\r\n\r\n1\r\nc\r\n0\r\n\r\n":                    "error: ambiguous",
		"2;chunk-signature=00\r\nab\r\n0;chunk-signature=00\r\n\r\n": "error: its chunks are signed",
		"1\r\nab\r\n0\r\n\r\n":                                       "error: a chunk is not",
		"7fffffff\r\nab\r\n0\r\n\r\n":                                "error: a chunk is not",
		"+2\r\nab\r\n0\r\n\r\n":                                      "error: a chunk does not",
		"2\nab\n0\n\n":                                               "error: a chunk does not",
		"2\r\nab\r\n":                                                "error: a chunk does not",
	} {
		content, err := Encoding{Chunked: true}.Decode([]byte(data), DecodeOptions{Limit: 100})
		if err == nil && string(content) != want || err != nil && (want == "" || !strings.HasPrefix("error: "+err.Error(), want)) {
			t.Errorf("%q: got %q, %v; want %q", data, content, err, want)
		}
	}
}

func TestAnEditKeepsAByteOrderMark(t *testing.T) {
	b := New([]byte("\uFEFF"+`{"a":1,"b":["x"]}`), "application/json")
	var edits []Edit
	for f := range b.Fields() {
		edits = append(edits, Edit{Field: f, Value: f.Path()})
	}
	if got, err := b.Apply(edits); err != nil || string(got) != "\uFEFF"+`{"a":"a","b":["b[0]"]}` {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	for name := range compressors {
		data := compressed(name, []byte(`{"a":1}`))
		f.Add(name, data)
		f.Add(name+",aws-chunked", fmt.Appendf(nil, "%x\r\n%s\r\n0\r\n\r\n", len(data), data))
	}
	f.Fuzz(func(t *testing.T, header string, data []byte) {
		e, err := ParseEncoding(header)
		if err != nil || e.IsZero() {
			return
		}
		if content, err := e.Decode(data, DecodeOptions{Limit: 1000}); err == nil && len(content) > 1000 {
			t.Errorf("got %d bytes", len(content))
		}
	})
}

// BenchmarkBomb refuses a gibibyte of zeros, at the default max_body.
func BenchmarkBomb(b *testing.B) {
	var bomb bytes.Buffer
	w, zeros := gzip.NewWriter(&bomb), make([]byte, 1<<20)
	for range 1 << 10 {
		_, _ = w.Write(zeros)
	}
	_ = w.Close()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := (Encoding{Compression: "gzip"}).Decode(bomb.Bytes(), DecodeOptions{Limit: 10 << 20}); !errors.Is(err, ErrTooLarge) {
			b.Fatal(err)
		}
	}
}
