package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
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

// tokenTable holds only digests. They are spread by their first byte, which
// says nothing of a token, so that a lookup compares few of them.
type tokenTable [256][]tokenEntry

type tokenEntry struct {
	sum digest
	who Principal
}

func (t *tokenTable) add(sum digest, who Principal) {
	t[sum[0]] = append(t[sum[0]], tokenEntry{sum, who})
}

func (t *tokenTable) find(sum digest) (who Principal, found bool) {
	for i := range t[sum[0]] {
		if entry := &t[sum[0]][i]; subtle.ConstantTimeCompare(entry.sum[:], sum[:]) == 1 {
			who, found = entry.who, true
		}
	}
	return who, found
}

// lookup refuses a short token even if a config holds its digest.
func (t *tokenTable) lookup(token string) (Principal, bool) {
	if len(token) < MinTokenLength {
		return Principal{}, false
	}
	return t.find(sha256.Sum256([]byte(token)))
}

// credentialID names a token without being a form that a config accepts.
func credentialID(sum digest) string {
	id := sha256.Sum256(append([]byte("countersign credential\x00"), sum[:]...))
	return hex.EncodeToString(id[:12])
}
