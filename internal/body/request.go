package body

import (
	"fmt"

	"github.com/countersign-proxy/countersign/approval"
)

// Request is what a decoder needs for a format that has a say in more than the body.
type Request struct {
	Method      string
	RawQuery    string
	ContentType string
	Content     []byte // the body, with any Content-Encoding undone
	Encoded     bool   // it had a Content-Encoding
}

// RequestOf returns the request with this binding, whose body has this content.
func RequestOf(b *approval.Binding, content []byte) Request {
	return Request{
		Method: b.Method, RawQuery: b.Query, Content: content,
		ContentType: b.Field(approval.Header, "content-type"),
		Encoded:     b.Field(approval.Header, "content-encoding") != "",
	}
}

// ambiguous returns an error that wraps [ErrAmbiguous]. What names the thing, such as "form".
func ambiguous(what, format string, args ...any) error {
	return fmt.Errorf("%w %s: %s", ErrAmbiguous, what, fmt.Sprintf(format, args...))
}
