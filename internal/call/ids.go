package call

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

const maxCallID = 200

// callID returns the request's call ID, which is empty if it has none. It looks
// in the content of the arguments only if isJSON says that it is checked JSON.
func (b *Bound) callID(content []byte, isJSON bool) (id string, _ *api.Problem) {
	g, r, m := b.Gate, b.Request, &b.Message
	var err error
	found := true
	switch own, standard := r.Header[CallIDHeader], r.Header["Idempotency-Key"]; {
	case own != nil:
		id = strings.Join(own, "\n")
	case m.CallID != "":
		id = m.CallID
	case standard != nil && !g.Options.IgnoreIdempotencyKey:
		id = strings.Join(standard, "\n")
		if len(id) >= 2 && id[0] == '"' && id[len(id)-1] == '"' {
			id = id[1 : len(id)-1]
		}
	case g.Options.CallIDFrom != "" && isJSON:
		id, found, err = callIDAt(body.TrimBOM(content), g.Options.CallIDFrom)
	default:
		found = false
	}
	if found && err == nil {
		err = checkCallID(id)
	}
	if err != nil {
		return "", Problem(BadRequest, "The call ID is refused: "+err.Error()+".")
	}
	return id, nil
}

func checkCallID(id string) error {
	if id == "" || len(id) > maxCallID || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("give one, of 1 to %d visible ASCII characters", maxCallID)
	}
	return nil
}

// callIDAt reads a call ID from JSON that has been checked.
func callIDAt(arguments []byte, path string) (id string, found bool, err error) {
	root := gjson.ParseBytes(arguments)
	object := root
	for key := range strings.SplitSeq(path, ".") {
		if err := body.CheckCase(object, key); err != nil {
			return "", false, err
		}
		object = object.Get(key)
	}
	switch value := root.Get(path); value.Type {
	case gjson.Null:
		return "", false, nil
	case gjson.String:
		return value.Str, true, nil
	case gjson.Number:
		return value.Raw, true, nil
	}
	return "", false, fmt.Errorf("%s must be a string or a number", path)
}

// traceID returns the trace that a W3C traceparent header names, if there is a valid one.
func traceID(h http.Header) string {
	if parent := h["Traceparent"]; len(parent) == 1 && len(parent[0]) >= 55 && parent[0][2] == '-' && parent[0][35] == '-' {
		if id := parent[0][3:35]; strings.Trim(id, "0123456789abcdef") == "" && strings.Trim(id, "0") != "" {
			return id
		}
	}
	return ""
}
