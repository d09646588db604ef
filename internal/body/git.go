package body

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// PushType is the Content-Type of a push over HTTP.
const PushType = "application/x-git-receive-pack-request"

const (
	flushPacket  = "0000"
	maxPushLines = 10_000  // before the pack
	maxPushHead  = 2 << 20 // bytes of them
)

// Push is a request to git-receive-pack, as gitprotocol-pack(5) defines it.
type Push struct {
	Updates      []RefUpdate // none in a probe
	Capabilities []string    // that the client asks for
	Shallow      []string    // the commits at which the client's history is cut
	Options      []string    // from git push --push-option
	Certificate  string      // from git push --signed; its signature is not checked
	Pack         []byte      // not read or checked; shares the body's memory
}

// RefUpdate is one command of a push.
type RefUpdate struct {
	Ref      string // whole, as in refs/heads/main
	Old, New string // object IDs in hex; all zeros stands for none
}

// Deletes reports whether the ref is removed.
func (u RefUpdate) Deletes() bool { return strings.Trim(u.New, "0") == "" }

// Creates reports whether the ref is new. The server fails the update if it is not.
func (u RefUpdate) Creates() bool { return strings.Trim(u.Old, "0") == "" && !u.Deletes() }

// Doubt returns an error if the push may do more than its updates say.
func (p *Push) Doubt() error {
	switch {
	case len(p.Options) > 0:
		return errors.New("the push has push options, which ask the server for more than its updates")
	case p.Certificate != "":
		return errors.New("the push is signed, and not every server takes its updates from the certificate")
	}
	return nil
}

// IsProbe reports whether a request is the empty one that git sends to try its
// credential, before a push that is over http.postBuffer.
func IsProbe(r Request) bool {
	return string(r.Content) == flushPacket && !r.Encoded && checkPushEnvelope(r) == nil
}

func checkPushEnvelope(r Request) error {
	if r.Method != http.MethodPost || r.ContentType != PushType || r.RawQuery != "" {
		return ambiguous("push", "it must be a POST of %s, with no query", PushType)
	}
	return nil
}

// DecodePush reads a push up to its pack.
func DecodePush(r Request) (*Push, error) {
	if err := checkPushEnvelope(r); err != nil {
		return nil, err
	}
	p := new(Push)
	lines, rest, err := cutSection(r.Content)
	if err != nil {
		return nil, err
	}
	if err := p.readCommands(lines); err != nil {
		return nil, err
	}
	if slices.Contains(p.Capabilities, "push-options") {
		if lines, rest, err = cutSection(rest); err != nil {
			return nil, err
		}
		p.Options = chomped(lines)
	}
	if len(rest) > 0 && (len(p.Updates) == 0 || !bytes.HasPrefix(rest, []byte("PACK"))) {
		return nil, ambiguous("push", "what follows its commands is not a pack")
	}
	p.Pack = rest
	return p, nil
}

// CutPacket cuts the first pkt-line from b. It reports false at a flush, and at what is no pkt-line.
func CutPacket(b []byte) (line, rest []byte, ok bool) {
	if len(b) < 4 {
		return nil, b, false
	}
	n, err := strconv.ParseUint(string(b[:4]), 16, 16)
	if err != nil || n < 4 || int(n) > len(b) {
		return nil, b, false
	}
	return b[4:n], b[n:], true
}

// cutSection returns the lines before the next flush.
func cutSection(data []byte) (lines []string, rest []byte, err error) {
	for rest = data; len(lines) <= maxPushLines && len(data)-len(rest) <= maxPushHead; {
		line, next, ok := CutPacket(rest)
		if after, flushed := bytes.CutPrefix(rest, []byte(flushPacket)); flushed {
			return lines, after, nil
		}
		// Older servers take an empty line for a flush.
		if !ok || len(line) == 0 || !utf8.Valid(line) {
			return nil, nil, ambiguous("push", "it is not pkt-lines in UTF-8 and then a flush")
		}
		lines, rest = append(lines, string(line)), next
	}
	return nil, nil, ambiguous("push", "it has over %d lines or %d bytes before its pack: push fewer refs at once", maxPushLines, maxPushHead)
}

