package server

import (
	"bytes"
	"io"
	"maps"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// Each message may appear logBurst times a second; more are dropped.
	logBurst        = 20
	logBacklog      = 1024
	flushTimeout    = time.Second
	complaintsGap   = 5 * time.Minute
	handshakeWindow = 60 // seconds
	maxCause        = 200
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
			least, _ := zapcore.ParseLevel(string(now.Level)) // config admits only zap's own names
			return now.Format == name && level >= least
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

var (
	portCheck   = regexp.MustCompile(`(EOF|reset by peer|i/o timeout|broken pipe|closed network connection)$|timeout waiting for SETTINGS`)
	unprintable = regexp.MustCompile(`[^[:print:]]`)
)

// complaints takes what net/http logs about connections. Anyone can cause a line,
// and port checks do all day, so few of them reach the log.
type complaints struct {
	log             *zap.Logger
	loud            rate.Sometimes
	handshakeErrors atomic.Uint64

	// These leave out port checks. failed is by Unix second.
	mu     sync.Mutex
	failed map[int64]int
	last   status.Handshakes
}

func newComplaints(log *zap.Logger) *complaints {
	return &complaints{log: log, loud: rate.Sometimes{Interval: complaintsGap}, failed: map[int64]int{}}
}

func (c *complaints) Write(line []byte) (int, error) {
	// net/http quotes what the peer sent, which is not ours to log.
	text, _, _ := strings.Cut(strings.TrimSpace(string(line)), `"`)
	_, failure, inHandshake := strings.Cut(text, "TLS handshake error from ")
	if inHandshake {
		c.handshakeErrors.Add(1)
	}
	level := zap.DebugLevel
	if !portCheck.MatchString(text) {
		c.loud.Do(func() { level = zap.WarnLevel })
		if _, cause, _ := strings.Cut(failure, ": "); inHandshake {
			c.record(strings.TrimSpace(cause[:min(len(cause), maxCause)]))
		}
	}
	c.log.Log(level, "a connection failed", zap.String("detail", text))
	return len(line), nil
}

func (c *complaints) record(cause string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.failed, func(second int64, _ int) bool { return now.Unix()-second >= handshakeWindow })
	c.failed[now.Unix()]++
	c.last = status.Handshakes{LastCause: unprintable.ReplaceAllString(cause, "\ufffd"), LastAt: now}
}

func (c *complaints) handshakes() status.Handshakes {
	c.mu.Lock()
	defer c.mu.Unlock()
	recent, now := c.last, time.Now().Unix()
	for age := range int64(handshakeWindow) {
		recent.Failed += c.failed[now-age]
	}
	return recent
}
