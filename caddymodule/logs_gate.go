package caddymodule

import (
	"log/slog"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"
)

// linesAMinute bounds the lines with one message. Requests can cause them, and
// must not be able to fill the disk.
const linesAMinute = 20

// gateLog is the gate's own log. It outlasts reloads, and writes where the config in force says.
type gateLog struct{ logs atomic.Pointer[zap.Logger] }

func (l *gateLog) follow(logger *zap.Logger) {
	l.logs.Store(zap.New(zapcore.NewSamplerWithOptions(logger.Core(), time.Minute, linesAMinute, 0)))
}

func (l *gateLog) core() zapcore.Core { return l.logs.Load().Core() }

func (l *gateLog) logger() *slog.Logger {
	const noStacks = slog.LevelError + 1
	return slog.New(zapslog.NewHandler(l, zapslog.WithName(appName), zapslog.AddStacktraceAt(noStacks)))
}

func (l *gateLog) Enabled(level zapcore.Level) bool         { return l.core().Enabled(level) }
func (l *gateLog) With(fields []zapcore.Field) zapcore.Core { return l.core().With(fields) }
func (l *gateLog) Sync() error                              { return l.core().Sync() }

func (l *gateLog) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return l.core().Check(e, checked)
}

func (l *gateLog) Write(e zapcore.Entry, fields []zapcore.Field) error {
	return l.core().Write(e, fields)
}
