package caddymodule

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/mcp"
)

// hideTokensFromLogs keeps Countersign-Token, and a token in a URL, out of the access
// and error logs of every HTTP server in the config. Call it when provisioning a handler.
//
// Caddy copies a request for its logs before any handler runs, redacts only a
// fixed list of headers, and exports no way to reach those loggers. So they are
// found by reflection. If a later Caddy moves them, the config is refused.
func hideTokensFromLogs(modules []caddy.Module) error {
	var ofApp, ofServers int
	for _, module := range modules {
		if app, ok := module.(*caddyhttp.App); ok {
			// Servers that are not provisioned yet will derive their loggers from the app's.
			ofApp += redactLoggers(app)
			for _, server := range app.Servers {
				ofServers += redactLoggers(server)
			}
		}
	}
	if ofApp == 0 || ofServers == 0 {
		return errors.New("agents' tokens can't be kept out of the logs of this version of Caddy: build with the version that Countersign's go.mod names")
	}
	return nil
}

// redactLoggers wraps each logger field of a struct that is not wrapped yet, and counts them all.
func redactLoggers(pointer any) (found int) {
	fields := reflect.ValueOf(pointer).Elem()
	for i := range fields.NumField() {
		field := fields.Field(i)
		if field.Type() != reflect.TypeFor[*zap.Logger]() || field.IsNil() {
			continue
		}
		found++
		logger := (**zap.Logger)(field.Addr().UnsafePointer())
		if _, done := (*logger).Core().(redactingCore); !done {
			*logger = (*logger).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return redactingCore{core} }))
		}
	}
	return found
}

// redactingCore removes tokens from a logged request. Caddy attaches requests only through With.
type redactingCore struct{ zapcore.Core }

func (c redactingCore) With(fields []zapcore.Field) zapcore.Core {
	for i, field := range fields {
		logged, ok := field.Interface.(caddyhttp.LoggableHTTPRequest)
		if !ok {
			continue
		}
		path, query, _ := strings.Cut(logged.RequestURI, "?")
		query, inURL := mcp.CutTokens(query)
		inHeader := logged.Header[identity.TokenHeader] != nil
		if inURL == nil && !inHeader {
			continue
		}
		logged.Request = logged.Clone(logged.Context())
		if inHeader {
			logged.Header[identity.TokenHeader] = []string{"REDACTED"}
		}
		if inURL != nil {
			logged.RequestURI = path + "?" + strings.TrimPrefix(query+"&"+mcp.TokenParameter+"=REDACTED", "&")
		}
		fields = slices.Clone(fields)
		fields[i].Interface = logged
	}
	return redactingCore{c.Core.With(fields)}
}
