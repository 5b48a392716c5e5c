package server

import (
	"bytes"
	"io"
	"log"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"

	"github.com/breakwater/breakwater/config"
)

const (
	// Each message may appear logBurst times a second; more are dropped.
	logBurst      = 20
	logBacklog    = 1024
	flushTimeout  = time.Second
	complaintsGap = 5 * time.Minute
)

// newLogger returns a logger that never blocks: a full pipe or a stuck disk
// behind standard error costs log lines, not logins. flush waits for the backlog.
func newLogger(settings *atomic.Pointer[config.Log], out io.Writer) (_ *zap.Logger, flush func()) {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	backlog, flushed := make(backlogWriter, logBacklog), make(chan struct{})
	go func() {
		defer close(flushed)
		for line := <-backlog; line != nil; line = <-backlog {
			_, _ = out.Write(line)
		}
	}()
	whileChosen := func(name config.LogFormat, encoder zapcore.Encoder) zapcore.Core {
		return zapcore.NewCore(encoder, zapcore.AddSync(backlog), zap.LevelEnablerFunc(func(level zapcore.Level) bool {
			now := settings.Load()
			return now.Format == name && level >= zapLevel(now.Level)
		}))
	}
	core := zapcore.NewTee(
		whileChosen(config.FormatJSON, zapcore.NewJSONEncoder(format)),
		whileChosen(config.FormatConsole, zapcore.NewConsoleEncoder(format)),
	)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, logBurst, 0)), func() {
		_, _ = backlog.Write(nil)
		select {
		case <-flushed:
		case <-time.After(flushTimeout):
		}
	}
}

// backlogWriter queues lines, and drops them when it is full. A nil line ends it.
type backlogWriter chan []byte

func (w backlogWriter) Write(line []byte) (int, error) {
	select {
	case w <- bytes.Clone(line):
	default:
	}
	return len(line), nil
}

func zapLevel(level config.LogLevel) zapcore.Level {
	parsed, _ := zapcore.ParseLevel(string(level)) // config admits only zap's own names
	return parsed
}

// connectionLog takes net/http's complaints about connections. Anyone can cause
// one, and port checks do all day, so few of them reach the log.
func (s *server) connectionLog() *log.Logger {
	return log.New(&complaints{server: s, loud: rate.Sometimes{Interval: complaintsGap}}, "", 0)
}

type complaints struct {
	server *server
	loud   rate.Sometimes
}

func (c *complaints) Write(line []byte) (int, error) {
	// net/http quotes what the peer sent, which is not ours to log.
	text, _, _ := strings.Cut(strings.TrimSpace(string(line)), `"`)
	hungUp := strings.HasSuffix(text, "EOF") || strings.HasSuffix(text, "connection reset by peer") ||
		strings.HasSuffix(text, "i/o timeout") || strings.HasSuffix(text, "broken pipe") || strings.Contains(text, "timeout waiting for SETTINGS") ||
		strings.HasSuffix(text, net.ErrClosed.Error())
	if _, failure, ok := strings.Cut(text, "TLS handshake error from "); ok {
		c.server.handshakeErrors.Add(1)
		if _, cause, _ := strings.Cut(failure, ": "); !hungUp {
			c.server.handshakes.record(time.Now(), cause)
		}
	}
	level := zap.DebugLevel
	if !hungUp {
		c.loud.Do(func() { level = zap.WarnLevel })
	}
	c.server.log.Log(level, "a connection failed", zap.String("detail", text))
	return len(line), nil
}
