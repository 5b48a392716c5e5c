package health

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheCallerWhoseCertificateEndsFirstIsWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen Callers
		began := time.Now()
		step := func(what, address string, days, want int) {
			t.Helper()
			const day = 24 * time.Hour
			leaf := &x509.Certificate{RawSubject: []byte("apiserver"), NotAfter: began.Add(time.Duration(days) * day)}
			seen.Saw(address, &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{leaf, {NotAfter: began.Add(500 * day)}}}})
			if got := seen.firstToEnd().NotAfter.Sub(began); got != time.Duration(want)*day {
				t.Errorf("%s: the first ends in %s, want %d days", what, got, want)
			}
		}
		step("one caller", "10.0.0.1:1", 3, 3)
		step("another has renewed", "10.0.0.2:1", 300, 3)
		step("the first has too", "10.0.0.1:2", 900, 300)
		time.Sleep(2 * callerMemory)
		step("the other has gone, and the CA ends first", "10.0.0.1:2", 900, 500)
	})
}
