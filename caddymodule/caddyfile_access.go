package caddymodule

import "github.com/countersign-proxy/countersign/internal/call"

// accessOptions are a gate's options for who may use it.
func accessOptions(a *call.Access) options {
	return options{
		"token_header": list(&a.TokenHeaders, "header names").checked(func() error { return call.CheckTokenHeaders(a.TokenHeaders...) }),
	}
}
