package evidence

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

// handoverTitle is the first line of a hand-over. The second is a public key,
// never a number, so a hand-over can't be passed off as a checkpoint.
const handoverTitle = "countersign-handover/1"

// handover says that the log, as it stood, passed from one key to the next.
type handover struct {
	from, to string // public keys
	at       Checkpoint
}

// HandOver returns the note for a [KeyRotated] event, signed by s and by next.
// The checkpoint is that of the log just before that event.
func (s *Signer) HandOver(next *Signer, at Checkpoint) (string, error) {
	if s.public == next.public {
		return "", errors.New("the new key is the same as the old")
	}
	text := fmt.Sprintf("%s\n%s\n%s\n%s\n%d\n%s\n", handoverTitle, s.public, next.public, at.Origin, at.Size, at.Root)
	signed, err := note.Sign(&note.Note{Text: text}, s.signer, next.signer)
	return string(signed), err
}

// openHandover checks that both of the keys that the note names have signed it.
// Whether to trust the first of them is for the caller to judge.
func openHandover(signed string) (handover, error) {
	text, err := unverifiedText(signed)
	parts := strings.SplitN(text, "\n", 4)
	if err != nil || len(parts) != 4 || parts[0] != handoverTitle {
		return handover{}, errors.New("it is not a hand-over note")
	}
	h := handover{from: parts[1], to: parts[2]}
	h.at, err = parseCheckpoint(parts[3])
	if err != nil {
		return handover{}, err
	}
	for _, public := range []string{h.from, h.to} {
		key, err := NewKeys(public)
		if err == nil {
			_, _, err = key.open(signed)
		}
		if err != nil {
			return handover{}, errors.New("it is not signed by both of the keys that it names")
		}
	}
	return h, nil
}

// keyID is the name and hash at the front of a public key.
func keyID(public string) string {
	parts := strings.SplitN(public, "+", 3)
	return strings.Join(parts[:min(2, len(parts))], "+")
}
