package server

import (
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/breakwater/breakwater/proxy/status"
)

const (
	handshakeWindow = 60 // seconds
	maxCause        = 200
)

// handshakeLog keeps a count for each second of the window.
type handshakeLog struct {
	mu      sync.Mutex
	seconds [handshakeWindow]struct {
		unix   int64
		failed int
	}
	last status.Handshakes
}

func (l *handshakeLog) record(now time.Time, cause string) {
	cause = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimSpace(cause[:min(len(cause), maxCause)]))

	l.mu.Lock()
	defer l.mu.Unlock()
	second := &l.seconds[now.Unix()%handshakeWindow]
	if second.unix != now.Unix() {
		second.unix, second.failed = now.Unix(), 0
	}
	second.failed++
	l.last = status.Handshakes{LastCause: cause, LastAt: now}
}

func (l *handshakeLog) status(now time.Time) status.Handshakes {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent := l.last
	for _, second := range l.seconds {
		if now.Unix()-second.unix < handshakeWindow {
			recent.Failed += second.failed
		}
	}
	return recent
}

func (s *server) handshakeStatus() status.Handshakes { return s.handshakes.status(time.Now()) }