func chomped(packets []string) (lines []string) {
	for _, packet := range packets {
		lines = append(lines, strings.TrimSuffix(packet, "\n"))
	}
	return lines
}

var (
	shallowLine  = regexp.MustCompile(`^shallow ([0-9a-f]{40}|[0-9a-f]{64})$`)
	capabilities = regexp.MustCompile(`^[ -~]*$`)
	// badRef matches what git-check-ref-format(1) forbids.
	badRef = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$`)
)

func (p *Push) readCommands(packets []string) (err error) {
	lines := chomped(packets)
	for len(lines) > 0 && shallowLine.MatchString(lines[0]) {
		p.Shallow, lines = append(p.Shallow, strings.TrimPrefix(lines[0], "shallow ")), lines[1:]
	}
	if len(lines) == 0 {
		return nil
	}
	var asked string
	lines[0], asked, _ = strings.Cut(lines[0], "\x00")
	if !capabilities.MatchString(asked) {
		return ambiguous("push", "its capabilities are not plain text")
	}
	p.Capabilities = strings.Fields(asked)
	if lines[0] == "push-cert" {
		if lines, err = p.readCertificate(packets[len(p.Shallow)+1:]); err != nil {
			return err
		}
	}
	idLength, seen := 40, map[string]bool{}
	if slices.Contains(p.Capabilities, "object-format=sha256") {
		idLength = 64
	}
	isID := func(s string) bool { return len(s) == idLength && strings.Trim(s, "0123456789abcdef") == "" }
	for _, line := range lines {
		words := strings.SplitN(line, " ", 3)
		if len(words) != 3 || !isID(words[0]) || !isID(words[1]) {
			return ambiguous("push", "%.120q is not two object IDs and a ref", line)
		}
		u := RefUpdate{Old: words[0], New: words[1], Ref: words[2]}
		if !strings.HasPrefix(u.Ref, "refs/") || badRef.MatchString(u.Ref) || seen[u.Ref] {
			return ambiguous("push", "%.120q is not a valid ref, or is there twice", u.Ref)
		}
		p.Updates, seen[u.Ref] = append(p.Updates, u), true
	}
	return nil
}

// readCertificate returns the commands, which stand between the certificate's header and its signature.
func (p *Push) readCertificate(packets []string) (commands []string, err error) {
	lines := chomped(packets)
	isLine := func(packet string) bool {
		return strings.IndexAny(packet, "\n\x00") == len(packet)-1 && strings.HasSuffix(packet, "\n")
	}
	isSignature := func(line string) bool { return strings.HasPrefix(line, "-----BEGIN ") }
	blank, signature, end := slices.Index(lines, ""), slices.IndexFunc(lines, isSignature), slices.Index(lines, "push-cert-end")
	// Git joins the packets before it reads them, and takes the last signature for the real one.
	if blank < 1 || signature <= blank+1 || end != len(lines)-1 || slices.ContainsFunc(lines[signature+1:], isSignature) ||
		slices.ContainsFunc(packets, func(packet string) bool { return !isLine(packet) }) {
		return nil, ambiguous("push", "its certificate is not a header, commands and one signature, a line to a packet")
	}
	p.Certificate = strings.Join(lines[:end], "\n") + "\n"
	return lines[blank+1 : signature], nil
}

// pushLikeness leaves out the pack. The new object IDs say what is pushed, and git
// may pack the same objects differently each time.
func pushLikeness(data []byte) (sum [sha256.Size]byte, ok bool) {
	p, err := DecodePush(Request{Method: http.MethodPost, ContentType: PushType, Content: data})
	if err != nil {
		return sum, false
	}
	var updates []string
	for _, u := range p.Updates {
		updates = append(updates, u.Ref, u.Old, u.New)
	}
	// The others shape the reply, which must suit the client that gets it.
	asked := slices.DeleteFunc(p.Capabilities, func(c string) bool { return strings.HasPrefix(c, "session-id=") })
	sum = sumOf(PushType, strconv.FormatBool(p.Certificate != ""))
	for _, list := range [][]string{updates, asked, p.Shallow, p.Options} {
		next := sumOf(list...)
		sum = sumOf(view(sum[:]), view(next[:]))
	}
	return sum, true
}
