package caddymodule

import "github.com/countersign-proxy/countersign/internal/call"

// deliveryOptions are a gate's options for sending a call and answering its agent.
func deliveryOptions(d *call.Delivery) options {
	return options{
		"errors": word(&d.Errors, "a style"),
	}
}
