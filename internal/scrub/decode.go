package scrub

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	// A reply may decode to freeExpansion bytes, and maxExpansion more for each byte of its own.
	freeExpansion = 64 << 20
	maxExpansion  = 200

	maxZstdWindow = 8 << 20 // RFC 9659
)

var (
	errCoding  = errors.New("its Content-Encoding is not one of gzip, deflate, br and zstd")
	errPartial = errors.New("it is a range of compressed bytes")
	errBomb    = errors.New("it expands too far")
)

// A coding opens a compressed body.
type coding func(*bufio.Reader) (io.ReadCloser, error)

var codings = map[string]coding{
	"gzip":    openGzip,
	"x-gzip":  openGzip,
	"deflate": openDeflate,
	"br":      func(r *bufio.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil },
	"zstd":    openZstd,
}

func openGzip(r *bufio.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

// openDeflate also reads the bare deflate that some servers send in place of zlib.
func openDeflate(r *bufio.Reader) (io.ReadCloser, error) {
	head, _ := r.Peek(2) // an error comes again at the next read
	if len(head) == 2 && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		return zlib.NewReader(r)
	}
	return flate.NewReader(r), nil
}

func openZstd(r *bufio.Reader) (io.ReadCloser, error) {
	d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderMaxMemory(maxZstdWindow))
	if err != nil {
		return nil, err
	}
	return d.IOReadCloser(), nil
}

// codingOf returns how a body is compressed, or nil if it is not.
func codingOf(h http.Header) (found coding, _ error) {
	for _, value := range h["Content-Encoding"] {
		for name := range strings.SplitSeq(strings.ToLower(value), ",") {
			switch name = strings.TrimSpace(name); name {
			case "", "identity", "none", "binary", "utf-8", "utf8", "aws-chunked":
				continue // object stores repeat what an upload said, and these change no byte
			}
			if found != nil || codings[name] == nil {
				return nil, errCoding
			}
			found = codings[name]
		}
	}
	return found, nil
}

// decoder reads a compressed body. It reads nothing until it is read itself, so
// a stream's header need not wait for its first bytes.
type decoder struct {
	open    coding
	source  counter
	decoded io.ReadCloser
	written int64
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.decoded == nil {
		source := bufio.NewReader(&d.source)
		if _, err := source.Peek(1); err != nil {
			return 0, err
		}
		decoded, err := d.open(source)
		if err != nil {
			return 0, err
		}
		d.decoded = decoded
	}
	n, err := d.decoded.Read(p)
	d.written += int64(n)
	if d.written > freeExpansion+maxExpansion*d.source.n {
		return 0, errBomb
	}
	if err == io.EOF {
		_, _ = io.CopyN(io.Discard, &d.source, 1) // trailers come with the source's own end
	}
	return n, err
}

func (d *decoder) release() {
	if d.decoded != nil {
		_ = d.decoded.Close() // it only repeats an error of Read
	}
}

type counter struct {
	io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += int64(n)
	return n, err
}
