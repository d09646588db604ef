package call

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

// Memory is an agent's share of the memory for decoded bodies.
type Memory interface {
	// Reserve takes n more bytes, and reports false if the agent may not have them.
	Reserve(n int64) bool
	// Release gives back all that was taken.
	Release()
}

// isPlain reports whether these values of Content-Encoding leave a body as it is.
func isPlain(values ...string) bool {
	e, err := body.ParseEncoding(strings.Join(values, ","))
	return err == nil && e.IsZero()
}

func isEncoded(b *approval.Binding) bool { return b.Field(approval.Header, "content-encoding") != "" }

// checkEncoding returns a problem unless the gate can undo the Content-Encoding.
func (g *Gate) checkEncoding(h http.Header) *api.Problem {
	values := h["Content-Encoding"]
	if values == nil || isPlain(values...) {
		return nil
	}
	if g.IsMCP() {
		return Problem(UnsupportedEncoding, "An MCP gate reads each message as it is. Send it with no Content-Encoding.")
	}
	if _, err := body.ParseEncoding(strings.Join(values, ",")); err != nil {
		return Problem(UnsupportedEncoding, "An approver must be able to read the body, and "+err.Error()+". Send it so, or with no Content-Encoding.")
	}
	return nil
}

// content returns what rules and people read in the arguments with this binding:
// the same bytes, or what they decode to if they have a Content-Encoding.
// If memory is nil, nobody is charged.
func (g *Gate) content(b *approval.Binding, arguments []byte, memory Memory) ([]byte, *api.Problem) {
	if !isEncoded(b) {
		return arguments, nil
	}
	e, err := body.EncodingOf(b)
	if err != nil {
		return nil, Problem(UnsupportedEncoding, "The body can't be read: "+err.Error()+".")
	}
	o := body.DecodeOptions{Limit: g.Options.MaxBody}
	if memory != nil {
		o.Reserve = memory.Reserve
	}
	content, err := e.Decode(arguments, o)
	switch {
	case err == nil:
		return content, nil
	case errors.Is(err, body.ErrTooLarge):
		return nil, Problem(TooLarge, fmt.Sprintf("Once decoded, the body is over the limit, which for this gate is %d bytes. Send less.", o.Limit))
	case errors.Is(err, body.ErrNoMemory):
		return nil, Problem(Overloaded, "")
	case errors.Is(err, body.ErrSignedChunks):
		return nil, Problem(UnsupportedEncoding, "The body's chunks are signed, so no retry would have the approved bytes. Switch off payload signing or chunked encoding in the SDK.")
	case errors.Is(err, body.ErrAmbiguous):
		return nil, Problem(BadRequest, "The body is refused: "+err.Error()+". Send one whole stream with nothing after it, or no Content-Encoding.")
	}
	return nil, Problem(UnsupportedEncoding, fmt.Sprintf("The body says it is %s, but can't be decoded: %s. Send it as its Content-Encoding says.", e, err))
}

// checkedContent is content, for arguments that the protocol accepts.
func (g *Gate) checkedContent(b *approval.Binding, arguments []byte, memory Memory) ([]byte, *api.Problem) {
	content, p := g.content(b, arguments, memory)
	if p != nil {
		return nil, p
	}
	return content, g.Protocol.Check(g, b, content)
}
