package caddymodule

import (
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func TestRedactionFailsLoudlyIfItFindsNoLogger(t *testing.T) {
	// An app that was never provisioned has no loggers, as if Caddy had moved them.
	app := &caddyhttp.App{Servers: map[string]*caddyhttp.Server{"srv0": {}}}
	if err := hideTokensFromLogs([]caddy.Module{app}, nil); err == nil || !strings.Contains(err.Error(), "can't be kept out of the logs") {
		t.Errorf("error = %v", err)
	}
}
