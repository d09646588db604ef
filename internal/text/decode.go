package text

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text in r as UTF-8 with no byte order mark. The input may
// be compressed with gzip, and may be UTF-8 or UTF-16 of either byte order.
// Other archives and encodings that it can tell get an error that names them.
// The caller bounds how much it reads: a small archive can hold a huge text.
func Decode(r io.Reader) (io.Reader, error) {
	in, head, err := peek(r)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, gzipError(err)
		}
		in, head, err = peek(gzipReader{unzipped})
		if err != nil {
			return nil, err
		}
	}
	for _, other := range unsupported {
		if bytes.HasPrefix(head, []byte(other.magic)) {
			return nil, errors.New(other.problem)
		}
	}
	switch {
	case bytes.HasPrefix(head, []byte("\ufeff")):
		_, err := in.Discard(3)
		return in, err
	case len(head) < 2:
		return in, nil
	// With no mark, UTF-16 shows by the zero half of its first character.
	case head[0] == 0xff && head[1] == 0xfe, head[0] != 0 && head[1] == 0:
		return transform.NewReader(in, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder()), nil
	case head[0] == 0xfe && head[1] == 0xff, head[0] == 0 && head[1] != 0:
		return transform.NewReader(in, unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder()), nil
	}
	return in, nil
}

// ErrTooLong is wrapped by the error for an input that is over its limit.
var ErrTooLong = errors.New("too long")

// ReadAll returns the text in r, decoded as by [Decode]. It fails if that is over limit bytes.
func ReadAll(r io.Reader, limit int) ([]byte, error) {
	decoded, err := Decode(r)
	if err != nil {
		return nil, err
	}
	return ReadExact(decoded, limit)
}

// ReadExact is [ReadAll] with no decoding.
func ReadExact(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("it is %w: the limit is %d KiB", ErrTooLong, limit>>10)
	}
	return data, err
}

var unsupported = []struct{ magic, problem string }{
	{"\xff\xfe\x00\x00", "the text is UTF-32: save it as UTF-8"},
	{"\x00\x00\xfe\xff", "the text is UTF-32: save it as UTF-8"},
	{"PK\x03\x04", "this is a zip archive or an office document, not text: unpack it, or save it as text"},
	{"\x28\xb5\x2f\xfd", "this is compressed with zstd: unpack it first (gzip can be read as it is)"},
	{"\xfd7zX", "this is compressed with xz: unpack it first (gzip can be read as it is)"},
	{"\x1f\x8b", "this is compressed with gzip twice: unpack it first"},
}

func peek(r io.Reader) (*bufio.Reader, []byte, error) {
	in := bufio.NewReaderSize(r, 32<<10)
	head, err := in.Peek(4)
	if err != nil && err != io.EOF {
		return nil, nil, err
	}
	return in, head, nil
}

// gzipReader words the errors of a damaged archive.
type gzipReader struct{ r io.Reader }

func (g gzipReader) Read(p []byte) (int, error) {
	n, err := g.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	return fmt.Errorf("the gzip data is damaged or cut short: %w", err)
}
