package caddymodule

import (
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/gate"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/mcp"
)

// hideTokensFromLogs keeps tokens, in headers and in URLs, out of the access and
// error logs of every HTTP server in the config. Call it when provisioning a handler.
//
// Caddy copies a request for its logs before any handler runs, redacts only a
// fixed list of headers, and exports no way to reach those loggers. So they are
// found by reflection. If a later Caddy moves them, the config is refused.
func hideTokensFromLogs(modules []caddy.Module, config *gate.Config) error {
	var ofApp, ofServers int
	for _, module := range modules {
		if app, ok := module.(*caddyhttp.App); ok {
			// Servers that are not provisioned yet will derive their loggers from the app's.
			ofApp += redactLoggers(app, config)
			for _, server := range app.Servers {
				ofServers += redactLoggers(server, config)
			}
		}
	}
	if ofApp == 0 || ofServers == 0 {
		return errors.New("agents' tokens can't be kept out of the logs of this version of Caddy: build with the version that Countersign's go.mod names")
	}
	return nil
}

// redactLoggers wraps each logger field of a struct that is not wrapped yet, and counts them all.
func redactLoggers(pointer any, config *gate.Config) (found int) {
	fields := reflect.ValueOf(pointer).Elem()
	for i := range fields.NumField() {
		field := fields.Field(i)
		if field.Type() != reflect.TypeFor[*zap.Logger]() || field.IsNil() {
			continue
		}
		found++
		logger := (**zap.Logger)(field.Addr().UnsafePointer())
		if _, done := (*logger).Core().(redactingCore); !done {
			*logger = (*logger).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return redactingCore{core, config} }))
		}
	}
	return found
}

// redactingCore removes tokens from a logged request. Caddy attaches requests only through With.
type redactingCore struct {
	zapcore.Core
	config *gate.Config // complete by the time that a request comes
}

const redacted = "REDACTED"

// tokenParameters carry a token in a URL. An AWS client puts its access key ID in a presigned one.
var tokenParameters = []string{mcp.TokenParameter, "X-Amz-Credential", "AWSAccessKeyId"}

func (c redactingCore) With(fields []zapcore.Field) zapcore.Core {
	for i, field := range fields {
		logged, ok := field.Interface.(caddyhttp.LoggableHTTPRequest)
		if !ok {
			continue
		}
		request := *logged.Request
		request.Header, request.RequestURI = c.redactHeader(request.Header), redactURI(request.RequestURI)
		logged.Request = &request
		fields = slices.Clone(fields)
		fields[i].Interface = logged
	}
	return redactingCore{c.Core.With(fields), c.config}
}

func (c redactingCore) redactHeader(header http.Header) http.Header {
	safe := maps.Clone(header)
	for name, values := range header {
		if c.isForTokens(name) || c.config.People.Owns(identity.Places{}, name, values) {
			safe[name] = []string{redacted}
		}
	}
	return safe
}

// isForTokens reports whether some gate takes a token in that header. Whatever it holds
// is then redacted: a mistyped token is nearly a token, and the request may have come
// to the wrong gate. Caddy redacts Authorization, unless it is told not to.
func (c redactingCore) isForTokens(name string) bool {
	for _, g := range c.config.Gates {
		if slices.Contains(g.Options.TokenHeaders, name) {
			return true
		}
	}
	return name != "Authorization" && identity.Places{}.Has(name)
}

func redactURI(uri string) string {
	path, query, _ := strings.Cut(uri, "?")
	for _, name := range tokenParameters {
		if rest, values := body.CutParameter(query, name); values != nil {
			query = strings.TrimPrefix(rest+"&"+name+"="+redacted, "&")
			uri = path + "?" + query
		}
	}
	return uri
}
