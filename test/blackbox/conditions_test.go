package blackbox

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func condition(p *harness.Proxy, kind string) harness.Condition {
	return p.Status().Webhooks[0].Condition(kind)
}

func awaitCondition(t *testing.T, p *harness.Proxy, kind string, statuses ...string) harness.Condition {
	t.Helper()
	var got harness.Condition
	if !harness.Poll(2*harness.Patience, func() bool { got = condition(p, kind); return slices.Contains(statuses, got.Status) }) {
		t.Fatalf("%s stayed %+v, want %v", kind, got, statuses)
	}
	if got.Reason == "" || got.Since.IsZero() || got.Status != "True" && got.Message == "" {
		t.Errorf("%+v lacks a reason, a message or a time", got)
	}
	return got
}

// boundSocket holds a loopback port without listening, so that connections to
// it are refused and no other test can be given it.
func boundSocket(t *testing.T) (fd int, address string) {
	t.Helper()
	// Without the lock, a process started just now could inherit the socket.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check(t, err)
	syscall.CloseOnExec(fd)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	check(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	check(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	name, err := syscall.Getsockname(fd)
	check(t, err)
	return fd, fmt.Sprint("127.0.0.1:", name.(*syscall.SockaddrInet4).Port)
}

func TestStartsWithTheWebhookDownAndNoticesItsReturn(t *testing.T) {
	t.Parallel()
	_, address := boundSocket(t)
	p := harness.Serve(t, "http://"+address)
	awaitCondition(t, p, "Connects", "Progressing")
	contains(t, "the message", awaitCondition(t, p, "Connects", "False").Message, address)
	wantProbes(t, p, http.StatusOK, "/livez", "/readyz", "/healthz")
	equal(t, "the gauge", p.Metric("breakwater_condition", "condition=Connects", "status=False"), 1)
	equal(t, "its statuses", p.Metric("breakwater_condition", "condition=Connects"), 1)
	awaitLog(t, p, "Connects", "False")

	hook := fakehook.Start(t, fakehook.Options{Address: address}, fakehook.Healthy)
	awaitCondition(t, p, "Connects", "True")
	equal(t, "reviews sent unasked", hook.Calls(), 0)
	equal(t, "Handshakes over plain HTTP", condition(p, "Handshakes"), harness.Condition{})
	equal(t, "CanaryPasses with no canary", condition(p, "CanaryPasses"), harness.Condition{})
}

func TestUnknownNameFailsResolves(t *testing.T) {
	t.Parallel()
	// A label this long is no DNS name, so the lookup fails without a query.
	host := strings.Repeat("x", 64) + ".invalid"
	p := harness.Serve(t, "http://"+host)
	contains(t, "the message", awaitCondition(t, p, "Resolves", "Progressing", "False").Message, host)
	wantProbes(t, p, http.StatusOK, "/livez", "/readyz")
	wantFailure(t, p.Token("good-alice"), "upstream_error")
}

func TestDialTimeoutSuggestsAFirewall(t *testing.T) {
	t.Parallel()
	// Once a backlog is full the kernel drops each SYN, as a firewall does.
	fd, address := boundSocket(t)
	check(t, syscall.Listen(fd, 0))
	harness.Eventually(t, "the backlog is full", func() bool {
		conn, err := net.DialTimeout("tcp", address, time.Second)
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
		return err != nil
	})
	p := harness.Serve(t, "http://"+address)
	message := awaitCondition(t, p, "Connects", "Progressing", "False").Message
	for _, part := range []string{address, "firewall", "NetworkPolicy"} {
		contains(t, "the message", message, part)
	}
}

func TestCertificateTroubleShowsWithoutTraffic(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	serve := func(cert *certs.Pair) *harness.Proxy {
		hook := fakehook.Start(t, fakehook.Options{Cert: cert}, fakehook.Healthy)
		return harness.Start(t, harness.Options{
			Config: fromKubeconfig().YAML(), Files: harness.Files{"kubeconfig": endpoint{url: hook.URL, ca: ca}.kubeconfig(t)},
		})
	}
	until := func(end time.Time) *certs.Pair {
		return ca.Issue(certs.Spec{Hosts: []string{"127.0.0.1"}, NotAfter: end})
	}

	end := time.Now().AddDate(0, 6, 0)
	p := serve(until(end))
	for _, kind := range []string{"Resolves", "Connects", "Handshakes", "CertificatesValid"} {
		awaitCondition(t, p, kind, "True")
	}
	awaitMetric(t, p, float64(end.Unix()), "breakwater_certificate_expiry_timestamp_seconds", "certificate=upstream")

	p = serve(certs.NewCA("other").Server())
	contains(t, "the message", awaitCondition(t, p, "Handshakes", "Progressing", "False").Message, "authority")
	equal(t, "Connects", condition(p, "Connects").Status, "True")

	p = serve(until(time.Now().Add(-time.Hour)))
	contains(t, "the message", awaitCondition(t, p, "CertificatesValid", "Progressing", "False").Message, "expired")
}

func TestOneBlipIsCountedButTurnsNothingFalse(t *testing.T) {
	t.Parallel()
	hook, p := startWithoutRetries(t, patient, alwaysAsk, noBreaker)
	want(t, p.Token("good-alice"), "allowed")
	awaitCondition(t, p, "Answers", "True")
	hook.Set(fakehook.Broken)
	want(t, p.Token("good-alice"), "stale_allow")
	awaitCondition(t, p, "Answers", "Progressing")
	equal(t, "failures", p.Metric("breakwater_condition_failures_total", "condition=Answers"), 1)

	stop := repeatedly(t, 1, 200*time.Millisecond, func(int) { p.Token("good-alice") })
	contains(t, "the message", awaitCondition(t, p, "Answers", "False").Message, "500")
	stop()
	hook.Set(fakehook.Healthy)
	want(t, p.Token("good-alice"), "allowed")
	awaitCondition(t, p, "Answers", "True")
}

func TestSheddingIsNotHeldAgainstTheWebhook(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "limits: {maxConcurrent: 1, maxQueueWait: 50ms}")
	want(t, p.Token("good-alice"), "allowed")
	hook.Set(fakehook.Hung)
	send(t.Context(), p, "/", harness.TokenReview("good-bob"))
	awaitInFlight(t, hook, 1)
	wantAll(t, send(t.Context(), p, "/", tokenReviews("good", 20)...), "queue_timeout")
	equal(t, "failures", p.Metric("breakwater_condition_failures_total"), 0)
	equal(t, "Answers", condition(p, "Answers").Status, "True")
}
