package caddymodule

import "github.com/countersign-proxy/countersign/internal/call"

// accessOptions are a gate's options for who may use it.
func accessOptions(*call.Access) options { return options{} }
