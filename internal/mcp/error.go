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

// rpcError is a JSON-RPC error. It says why a request is not a well-formed message.
type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func errorf(code int, format string, args ...any) *rpcError {
	return &rpcError{code, fmt.Sprintf(format, args...)}
}

func (e *rpcError) Error() string { return e.Message }
