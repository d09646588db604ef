package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MinTokenLength is the length below which a token is refused.
const MinTokenLength = 16

const (
	tokenPrefix  = "cs_"
	digestPrefix = "sha256:"
)

// NewToken returns a token with at least 128 random bits. Its prefix lets
// secret scanners find it.
func NewToken() string { return tokenPrefix + strings.ToLower(rand.Text()) }

var newToken = regexp.MustCompile(tokenPrefix + `[a-z2-7]{26}`)

// HoldsNewToken reports whether text has something in the shape of a [NewToken].
func HoldsNewToken(text string) bool { return newToken.MatchString(text) }

// TokenDigest returns the form of a token that a config can hold in its place.
func TokenDigest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return digestPrefix + hex.EncodeToString(sum[:])
}

type digest = [sha256.Size]byte

// parseToken reads a token as a config gives it.
func parseToken(token string) (digest, error) {
	if text, ok := strings.CutPrefix(token, digestPrefix); ok {
		sum, err := hex.DecodeString(text)
		if err != nil || len(sum) != sha256.Size {
			return digest{}, errors.New("sha256: must be followed by 64 hex digits")
		}
		return digest(sum), nil
	}
	switch {
	case token == "":
		return digest{}, errors.New("the token is empty")
	case isPlaceholder(token):
		return digest{}, checkFilled(token)
	case len(token) < MinTokenLength:
		return digest{}, fmt.Errorf("the token is too short: it needs %d characters or more, and `countersign token` makes a good one", MinTokenLength)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return digest{}, errors.New("the token has a space or a character that is not visible ASCII")
	}
	return sha256.Sum256([]byte(token)), nil
}

// tokenTable holds tokens' digests, in buckets by their first byte. That byte
// reveals nothing of a token, and the rest is compared in constant time.
type tokenTable [256][]*tokenEntry

type tokenEntry struct {
	*account
	sum        digest
	credential string
}

// find returns nil if no token has that digest.
func (t *tokenTable) find(sum digest) (found *tokenEntry) {
	for _, entry := range t[sum[0]] {
		if subtle.ConstantTimeCompare(entry.sum[:], sum[:]) == 1 {
			found = entry
		}
	}
	return found
}

// lookup returns the holder of a token. It refuses a short token even if a config has its digest.
func (t *tokenTable) lookup(token string) (Principal, bool) {
	if len(token) < MinTokenLength {
		return Principal{}, false
	}
	e := t.find(sha256.Sum256([]byte(token)))
	if e == nil {
		return Principal{}, false
	}
	return Principal{Name: e.name, Role: e.role, Source: SourceToken, Groups: e.groups, Credential: e.credential}, true
}

// credentialID identifies a token in stored sessions. A config does not accept it as a token's digest.
func credentialID(sum digest) string {
	id := sha256.Sum256(append([]byte("countersign credential\x00"), sum[:]...))
	return hex.EncodeToString(id[:12])
}
