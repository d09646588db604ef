// Package scrub takes secrets out of a tool's reply, in the forms in which tools
// echo them.
//
// A secret has several forms: itself, hex, and base64 at each alignment. Each
// character of a form that is no letter or digit has several spellings: itself,
// and its escapes in JSON, URLs and HTML. Any mix of spellings is found.
//
// It is a guard against a careless tool. A tool that wants to give its
// credential away can always find another form.
package scrub

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"slices"
	"sync/atomic"
)

const (
	// Redacted stands in for a secret.
	Redacted = "[redacted]"

	// MinLength is the length of the shortest secret that is looked for. Shorter
	// ones would be found in replies that have nothing to do with them.
	MinLength = 8

	gramSize  = 4
	maxStride = 48
)

// Secrets is a set of secrets, ready to be looked for. It never changes.
//
// Every form is longer than stride, so a search need only look at one gram in
// each stride of the text. It looks closer if some form could have that gram.
type Secrets struct {
	forms   []string
	stride  int
	longest int           // no spelling of a form is longer
	grams   [1 << 13]byte // a bit for the hash of each gram that starts in a form's first stride
	starts  [256]bool     // the first bytes of the forms' spellings
}

// New returns the set of those secrets that are long enough, or nil if none is.
func New(secrets ...string) *Secrets {
	var forms []string
	for _, secret := range secrets {
		if len(secret) >= MinLength {
			forms = append(forms, formsOf(secret)...)
		}
	}
	if forms == nil {
		return nil
	}
	s := &Secrets{stride: maxStride}
	s.add(forms)
	return s
}

// With returns the set with one more secret. That costs less than making the set again.
func (s *Secrets) With(secret string) *Secrets {
	switch {
	case len(secret) < MinLength:
		return s
	case s == nil:
		return New(secret)
	}
	more := *s
	more.add(formsOf(secret))
	return &more
}

// add takes in more forms. The grams noted so far still serve if the stride shrinks.
func (s *Secrets) add(forms []string) {
	slices.Sort(forms)
	forms = slices.Compact(forms)
	s.forms = slices.Concat(s.forms, forms)
	for _, form := range forms {
		s.stride = min(s.stride, len(form)-gramSize+1)
		s.longest = max(s.longest, longestSpelling(form))
	}
	for _, form := range forms {
		s.index(form)
	}
}

// index notes how a form can start, and its grams.
func (s *Secrets) index(form string) {
	for _, spelling := range spellings[form[0]] {
		s.starts[spelling[0]] = true
	}
	for i := range s.stride {
		for _, spelling := range spellings[form[i]] {
			for from := range len(spelling) {
				s.indexGrams(0, 0, spelling[from:], form[i+1:])
			}
		}
	}
}

// indexGrams notes each gram that begins with the n bytes of gram, goes on with
// text, and then with any spelling of rest.
func (s *Secrets) indexGrams(gram uint32, n int, text, rest string) {
	for i := 0; i < len(text) && n < gramSize; i++ {
		gram |= uint32(text[i]) << (8 * n)
		n++
	}
	if n == gramSize {
		h := hash(gram)
		s.grams[h>>3] |= 1 << (h & 7)
		return
	}
	for _, spelling := range spellings[rest[0]] {
		s.indexGrams(gram, n, spelling, rest[1:])
	}
}

func hash(gram uint32) uint32 { return gram * 0x9e3779b1 >> 16 }

// undecided is the length of a match that the end of the text has cut short.
const undecided = -1

// find returns the start and length of the first secret in text, or len(text)
// and zero. If more text may follow, the length may be undecided.
func (s *Secrets) find(text []byte, more bool) (start, length int) {
	for start < len(text) {
		start += s.skip(text[start:])
		for end := min(start+s.stride, len(text)); start < end; start++ {
			if !s.starts[text[start]] {
				continue
			}
			length = s.longestAt(text[start:], more)
			if length != 0 {
				return start, length
			}
		}
	}
	return len(text), 0
}

// skip returns the length of the leading strides of text in which no secret starts.
func (s *Secrets) skip(text []byte) int {
	stride, last := s.stride, len(text)-gramSize
	i := stride - 1
	for ; i <= last; i += stride {
		h := hash(binary.LittleEndian.Uint32(text[i:]))
		if s.grams[h>>3]&(1<<(h&7)) != 0 {
			break
		}
	}
	return i - stride + 1
}

// longestAt returns the length of the longest secret at the start of text.
func (s *Secrets) longestAt(text []byte, more bool) (length int) {
	for _, form := range s.forms {
		n, cutShort := match(form, text)
		if cutShort && more {
			return undecided
		}
		length = max(length, n)
	}
	return length
}

// redact replaces the secrets that start in text[:limit]. It returns the result,
// which is a part of text if there were none, and the text that it has not come to.
func (s *Secrets) redact(text []byte, limit int, more, sameLength bool) (done, rest []byte, found bool) {
	for {
		start, length := s.find(text, more)
		if start >= limit || length == undecided {
			end := min(start, max(limit, 0))
			if !found {
				return text[:end], text[end:], false
			}
			return append(done, text[:end]...), text[end:], true
		}
		found = true
		done = append(done, text[:start]...)
		done = append(done, standIn(length, sameLength)...)
		text, limit = text[start+length:], limit-start-length
	}
}

// standIn returns what replaces a secret of that length.
func standIn(length int, sameLength bool) []byte {
	if !sameLength {
		return []byte(Redacted)
	}
	stars := bytes.Repeat([]byte{'*'}, length)
	if length >= len(Redacted) {
		copy(stars, Redacted)
	}
	return stars
}

func (s *Secrets) foundIn(text []byte) bool {
	_, length := s.find(text, false)
	return length > 0
}

// Text returns text without the secrets.
func (s *Secrets) Text(text string) string {
	if s == nil || len(text) < MinLength || !s.foundIn([]byte(text)) {
		return text
	}
	done, _, _ := s.redact([]byte(text), len(text), false, false)
	return string(done)
}

// Header takes the secrets out of h's values.
func (s *Secrets) Header(h http.Header) {
	if s == nil {
		return
	}
	for _, values := range h {
		for i, value := range values {
			values[i] = s.Text(value)
		}
	}
}

// Cache saves making the same set for one request after another.
type Cache struct {
	last atomic.Pointer[cached]
}

type cached struct {
	secrets []string
	set     *Secrets
}

// New is the function [New]. The caller must not change secrets afterwards.
func (c *Cache) New(secrets []string) *Secrets {
	last := c.last.Load()
	if last == nil || !slices.Equal(last.secrets, secrets) {
		last = &cached{secrets, New(secrets...)}
		c.last.Store(last)
	}
	return last.set
}
