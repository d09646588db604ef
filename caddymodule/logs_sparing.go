package caddymodule

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"
)

// warningsAMinute bounds the lines with one message. Requests can cause them,
// and must not be able to fill the disk.
const warningsAMinute = 20

// sparingCore drops repeated warnings and errors.
type sparingCore struct {
	zapcore.Core
	sampler zapcore.Core // only ever asked
}

func sparing(core zapcore.Core) sparingCore {
	return sparingCore{core, zapcore.NewSamplerWithOptions(core, time.Minute, warningsAMinute, 0)}
}

func (c sparingCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if e.Level >= zapcore.WarnLevel && c.sampler.Check(e, nil) == nil {
		return checked
	}
	return c.Core.Check(e, checked)
}

// With leaves out the request that a proxy attaches to its lines. Its URL has
// arguments, and its headers have the tool's credentials.
func (c sparingCore) With(fields []zapcore.Field) zapcore.Core {
	fields = slices.DeleteFunc(slices.Clone(fields), func(f zapcore.Field) bool {
		_, isRequest := f.Interface.(caddyhttp.LoggableHTTPRequest)
		return isRequest
	})
	return sparingCore{zapcore.NewLazyWith(c.Core, fields), c.sampler}
}

// lastingLog outlasts reloads, and writes where the config in force says.
type lastingLog struct{ core atomic.Pointer[sparingCore] }

func (l *lastingLog) follow(logger *zap.Logger) {
	core := sparing(logger.Core())
	l.core.Store(&core)
}

func (l *lastingLog) logger() *slog.Logger {
	const noStacks = slog.LevelError + 1
	return slog.New(zapslog.NewHandler(l, zapslog.WithName(appName), zapslog.AddStacktraceAt(noStacks)))
}

func (l *lastingLog) Enabled(level zapcore.Level) bool         { return l.core.Load().Enabled(level) }
func (l *lastingLog) With(fields []zapcore.Field) zapcore.Core { return l.core.Load().With(fields) }
func (l *lastingLog) Sync() error                              { return l.core.Load().Sync() }

func (l *lastingLog) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return l.core.Load().Check(e, checked)
}

func (l *lastingLog) Write(e zapcore.Entry, fields []zapcore.Field) error {
	return l.core.Load().Write(e, fields)
}
