package evidence

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// Checkpoint is what a log's key attests: the first Size events of the log
// named Origin have this Root. Signed, it is a note in the C2SP checkpoint form.
type Checkpoint struct {
	Origin string // names the log; a restored store begins another under the same key
	Size   int64
	Root   tlog.Hash
	Header string // hex SHA-256 of the header of the export that it closes, if it closes one
}

const headerExtension = "header "

// Sign returns c as a signed note.
func (s *Signer) Sign(c Checkpoint) (string, error) {
	text := fmt.Sprintf("%s\n%d\n%s\n", c.Origin, c.Size, c.Root)
	if c.Header != "" {
		text += headerExtension + c.Header + "\n"
	}
	if parsed, err := parseCheckpoint(text); err != nil || parsed != c {
		return "", fmt.Errorf("can't sign a checkpoint of %d events with the origin %q", c.Size, c.Origin)
	}
	signed, err := note.Sign(&note.Note{Text: text}, s.signer)
	return string(signed), err
}

// Open returns a checkpoint if one of the keys has signed it.
func (k Keys) Open(signed string) (Checkpoint, error) {
	text, _, err := k.open(signed)
	if err != nil {
		return Checkpoint{}, err
	}
	return parseCheckpoint(text)
}

// ParseCheckpoint reads a signed checkpoint without verifying its signature.
func ParseCheckpoint(signed string) (Checkpoint, error) {
	text, err := unverifiedText(signed)
	if err != nil {
		return Checkpoint{}, err
	}
	return parseCheckpoint(text)
}

func unverifiedText(signed string) (string, error) {
	_, err := note.Open([]byte(signed), nil)
	if unverified, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		return unverified.Note.Text, nil
	}
	return "", err
}

func parseCheckpoint(text string) (Checkpoint, error) {
	errMalformed := errors.New("malformed checkpoint")
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if len(lines) < 3 || lines[0] == "" || strings.ContainsFunc(lines[0], func(r rune) bool { return r < ' ' }) {
		return Checkpoint{}, errMalformed
	}
	size, err := strconv.ParseInt(lines[1], 10, 64)
	if err != nil || size < 0 || size > maxTreeSize || strconv.FormatInt(size, 10) != lines[1] {
		return Checkpoint{}, errMalformed
	}
	root, err := tlog.ParseHash(lines[2])
	if err != nil {
		return Checkpoint{}, errMalformed
	}
	c := Checkpoint{Origin: lines[0], Size: size, Root: root}
	for _, extension := range lines[3:] {
		if digest, ok := strings.CutPrefix(extension, headerExtension); ok {
			c.Header = digest
		}
	}
	return c, nil
}
