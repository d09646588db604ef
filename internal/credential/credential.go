// Package credential gives a request the tool's credential, and says which
// secrets the reply must then not show to the agent.
package credential

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-proxy/countersign/store"
)

// A Source is where a credential comes from.
type Source interface {
	// Add writes the credential into the request's headers. It changes nothing that is bound.
	Add(*Request) (Added, error)
}

// Request is a request on its way to the last check.
type Request struct {
	Out    *http.Request // all but its body is as it will be sent
	Body   []byte
	Unread bool         // the body is too large to be read before it is sent, so Body is nil
	Agent  http.Header  // as the agent sent it; it is not bound, so it is only grounds to refuse
	Store  *store.Store // keeps what must outlast the process
}

// Added is what follows from a credential that a request carries.
type Added struct {
	Secrets   []string // must not be changed
	Signature string   // a secret of this request alone
	Refused   func()   // if set, it is called when the tool answers 401
}

// Unsignable is why no credential can be made for a request as it is. Its text is for the agent.
type Unsignable string

func (u Unsignable) Error() string { return string(u) }

// ErrNeedsBody is returned for an unread body by a credential that must cover it.
var ErrNeedsBody = errors.New("the credential is made from the whole body")

// maxRecent is how many of a credential's latest values are kept out of replies.
// A tool may name one that has just been replaced, and that may still be good.
const maxRecent = 4

// withRecent returns the latest values with one more. It leaves recent as it is.
func withRecent(recent []string, value string) []string {
	if slices.Contains(recent, value) {
		return recent
	}
	return append(slices.Clone(recent[max(0, len(recent)+1-maxRecent):]), value)
}

// checkHeaderValue catches before the spend what net/http would refuse after it.
func checkHeaderValue(what, value string) error {
	if !httpguts.ValidHeaderFieldValue(value) {
		return fmt.Errorf("%s has a character that no header can carry", what)
	}
	return nil
}
