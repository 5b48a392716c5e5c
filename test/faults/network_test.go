package faults

import (
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

func TestRefusedFromTheStart(t *testing.T) {
	t.Parallel()
	address := reserve(t)
	r := newRig(t, setup{protocol: http1, route: func(*fakehook.Hook) string { return address }})
	for _, review := range everyKind() {
		r.expect(review, http.StatusServiceUnavailable, "upstream_error")
	}
	r.awaitReason("Connects", "ConnectionRefused")
	r.startHook(address, nil)
	r.awaitLogin("newcomer")
}

func TestRestartedWebhook(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, p protocol) {
		t.Parallel()
		r := newRig(t, setup{protocol: p, address: reserve(t)})
		r.keepServingKnownUser()
		r.hook.Set(exceptKnownUser(fakehook.Hung))
		const calls = 4
		wait := r.flood(r.connect(calls), calls, func(i int) []byte { return harness.AdmissionReview(strconv.Itoa(i), 0) })
		harness.Eventually(t, "the calls are under way", func() bool {
			return r.Metric("breakwater_slots_in_use") >= calls && r.hook.InFlight() >= calls
		})

		r.hook.Close()
		wait().only(t, "upstream_error")
		r.expect(harness.TokenReview("good-stranger"), http.StatusServiceUnavailable, "upstream_error")
		r.expect(harness.TokenReview(knownToken), http.StatusOK, "stale_allow")

		r.startHook(r.hook.Address, r.ca.Server())
		r.awaitLogin("stranger")
		r.awaitLogin(knownUser)
	})
}

func TestExpiredCertificate(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{protocol: http2, address: reserve(t)})
	r.awaitLogin(knownUser)

	r.hook.Close()
	expiry := time.Now().Add(-time.Hour)
	r.startHook(r.hook.Address, r.ca.Issue(certs.Spec{Name: "server", Hosts: []string{"127.0.0.1"}, NotAfter: expiry}))
	r.expectOutage("upstream_error", everyKind()...)
	r.awaitReason("Handshakes", "CertificateRejected")
	if got := r.Metric("breakwater_certificate_expiry_timestamp_seconds", "certificate=upstream"); int64(got) != expiry.Unix() {
		t.Errorf("the metric has the certificate expire at %.0f, not %d", got, expiry.Unix())
	}
	if calls := r.hook.Calls(); calls != 0 {
		t.Errorf("%d reviews went to a webhook that is not trusted", calls)
	}

	r.hook.Close()
	r.startHook(r.hook.Address, r.ca.Server())
	r.awaitLogin("newcomer")
}

// The connections in the pool stay open and carry nothing, as when the webhook's
// node loses power. Once it is back, only new connections work.
func TestBlackHoleSwallowsOpenConnections(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, p protocol) {
		t.Parallel()
		var link *wire
		s := impatient(p)
		s.route = func(hook *fakehook.Hook) string {
			link = newWire(t, hook.Address)
			return link.address
		}
		r := newRig(t, s)
		r.awaitLogin(knownUser)
		link.cut()
		r.expectOutage("deadline", everyKind()...)
		link.mend()
		r.awaitLogin("newcomer")
	})
}

func TestBlackHoleSwallowsNewConnections(t *testing.T) {
	t.Parallel()
	s := impatient(http1)
	s.route = func(*fakehook.Hook) string { return fullBacklog(t) }
	r := newRig(t, s)
	for _, review := range everyKind() {
		r.expect(review, http.StatusServiceUnavailable, "deadline")
	}
	r.awaitReason("Connects", "DialTimeout")
}

// fullBacklog returns an address at which the kernel drops every SYN, as a
// firewall would.
func fullBacklog(t *testing.T) string {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	raw, err := listener.SyscallConn()
	check(t, err)
	var shrink error
	check(t, raw.Control(func(fd uintptr) { shrink = syscall.Listen(int(fd), 1) }))
	check(t, shrink)
	// More than the backlog holds, so that one dial that is merely slow leaves no gap.
	dropped := 0
	for range 6 {
		conn, err := net.DialTimeout("tcp", listener.Addr().String(), 250*time.Millisecond)
		if os.IsTimeout(err) {
			dropped++
			continue
		}
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
	if dropped == 0 {
		t.Fatal("the backlog did not fill")
	}
	return listener.Addr().String()
}

// reserve returns an address that stays ours while nothing listens on it.
func reserve(t *testing.T) string {
	t.Helper()
	address, err := tools.ReserveAddress()
	check(t, err)
	return address
}

func (r *rig) awaitReason(condition, reason string) {
	r.t.Helper()
	harness.Eventually(r.t, condition+" gives the reason "+reason, func() bool {
		return r.Status().Webhooks[0].Condition(condition).Reason == reason
	})
}
