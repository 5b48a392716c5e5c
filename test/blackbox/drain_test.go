package blackbox

import (
	"crypto/tls"
	"io"
	"net/http"
	"syscall"
	"testing"

	"golang.org/x/net/http2"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func draining(hook *fakehook.Hook, shutdown string) harness.Config {
	config := harness.Simple(hook.URL, patient)
	config.Shutdown = shutdown
	return config
}

func exitCode(t *testing.T, p *harness.Proxy) int {
	t.Helper()
	code, err := p.Wait()
	check(t, err)
	return code
}

func TestDrainServesThroughItsDelayUntilASecondSignal(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, harness.Options{Config: draining(healthyHook(t), "delay: 5m").YAML()})
	want(t, p.Token("good-before"), "allowed")
	p.Send(syscall.SIGTERM)
	harness.Eventually(t, "/readyz fails", func() bool { return p.Admin("/readyz").Code == http.StatusServiceUnavailable })
	contains(t, "/readyz", string(p.Admin("/readyz").Body), "[-]shutdown failed")
	wantProbes(t, p, http.StatusOK, "/livez", "/readyz?exclude=shutdown")
	equal(t, "draining", p.Status().Draining, true)

	want(t, p.Token("good-on-an-open-connection"), "allowed")
	p.Client.CloseIdleConnections()
	want(t, p.Token("good-on-a-new-connection"), "allowed")

	p.Send(syscall.SIGTERM)
	equal(t, "exit code", exitCode(t, p), 1)
}

// A pooled connection keeps leading to a pod that has left its Service, and
// kube-apiserver does not retry an admission review that meets its end.
func TestDrainMovesHTTP1CallersOffDuringItsDelay(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, harness.Options{Config: draining(healthyHook(t), "delay: 5m").YAML()})
	equal(t, "Connection: close before the drain", want(t, p.Token("good-before"), "allowed").Close, false)
	p.Send(syscall.SIGTERM)
	harness.Eventually(t, "it drains", func() bool { return p.Status().Draining })
	equal(t, "Connection: close in the delay", want(t, p.Token("good-during"), "allowed").Close, true)
	p.Send(syscall.SIGTERM)
	equal(t, "exit code", exitCode(t, p), 1)
}

func TestDrainFinishesHTTP1ReviewsAndClosesTheirConnections(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := harness.Start(t, harness.Options{Config: draining(hook, "delay: 100ms, timeout: 1m").YAML()})
	idle, review := dial(t, p), harness.TokenReview("good-idle")
	announce(t, idle, len(review), review)
	want(t, readReply(t, idle), "allowed")
	gate := hold(hook, fakehook.Healthy)
	inFlight := send(t.Context(), p, "/", harness.TokenReview("good-alice"))
	awaitInFlight(t, hook, 1)

	p.Send(syscall.SIGTERM)
	_, err := io.ReadAll(idle)
	check(t, err)
	wantProbes(t, p, http.StatusOK, "/livez")
	close(gate)
	equal(t, "Connection: close", want(t, <-inFlight, "allowed").Close, true)
	equal(t, "exit code", exitCode(t, p), 0)
}

func TestDrainSendsGoAwayAndFinishesHTTP2Reviews(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	options := secured(certs.NewCA("front"), draining(hook, "delay: 100ms, timeout: 1m"))
	p := harness.Start(t, options)
	gate := hold(hook, fakehook.Healthy)
	inFlight := send(t.Context(), p, "/", harness.TokenReview("good-alice"))
	awaitInFlight(t, hook, 1)

	config := options.TLS.Clone()
	config.ServerName, config.NextProtos = "localhost", []string{http2.NextProtoTLS}
	conn := tls.Client(dial(t, p), config)
	_, err := io.WriteString(conn, http2.ClientPreface)
	check(t, err)
	framer := http2.NewFramer(conn, conn)
	check(t, framer.WriteSettings())
	_, err = framer.ReadFrame()
	check(t, err)

	p.Send(syscall.SIGTERM)
	for {
		frame, err := framer.ReadFrame()
		check(t, err)
		if goAway, ok := frame.(*http2.GoAwayFrame); ok {
			equal(t, "GOAWAY's code", goAway.ErrCode, http2.ErrCodeNo)
			break
		}
	}
	close(gate)
	equal(t, "protocol", want(t, <-inFlight, "allowed").Proto, "HTTP/2.0")
	equal(t, "exit code", exitCode(t, p), 0)
}

func TestDrainIsBoundedByItsTimeout(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Hung)
	config := harness.Simple(hook.URL, "deadline: 55s")
	config.Shutdown = "delay: 0s, timeout: 500ms"
	p := harness.Start(t, harness.Options{Config: config.YAML()})
	send(t.Context(), p, "/", harness.TokenReview("good-alice"))
	awaitInFlight(t, hook, 1)
	p.Send(syscall.SIGTERM)
	equal(t, "exited soon", harness.Poll(harness.Patience/2, p.Exited), true)
}

func TestDrainDoesNotWaitForAbandonedCalls(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Hung)
	config := harness.Simple(hook.URL, "deadline: 300ms")
	config.Shutdown = "delay: 0s, timeout: 5m"
	p := harness.Start(t, harness.Options{Config: config.YAML()})
	want(t, p.Token("good-alice"), "deadline")
	check(t, p.Stop())
}

func TestSignalsAreHandledAsSoonAsItListens(t *testing.T) {
	t.Parallel()
	for range 5 {
		_, p := start(t)
		p.Send(syscall.SIGHUP)
		check(t, p.Stop())
	}
}
