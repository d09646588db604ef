package mask

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"

	"github.com/countersign-proxy/countersign/internal/body"
)

// Restore takes an edit of the masked body, and puts each secret back as it was spelled.
// It leaves any other mask, which [CheckEdit] then finds.
func (m *Masker) Restore(edited []byte) []byte {
	out, done := []byte{}, 0
	for _, at := range masks.FindAllSubmatchIndex(edited, -1) {
		start, end := at[0], at[1]
		number, _ := strconv.Atoi(string(edited[at[2]:at[3]])) // nine digits fit
		if number < 1 || number > len(m.secrets) || m.secrets[number-1].spelling == "" {
			continue
		}
		secret := m.secrets[number-1]
		if secret.literal {
			if !bytes.HasSuffix(edited[done:start], []byte{'"'}) || !bytes.HasPrefix(edited[end:], []byte{'"'}) {
				continue
			}
			start, end = start-1, end+1
		}
		out, done = append(append(out, edited[done:start]...), secret.spelling...), end
	}
	return append(out, edited[done:]...)
}

// ErrMaskInEdit is for an edit that would send a mask to the tool in place of a secret.
var ErrMaskInEdit = errors.New("the edit holds a mask such as •••secret-1•••, or a piece of one, which the tool would get in place of the secret")

var remnant = regexp.MustCompile(`•+secret-?\d*•*|•*secret-\d+•+|•••[\w-]{0,16}\d•••`)

// CheckEdit returns [ErrMaskInEdit] if the edited body has a mask, whole or damaged, that the agent did not send.
func CheckEdit(before, edited body.Body) error {
	sent := remnants(before)
	for piece, count := range remnants(edited) {
		if count > sent[piece] {
			return ErrMaskInEdit
		}
	}
	return nil
}

func remnants(b body.Body) map[string]int {
	counts := map[string]int{}
	count := func(text []byte) {
		if bytes.Contains(text, []byte("•")) {
			for _, piece := range remnant.FindAll(text, -1) {
				counts[string(piece)]++
			}
		}
	}
	count(b.Bytes)
	for f := range b.Fields() {
		if bytes.ContainsAny(f.Raw, `\%`) { // an escape may hide one
			count([]byte(f.Text()))
		}
	}
	return counts
}
