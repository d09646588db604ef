package api

import (
	"bytes"
	"errors"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/body"
)

// Decoded is what a body with a Content-Encoding holds. It is for reading: the
// digest is of the encoded bytes, and those are what the tool gets.
type Decoded struct {
	Encoding string `json:"content_encoding"`
	Body     []byte `json:"body_base64,omitzero"`
	Error    string `json:"error,omitempty"` // why there is no Body

	TooLarge bool `json:"-"` // the error is only that the limit was passed
}

// Decode reads a body as the rules do, up to limit bytes. It returns nil if
// the binding has no Content-Encoding, or there is no body.
func Decode(b *approval.Binding, data []byte, limit int64) *Decoded {
	e, err := body.EncodingOf(b)
	if err == nil && e.IsZero() || len(data) == 0 {
		return nil
	}
	d := &Decoded{Encoding: e.String()}
	if err == nil {
		d.Body, err = e.Decode(data, body.DecodeOptions{Limit: limit})
	}
	if err != nil {
		d.Body, d.Error, d.TooLarge = nil, err.Error(), errors.Is(err, body.ErrTooLarge)
	}
	return d
}

// Content returns what people read of the call's body: what it decodes to or,
// if it has no Content-Encoding or can't be decoded, the bytes themselves.
func (c *Call) Content() []byte {
	if c.Decoded != nil && c.Decoded.Error == "" {
		return c.Decoded.Body
	}
	return c.Body
}

// decodedFaithfully reports whether Content is what the bound bytes hold.
func (c *Call) decodedFaithfully() bool {
	if c.Decoded == nil || c.Decoded.Error != "" {
		return true // the bound bytes are what is shown
	}
	own := Decode(c.shownBinding(), c.Body, int64(max(len(c.Body), len(c.Decoded.Body))))
	return own != nil && own.Error == "" && own.Encoding == c.Decoded.Encoding && bytes.Equal(own.Body, c.Decoded.Body)
}
