package server

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

func TestRealHandshakeFailuresAreKeptForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{log: zap.NewNop()}
		fail := func(cause string) { s.connectionLog().Print("http: TLS handshake error from [::1]:1: " + cause) }
		expect := func(failed int, cause string) {
			t.Helper()
			if got := s.handshakeStatus(); got.Failed != failed || got.LastCause != cause {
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
