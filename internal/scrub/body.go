package scrub

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// maxCompressed is the longest compressed body that is checked before any of it
// is passed on. Above it, AWS's clients fetch an object in ranges.
const maxCompressed = 8 << 20

// Body replaces res.Body with one that has no secrets, and makes res.Header agree
// with it. A body that holds no secret keeps its bytes and its length, unless it is
// compressed and is a stream or very long: that one is passed on decoded.
//
// If Body returns an error, the body can't be searched and must not be passed on.
// The error completes "the reply is withheld because". Either way, close res.Body.
func (s *Secrets) Body(res *http.Response) error {
	if s == nil || res.ContentLength == 0 {
		return nil
	}
	open, err := codingOf(res.Header)
	if err != nil {
		return err
	}
	b := &body{Reader: res.Body, original: res.Body}
	res.Body = b
	live := isLive(res)
	if open != nil {
		return s.compressed(res, b, open, live)
	}
	partial := res.StatusCode == http.StatusPartialContent
	if !live && res.ContentLength <= bufferSize {
		b.buffer = newBuffer(0)
		n, err := io.ReadFull(b.original, b.buffer[:res.ContentLength])
		if err == nil {
			s.whole(res, b, b.buffer[:n], partial)
			return nil
		}
		b.Reader = brokenOff(b.buffer[:n], err)
	}
	b.scrub(stream{secrets: s, live: live, sameLength: res.ContentLength > 0 || partial})
	return nil
}

// whole passes on a short body, all of which has been read.
func (s *Secrets) whole(res *http.Response, b *body, text []byte, sameLength bool) {
	_, _ = b.original.Read(b.end[:]) // in HTTP/2, trailers come with the end
	text, _, found := s.redact(text, len(text), false, sameLength)
	if found {
		dropChecksums(res.Header)
		res.ContentLength = int64(len(text))
		res.Header.Set("Content-Length", strconv.Itoa(len(text)))
	}
	b.memory.Reset(text)
	b.Reader = &b.memory
}

// compressed passes a body on as it came if it can first be shown to have no
// secret, and otherwise decoded.
func (s *Secrets) compressed(res *http.Response, b *body, open coding, live bool) error {
	if isPart(res) {
		return errPartial
	}
	if !live && res.ContentLength <= maxCompressed {
		raw, err := io.ReadAll(b.original)
		if err != nil {
			b.Reader = brokenOff(raw, err)
		} else {
			b.Reader = bytes.NewReader(raw)
			found, err := s.foundInCompressed(raw, open)
			if err != nil || !found {
				return err
			}
		}
	}
	b.decoder = &decoder{open: open, source: counter{Reader: b.Reader}}
	b.Reader = b.decoder
	b.scrub(stream{secrets: s, live: live})
	markChanged(res)
	return nil
}

// markChanged makes res describe a whole, decoded body of unknown length.
func markChanged(res *http.Response) {
	dropChecksums(res.Header)
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Range", "Accept-Ranges"} {
		delete(res.Header, name)
	}
	res.ContentLength = -1
	if res.StatusCode == http.StatusPartialContent {
		res.StatusCode = http.StatusOK // the range was all of it
	}
}

// foundInCompressed searches raw too, which may have a file's name or trailing bytes.
func (s *Secrets) foundInCompressed(raw []byte, open coding) (bool, error) {
	d := &decoder{open: open, source: counter{Reader: bytes.NewReader(raw)}}
	defer d.release()
	search := stream{secrets: s, source: d}
	defer search.release()
	if _, err := io.Copy(io.Discard, &search); err != nil {
		return false, fmt.Errorf("it can't be decoded: %w", err)
	}
	return search.found || s.foundIn(raw), nil
}

// isLive reports whether the agent may be waiting for each part of the body.
func isLive(res *http.Response) bool {
	return res.ContentLength < 0 || res.Header["Incremental"] != nil || strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream")
}

// isPart reports whether the body is less than all of what it is taken from.
func isPart(res *http.Response) bool {
	return res.StatusCode == http.StatusPartialContent &&
		res.Header.Get("Content-Range") != fmt.Sprintf("bytes 0-%d/%d", res.ContentLength-1, res.ContentLength)
}

// dropChecksums removes the headers that vouch for bytes which the agent won't get.
func dropChecksums(h http.Header) {
	for name := range h {
		switch name {
		case "Content-Md5", "Digest", "Content-Digest", "Repr-Digest", "X-Amz-Crc32", "X-Goog-Hash":
			delete(h, name)
		default:
			if strings.HasPrefix(name, "X-Amz-Checksum-") {
				delete(h, name)
			}
		}
	}
}

// body is a reply's body as the agent gets it, and all that must be released with it.
type body struct {
	io.Reader
	original io.ReadCloser

	buffer  []byte
	end     [1]byte
	memory  bytes.Reader
	decoder *decoder
	stream  *stream
}

// scrub puts s in front of what b has so far.
func (b *body) scrub(s stream) {
	s.source = b.Reader
	b.stream = &s
	b.Reader = b.stream
}

func (b *body) Close() error {
	if b.stream != nil {
		b.stream.release()
	}
	if b.decoder != nil {
		b.decoder.release()
	}
	freeBuffer(b.buffer)
	*b = body{Reader: http.NoBody, original: b.original}
	return b.original.Close()
}

// brokenOff reads as a body that failed after text.
func brokenOff(text []byte, err error) io.Reader {
	if err == io.EOF { //nolint:errorlint // a Reader never wraps EOF
		err = io.ErrUnexpectedEOF
	}
	return io.MultiReader(bytes.NewReader(text), failing{err})
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }
