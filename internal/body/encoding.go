package body

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/countersign-proxy/countersign/approval"
)

// Besides [ErrAmbiguous], an error of [Encoding.Decode] may wrap one of these.
var (
	ErrTooLarge = errors.New("it decodes to more than the limit")
	ErrNoMemory = errors.New("there is no room to decode it")
)

// Encoding is a Content-Encoding that the gate can undo. The zero value is none.
type Encoding struct {
	Compression string // "gzip", "deflate", "zstd" or empty
	Chunked     bool   // aws-chunked, which is always outermost, wherever it is listed

	declared string // X-Amz-Decoded-Content-Length, if the tool is given one
}

// EncodingOf returns the encoding of the body that has this binding.
func EncodingOf(b *approval.Binding) (Encoding, error) {
	e, err := ParseEncoding(b.Field(approval.Header, "content-encoding"))
	if e.Chunked {
		e.declared = b.Field(approval.Header, "x-amz-decoded-content-length")
	}
	return e, err
}

// ParseEncoding reads the values of Content-Encoding, joined with commas or line feeds.
func ParseEncoding(header string) (e Encoding, err error) {
	for name := range strings.FieldsFuncSeq(header, func(r rune) bool { return r == ',' || r == '\n' }) {
		name = strings.ToLower(strings.Trim(name, " \t"))
		if name == "x-gzip" {
			name = "gzip"
		}
		switch {
		case name == "identity":
		case name == "aws-chunked" && !e.Chunked:
			e.Chunked = true
		case decompressors[name] != nil && e.Compression == "":
			e.Compression = name
		default:
			return Encoding{}, errors.New("the gate reads one of gzip, deflate and zstd, with or without aws-chunked")
		}
	}
	return e, nil
}

// IsZero reports whether the bytes are their own content.
func (e Encoding) IsZero() bool { return e == Encoding{} }

func (e Encoding) String() string {
	switch {
	case !e.Chunked:
		return e.Compression
	case e.Compression == "":
		return "aws-chunked"
	}
	return e.Compression + ", aws-chunked"
}

// DecodeOptions bound the work of [Encoding.Decode].
type DecodeOptions struct {
	// Limit is the most bytes that the content may have.
	Limit int64

	// Reserve, if set, is asked before memory is allocated for content.
	Reserve func(n int64) bool
}

func (o *DecodeOptions) allocate(n int64) ([]byte, error) {
	switch {
	case n > o.Limit:
		return nil, ErrTooLarge
	case o.Reserve != nil && !o.Reserve(n):
		return nil, ErrNoMemory
	}
	return make([]byte, n), nil
}

// Decode returns the content of data, for rules and people. It is never hashed
// or sent. If decoders could disagree on the content, the error wraps [ErrAmbiguous].
func (e Encoding) Decode(data []byte, o DecodeOptions) (content []byte, err error) {
	if e.Chunked && len(data) > 0 {
		data, err = unchunk(data, e.declared, &o)
	}
	// S3 takes the header as a label for an object, also on a request with no body.
	if err != nil || e.Compression == "" || len(data) == 0 {
		return data, err
	}
	return decompress(decompressors[e.Compression], data, &o)
}

// A decompressor reads one compressed stream, and nothing that follows it.
type decompressor func(*bytes.Reader) (io.ReadCloser, error)

var decompressors = map[string]decompressor{"gzip": openGzip, "deflate": openZlib, "zstd": openZstd}

// decompressing has a place for each processor. More decompressors at once
// would be no faster, and each has a window of its own.
var decompressing = make(chan struct{}, runtime.GOMAXPROCS(0))

// decompress reads the stream twice. The first pass keeps nothing, so a bomb
// costs no memory, and good content is allocated once.
func decompress(open decompressor, data []byte, o *DecodeOptions) ([]byte, error) {
	decompressing <- struct{}{}
	defer func() { <-decompressing }()

	size, err := measure(open, data, o.Limit)
	if err != nil {
		return nil, err
	}
	content, err := o.allocate(size)
	if err != nil {
		return nil, err
	}
	r, err := open(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	_, err = io.ReadFull(r, content)
	return content, err
}

func measure(open decompressor, data []byte, limit int64) (int64, error) {
	source := bytes.NewReader(data)
	r, err := open(source)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	size, err := io.Copy(io.Discard, io.LimitReader(r, limit+1))
	switch {
	case size > limit:
		return 0, ErrTooLarge
	case err == nil && source.Len() > 0:
		return 0, fmt.Errorf("%w encoding: more follows the compressed stream, which some decoders read and others ignore", ErrAmbiguous)
	}
	return size, err
}

func openGzip(source *bytes.Reader) (io.ReadCloser, error) {
	r, err := gzip.NewReader(source)
	if err != nil {
		return nil, err
	}
	r.Multistream(false)
	return r, nil
}

func openZlib(source *bytes.Reader) (io.ReadCloser, error) { return zlib.NewReader(source) }

// zstdWindow is the largest window that RFC 9659 allows in HTTP.
const zstdWindow = 8 << 20

func openZstd(source *bytes.Reader) (io.ReadCloser, error) {
	size, err := zstdFrameSize(source)
	if err != nil {
		return nil, err
	}
	r, err := zstd.NewReader(io.LimitReader(source, size), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
	if err != nil {
		return nil, err
	}
	return r.IOReadCloser(), nil
}

// zstdFrameSize finds the end of the first frame (RFC 8878, section 3.1.1),
// since the library would go on to the next.
func zstdFrameSize(source io.ReaderAt) (int64, error) {
	var start [zstd.HeaderMaxSize]byte
	n, _ := source.ReadAt(start[:], 0) // Decode says if that was too little
	var frame zstd.Header
	if err := frame.Decode(start[:n]); err != nil {
		return 0, err
	}
	if frame.Skippable {
		return 0, fmt.Errorf("%w encoding: it has a skippable frame", ErrAmbiguous)
	}
	const repeatedByte, checksumSize = 1, 4
	end := int64(frame.HeaderSize)
	for last := false; !last; {
		var block [3]byte
		if _, err := source.ReadAt(block[:], end); err != nil {
			return 0, io.ErrUnexpectedEOF
		}
		bits := int64(block[0]) | int64(block[1])<<8 | int64(block[2])<<16
		size := bits >> 3
		if bits>>1&3 == repeatedByte {
			size = 1
		}
		last, end = bits&1 == 1, end+int64(len(block))+size
	}
	if frame.HasCheckSum {
		end += checksumSize
	}
	return end, nil
}
