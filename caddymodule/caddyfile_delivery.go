package caddymodule

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/errstyle"
)

// deliveryOptions are a gate's options for sending a call and answering its agent.
func deliveryOptions(d *call.Delivery) options {
	return options{
		"errors": word(&d.Errors, "a style").checked(func() error { return errstyle.Check(d.Errors, false) }),

		"ignore_idempotency_key": flag(&d.IgnoreIdempotencyKey),
		"resume":                 resume(&d.Resume).checked(d.CheckDelivery),
		"declined_on":            statuses(&d.DeclinedOn).checked(d.CheckDelivery),
	}
}

// resume reads "resume [twins]".
func resume(into *string) option {
	return func(d *caddyfile.Dispenser) error {
		if *into != "" {
			return d.Err("resume is given twice")
		}
		*into = cmp.Or(strings.Join(d.RemainingArgs(), " "), call.ResumeOn)
		return nil
	}
}

func statuses(into *[]int) option {
	return func(d *caddyfile.Dispenser) error {
		name := d.Val()
		var words []string
		if err := list(&words, "HTTP statuses")(d); err != nil {
			return err
		}
		for _, word := range words {
			status, err := strconv.Atoi(word)
			if err != nil {
				return d.Errf("%s takes HTTP statuses, such as 429, with spaces between them", name)
			}
			*into = append(*into, status)
		}
		return nil
	}
}
