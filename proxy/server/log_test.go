package server

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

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
	var s *server
	synctest.Test(t, func(*testing.T) {
		var flush func()
		s, flush = newServer(Options{Log: &out})
		defer flush()
		s.logging.Store(atInfo().Load())
		log := s.httpServer(nil).ErrorLog
		for range 10 {
			log.Print("http: TLS handshake error from 127.0.0.1:1: EOF")
			log.Print(`http2: server: error reading preface from client 127.0.0.1:1: bogus greeting "Bearer s3cr3t"`)
		}
	})
	if text := out.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "bogus greeting") || strings.Contains(text, "s3cr3t") {
		t.Errorf("logged %s", text)
	}
	if n := s.complaints.handshakeErrors.Load(); n != 10 {
		t.Errorf("counted %d failed handshakes, want 10", n)
	}
}

func TestRealHandshakeFailuresAreKeptForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newComplaints(zap.NewNop())
		fail := func(cause string) { fmt.Fprintln(c, "http: TLS handshake error from [::1]:1: "+cause) }
		expect := func(failed int, cause string) {
			t.Helper()
			if got := c.handshakes(); got.Failed != failed || got.LastCause != cause {
				t.Errorf("got %+v, want %d and %q", got, failed, cause)
			}
		}
		for _, portCheck := range []string{"EOF", "read tcp: connection reset by peer", "read tcp: i/o timeout", "read tcp: use of closed network connection"} {
			fail(portCheck)
		}
		expect(0, "")

		fail("tls: \x1b[2Jclient offered \"s3cr3t\"")
		expect(1, "tls: \ufffd[2Jclient offered")
		const refused = "remote error: tls: bad certificate"
		for range 90 {
			time.Sleep(time.Second)
			fail(refused)
		}
		expect(60, refused)
		time.Sleep(time.Minute)
		expect(0, refused)
	})
}
