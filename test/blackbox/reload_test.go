package blackbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func capped(hook *fakehook.Hook, limit int) string {
	return harness.Simple(hook.URL, patient, fmt.Sprintf("limits: {maxConcurrent: %d, maxQueueWait: 25s}", limit)).YAML()
}

func TestReloadOnSignalRenameAndWrite(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := harness.Start(t, harness.Options{Config: capped(hook, 1)})
	p.Send(syscall.SIGHUP)
	awaitMetric(t, p, 1, "breakwater_reloads_total", "result=success")
	p.Write(harness.Files{harness.ConfigName: []byte(capped(hook, 2))})
	awaitMetric(t, p, 2, "breakwater_slots_limit")

	// The size and the time stay the same, so only the content gives it away.
	info, err := os.Stat(p.ConfigFile)
	check(t, err)
	check(t, os.WriteFile(p.ConfigFile, []byte(capped(hook, 3)), 0o600))
	check(t, os.Chtimes(p.ConfigFile, time.Time{}, info.ModTime()))
	awaitMetric(t, p, 3, "breakwater_slots_limit")
}

func TestReloadOnAConfigMapsSymlinkSwap(t *testing.T) {
	t.Parallel()
	hook, dir := healthyHook(t), t.TempDir()
	publish := func(limit int) {
		version := fmt.Sprint("..", limit)
		check(t, harness.Files{filepath.Join(version, harness.ConfigName): []byte(capped(hook, limit))}.Write(dir))
		check(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
		check(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		check(t, os.RemoveAll(filepath.Join(dir, fmt.Sprint("..", limit-1))))
	}
	publish(1)
	check(t, os.Symlink(filepath.Join("..data", harness.ConfigName), filepath.Join(dir, harness.ConfigName)))
	p := harness.Start(t, harness.Options{Dir: dir})
	for limit := 2; limit <= 3; limit++ {
		publish(limit)
		awaitMetric(t, p, float64(limit), "breakwater_slots_limit")
	}
}

func TestBadFileLeavesTheLastGoodOneServing(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	good, next := capped(hook, 5), capped(hook, 9)
	for name, c := range map[string]struct{ text, cause, onStatus string }{
		"misspelt":       {next + "  dedline: 1s\n", "dedline", "has a mistake"},
		"half-written":   {next[:len(next)-10], harness.ConfigName, harness.ConfigName},
		"empty":          {"", harness.ConfigName, harness.ConfigName},
		"missing canary": {next + "  " + withCanary + "\n", "canary.token", "cannot be used"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.Start(t, harness.Options{Config: good})
			equal(t, "the gauge at start", p.Metric("breakwater_reload_success"), 1)
			p.Write(harness.Files{harness.ConfigName: []byte(c.text)})
			awaitMetric(t, p, 0, "breakwater_reload_success")
			harness.Eventually(t, "/status says so", func() bool { return !p.Status().Reload.OK })
			contains(t, "/status", p.Status().Reload.Error, c.onStatus)
			awaitLog(t, p, "reload", c.cause)
			equal(t, "the cap", p.Metric("breakwater_slots_limit"), 5)
			want(t, p.Token("good-alice"), "allowed")
			wantProbes(t, p, 200, "/readyz")

			p.Write(harness.Files{harness.ConfigName: []byte(good)})
			awaitMetric(t, p, 1, "breakwater_reload_success")
		})
	}
}

func TestServingCertificateAndClientCAReload(t *testing.T) {
	t.Parallel()
	old, next := certs.NewCA("old"), certs.NewCA("next")
	config := harness.Simple(healthyHook(t).URL, patient)
	config.Listen = mutualTLS
	p := harness.Start(t, secured(old, config))
	connects := func(server, client *certs.CA) bool {
		c := harness.NewClient(server.ClientConfig(client.Client("apiserver")))
		defer c.CloseIdleConnections()
		got, err := harness.Post(t.Context(), c, p.URL, harness.TokenReview("good-alice"))
		return err == nil && got.User() == "alice" && got.Proto == "HTTP/2.0"
	}

	pair := next.Server()
	p.Write(harness.Files{"tls.crt": pair.CertPEM})
	awaitMetric(t, p, 0, "breakwater_reload_success")
	equal(t, "the old pair serves while the key does not match", connects(old, old), true)
	p.Write(harness.Files{"tls.key": pair.KeyPEM, "ca.crt": next.PEM})
	harness.Eventually(t, "the new pair and client CA serve", func() bool { return connects(next, next) })
	equal(t, "a client of the old CA connects", connects(next, old), false)
}

func TestKubeconfigReloadKeepsTheCacheUnlessTheUpstreamChanges(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	serving := fakehook.Options{Cert: ca.Server(), ClientCA: ca}
	first, second := fakehook.Start(t, serving, fakehook.Healthy), fakehook.Start(t, serving, fakehook.Broken)
	kubeconfig := func(hook *fakehook.Hook, client string) harness.Files {
		return harness.Files{"kubeconfig": endpoint{url: hook.URL, ca: ca, client: ca.Client(client)}.kubeconfig(t)}
	}
	config := fromKubeconfig(patient)
	config.Listen = "insecure: true"
	p := harness.Start(t, harness.Options{Config: config.YAML(), Files: kubeconfig(first, "old")})
	want(t, p.Token("good-alice"), "allowed")

	p.Write(kubeconfig(first, "rotated"))
	awaitMetric(t, p, 1, "breakwater_reloads_total", "result=success")
	want(t, p.Token("good-alice"), "cached_allow")
	want(t, p.Token("good-bob"), "allowed")
	equal(t, "certificate at the webhook", first.Last().ClientName, "rotated")

	p.Write(kubeconfig(second, "rotated"))
	awaitMetric(t, p, 2, "breakwater_reloads_total", "result=success")
	want(t, p.Token("good-alice"), "upstream_error")
}

func TestCapHoldsAcrossReloadsUnderLoad(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, slowly(30*time.Millisecond))
	p := harness.Start(t, harness.Options{Config: capped(hook, 6)})
	stop := repeatedly(t, 20, 0, func(n int) {
		equal(t, "outcome", p.Post("/", harness.AccessReview(fmt.Sprint(n))).Outcome, "allowed")
	})
	for i := range 20 {
		before := hook.Calls()
		p.Reload(capped(hook, []int{2, 6, 4, 6}[i%4]))
		harness.Eventually(t, "more calls are made", func() bool { return hook.Calls() > before+6 })
	}
	stop()
	equal(t, "peak at the webhook", hook.Peak(), 6)
}

