package server

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/config"
)

func atInfo() *atomic.Pointer[config.Log] {
	settings := new(atomic.Pointer[config.Log])
	settings.Store(&config.Log{Level: config.LevelInfo, Format: config.FormatJSON})
	return settings
}

func TestStuckOutputCostsLinesNotTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, out := io.Pipe()
		log, flush := newLogger(atInfo(), out)
		began := time.Now()
		for i := range 2 * logBacklog {
			log.Info(fmt.Sprint("line ", i))
		}
		if took := time.Since(began); took > 0 {
			t.Errorf("logging took %s", took)
		}
		unread.Close()
		synctest.Wait()
		flush()
	})
}

func TestConnectionNoiseStaysOutOfTheLog(t *testing.T) {
	var out strings.Builder
	s := new(server)
	var flush func()
	synctest.Test(t, func(*testing.T) {
		s.log, flush = newLogger(atInfo(), &out)
		defer flush()
		log := s.connectionLog()
		for range 10 {
			log.Print("http: TLS handshake error from 127.0.0.1:1: EOF")
			log.Print(`http2: server: error reading preface from client 127.0.0.1:1: bogus greeting "Bearer s3cr3t"`)
		}
	})
	if text := out.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "bogus greeting") || strings.Contains(text, "s3cr3t") {
		t.Errorf("logged %s", text)
	}
	if n := s.handshakeErrors.Load(); n != 10 {
		t.Errorf("counted %d failed handshakes, want 10", n)
	}
}
