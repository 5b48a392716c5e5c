package blackbox

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func wantProbes(t *testing.T, p *harness.Proxy, code int, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if got := p.Admin(path); got.Code != code {
			t.Fatalf("%s: got %v, want %d", path, got, code)
		}
	}
}

func TestFullIsNotWedged(t *testing.T) {
	t.Parallel()
	hook, p := start(t, hasty, noBreaker, "limits: {maxConcurrent: 2, maxQueue: 4}")
	hook.Set(fakehook.Hung)
	send(t.Context(), p, "/", accessReviews("stuck", 2)...)
	awaitInFlight(t, hook, 2)
	stop := repeatedly(t, 16, 40*time.Millisecond, func(n int) { p.Token(fmt.Sprint("junk-", n)) })
	// Long enough for the watchdog to have given up on a wedged process.
	for range 150 {
		wantProbes(t, p, http.StatusOK, "/livez", "/readyz", "/healthz")
		time.Sleep(100 * time.Millisecond)
	}
	stop()
	shed := p.Metric("breakwater_reviews_total", "outcome=queue_full")
	if shed < 200 {
		t.Errorf("only %v reviews met a full queue", shed)
	}
	if lines := strings.Count(p.Output(), "\n"); lines > 40 {
		t.Errorf("%v sheds wrote %d lines of log", shed, lines)
	}
	equal(t, "peak at the webhook", hook.Peak(), 2)
}

func TestProbesAnswerAsKubeAPIServersDo(t *testing.T) {
	t.Parallel()
	_, p := start(t)
	for _, probe := range []string{"livez", "readyz", "healthz"} {
		equal(t, probe, string(p.Admin("/"+probe).Body), "ok")
		verbose := string(p.Admin("/" + probe + "?verbose").Body)
		contains(t, probe, verbose, "[+]ping ok\n")
		contains(t, probe, verbose, probe+" check passed\n")
		for _, match := range regexp.MustCompile(`\[\+\](\S+) ok`).FindAllStringSubmatch(verbose, -1) {
			contains(t, probe, string(p.Admin("/"+probe+"?verbose&exclude="+match[1]).Body), "[+]"+match[1]+" excluded: ok\n")
		}
		contains(t, probe, string(p.Admin("/"+probe+"?verbose&exclude=etcd").Body), "warn: some health checks cannot be excluded")
	}
}

func TestServeNeedsOnlyAnUpstream(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := harness.Start(t, harness.Options{Args: fromFlags("--upstream", hook.URL+"/v1beta1")})
	equal(t, "user", newTokenClient(t, endpoint{url: p.URL + "/ignored"}, "v1beta1").login("good-alice").User, "alice")
	equal(t, "path at the webhook", hook.Last().URL.Path, "/v1beta1")
	equal(t, "the default cap", p.Metric("breakwater_slots_limit", "webhook=default"), 8)
	contains(t, "version", harness.Run(t, "", "version").Stdout, p.Status().Version)
}

func TestBarePortChecksDoNotFillTheLog(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, secured(certs.NewCA("front"), harness.Simple(healthyHook(t).URL)))
	for range 200 {
		check(t, dial(t, p).Close())
	}
	awaitMetric(t, p, 200, "breakwater_handshake_errors_total")
	check(t, p.Stop())
	if lines := len(logged(p, "handshake")); lines > 3 {
		t.Errorf("200 port checks wrote %d lines of log", lines)
	}
}
