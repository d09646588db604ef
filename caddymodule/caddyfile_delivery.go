package caddymodule

import (
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/errstyle"
)

// deliveryOptions are a gate's options for sending a call and answering its agent.
func deliveryOptions(d *call.Delivery) options {
	return options{
		"errors": word(&d.Errors, "a style").checked(func() error { return errstyle.Check(d.Errors, false) }),
	}
}
