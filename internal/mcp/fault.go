package mcp

import "fmt"

// JSON-RPC's error codes, and the one that MCP adds for headers.
const (
	parseError     = -32700
	invalidRequest = -32600
	methodNotFound = -32601
	invalidParams  = -32602
	headerMismatch = -32020
)

// fault is why a request is not a well-formed message.
type fault struct {
	code    int
	message string
}

func faultf(code int, format string, args ...any) *fault {
	return &fault{code: code, message: fmt.Sprintf(format, args...)}
}

func (f *fault) Error() string { return f.message }