func TestResizedCapCountsTheCallsAlreadyMade(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := harness.Start(t, harness.Options{Config: capped(hook, 2)})
	gate := hold(hook, fakehook.Healthy)
	replies := send(t.Context(), p, "/", accessReviews("user", 10)...)
	awaitMetric(t, p, 8, "breakwater_queue_length")
	p.Reload(capped(hook, 4))
	awaitInFlight(t, hook, 4)

	p.Reload(capped(hook, 1))
	for range 3 {
		gate <- struct{}{}
	}
	awaitInFlight(t, hook, 1)
	equal(t, "calls", hook.Calls(), 4)
	hook.ResetPeak()
	close(gate)
	wantAll(t, replies, "allowed")
	equal(t, "peak under the lower cap", hook.Peak(), 1)
}

func TestReloadKeepsOpenCircuits(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "breaker: {failures: 1, openFor: 10m}")
	hook.Set(fakehook.Broken)
	want(t, p.Token("good-a"), "upstream_error")
	p.Reload(harness.Simple(hook.URL, patient, "breaker: {failures: 3, openFor: 9m}").YAML())
	want(t, p.Token("good-b"), "circuit_open")
}

func TestReloadShortensLifetimesAtOnceAndRevivesNothing(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, noBreaker, "cache: {allowTTL: 1h}")
	reload := func(settings ...string) {
		p.Reload(harness.Simple(hook.URL, append(settings, patient, noBreaker)...).YAML())
	}
	want(t, p.Token("good-alice"), "allowed")
	want(t, p.Token("good-old-bob"), "allowed")
	reload("cache: {allowTTL: 1h}", "refuse: [{prefix: good-old-}]")
	want(t, p.Token("good-alice"), "cached_allow")
	want(t, p.Token("good-old-bob"), "refused")

	want(t, p.Token("good-carol"), "allowed")
	hook.Set(fakehook.Broken)
	reload("cache: {allowTTL: 0s}")
	want(t, p.Token("good-alice"), "stale_allow")
	reload("cache: {allowTTL: 0s, staleFor: 0s}")
	want(t, p.Token("good-alice"), "upstream_error")
	reload("cache: {allowTTL: 1h}")
	want(t, p.Token("good-alice"), "upstream_error")
	// Carol's allow ended too, though nobody asked for it in between.
	want(t, p.Token("good-carol"), "upstream_error")
}

func TestReloadAddsAndRemovesWebhooks(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "path: /old")
	want(t, p.Post("/old", harness.TokenReview("good-alice")), "allowed")
	p.Reload(strings.Replace(harness.Simple(hook.URL, patient, "path: /new").YAML(), "name: test", "name: next", 1))
	want(t, p.Post("/old", harness.TokenReview("good-alice")), "no_route")
	want(t, p.Post("/new", harness.TokenReview("good-alice")), "allowed")
	equal(t, "the removed webhook's gauge", p.Metric("breakwater_slots_limit", "webhook=test"), 0)
}
