package server

import (
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	handshakeWindow = 60 // seconds
	maxCause        = 200
)

// HandshakeStatus is the TLS handshakes that failed on the review listener. A
// port check, which connects and hangs up, is not among them.
type HandshakeStatus struct {
	// Failed counts the last minute.
	Failed int `json:"failed"`
	// LastCause and LastAt describe the latest failure, however long ago. A cause
	// that starts with "remote error" is the caller's verdict on this listener.
	LastCause string    `json:"lastCause,omitempty"`
	LastAt    time.Time `json:"lastAt,omitzero"`
}

// handshakeLog keeps a count for each second of the window.
type handshakeLog struct {
	mu      sync.Mutex
	seconds [handshakeWindow]struct {
		unix   int64
		failed int
	}
	last HandshakeStatus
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
	l.last = HandshakeStatus{LastCause: cause, LastAt: now}
}

func (l *handshakeLog) status(now time.Time) HandshakeStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.last
	for _, second := range l.seconds {
		if now.Unix()-second.unix < handshakeWindow {
			status.Failed += second.failed
		}
	}
	return status
}

func (s *server) handshakeStatus() HandshakeStatus { return s.handshakes.status(time.Now()) }
