package blackbox

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestVerdictsAreCachedAcrossAPIServers(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	for _, version := range versions() {
		before := hook.Calls()
		for range 3 {
			client := newTokenClient(t, endpoint{url: p.URL}, version)
			equal(t, version+" user", client.login("good-alice").User, "alice")
			equal(t, version+" denial", client.login("bad"), login{Requests: 1})
		}
		equal(t, version+" calls", hook.Calls()-before, 2)
		equal(t, "version at the webhook", hook.Last().APIVersion, "authentication.k8s.io/"+version)
	}
	metrics := p.Metrics()
	for outcome, n := range map[string]float64{"allowed": 2, "denied": 2, "cached_allow": 4, "cached_denial": 4} {
		equal(t, outcome, metrics.Sum("breakwater_reviews_total", "webhook=test", "kind=TokenReview", "outcome="+outcome), n)
	}
	equal(t, "allows held", metrics.Sum("breakwater_cache_entries", "cache=allows"), 2)
	equal(t, "hits", metrics.Sum("breakwater_cache_hits_total", "cache=allows"), 4)
	equal(t, "calls timed", metrics.Sum("breakwater_upstream_duration_seconds"), 4)
	equal(t, "waits timed", metrics.Sum("breakwater_queue_wait_seconds"), 4)
}

func TestAnAllowServesOnlyTheVerySameReview(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	review := func(audience string) []byte {
		return fmt.Appendf(nil, `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","spec":{"token":"good-a","audiences":[%q]}}`, audience)
	}
	want(t, p.Post("/", review("api")), "allowed")
	hook.Set(fakehook.Broken)
	want(t, p.Post("/?timeout=30s", review("api")), "cached_allow")
	want(t, p.Post("/", review("vault")), "upstream_error")
	want(t, p.Post("/other", review("api")), "upstream_error")
}

func TestIdenticalReviewsShareOneCall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		review []byte
		n      int
	}{"token": {harness.TokenReview("good-alice"), 200}, "access": {harness.AccessReview("alice"), 300}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With a queue of one, any waiter that took a place in it would be shed.
			hook, p := start(t, patient, "limits: {maxConcurrent: 1, maxQueue: 1}")
			gate := hold(hook, fakehook.Healthy)
			replies := send(t.Context(), p, "/", slices.Repeat([][]byte{c.review}, c.n)...)
			awaitMetric(t, p, float64(c.n), "breakwater_held_requests")
			close(gate)
			wantAll(t, replies, "allowed", "cached_allow")
			equal(t, "calls", hook.Calls(), 1)
		})
	}
}

func TestHitsDoNotExtendAnAllow(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "cache: {allowTTL: 1s}")
	want(t, p.Token("good-alice"), "allowed")
	hook.Set(fakehook.Call.Deny)
	awaitOutcome(t, p, "good-alice", "denied")
}

func TestRepeatedBadTokenCostsOneCallEachDenyTTL(t *testing.T) {
	t.Parallel()
	const denyTTL = 500 * time.Millisecond
	hook, p := start(t, patient, "cache: {denyTTL: 500ms}")
	began := time.Now()
	stop := repeatedly(t, 2, 10*time.Millisecond, func(int) { equal(t, "user", p.Token("bad").User(), "") })
	harness.Eventually(t, "the denial has expired three times", func() bool { return hook.Calls() >= 4 })
	stop()
	// A lifetime may be cut by a tenth, and the first call comes before any.
	if most := int(time.Since(began)/(denyTTL*9/10)) + 1; hook.Calls() > most {
		t.Errorf("%d calls in %v, want at most %d", hook.Calls(), time.Since(began), most)
	}
}

func TestJunkEvictsNoUser(t *testing.T) {
	t.Parallel()
	_, p := start(t, patient, "cache: {maxAllows: 10, maxDenials: 10, allowTTL: 10m, denyTTL: 10m}")
	for _, review := range tokenReviews("good", 10) {
		want(t, p.Post("/", review), "allowed")
	}
	for _, review := range tokenReviews("junk", 100) {
		want(t, p.Post("/", review), "denied")
	}
	wantAll(t, send(t.Context(), p, "/", tokenReviews("good", 10)...), "cached_allow")
	metrics := p.Metrics()
	equal(t, "denials held", metrics.Sum("breakwater_cache_entries", "cache=denials"), 10)
	equal(t, "denials evicted", metrics.Sum("breakwater_cache_early_evictions_total", "cache=denials"), 90)
	equal(t, "allows evicted", metrics.Sum("breakwater_cache_early_evictions_total", "cache=allows"), 0)
}

func TestStaleAllowOnlyWhenAskingFails(t *testing.T) {
	t.Parallel()
	hook, p := start(t, hasty, alwaysAsk)
	want(t, p.Token("good-alice"), "allowed")
	want(t, p.Token("good-alice"), "allowed")

	hook.Set(fakehook.Broken)
	equal(t, "user", want(t, p.Token("good-alice"), "stale_allow").User(), "alice")
	want(t, p.Token("good-stranger"), "upstream_error")
	hook.Set(fakehook.Hung)
	equal(t, "user", want(t, p.Token("good-alice"), "stale_allow").User(), "alice")

	metrics := p.Metrics()
	equal(t, "stale for an error", metrics.Sum("breakwater_stale_answers_total", "cause=upstream_error"), 1)
	equal(t, "stale for the deadline", metrics.Sum("breakwater_stale_answers_total", "cause=deadline"), 1)
	if left := metrics.Sum("breakwater_stale_remaining_seconds"); left < 500 || left > 600 {
		t.Errorf("stale answers run out in %v s, want a little under the default of 600", left)
	}
}

func TestZeroStaleForGivesNoStaleAllow(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "cache: {allowTTL: 0s, staleFor: 0s}")
	want(t, p.Token("good-alice"), "allowed")
	hook.Set(fakehook.Broken)
	want(t, p.Token("good-alice"), "upstream_error")
}
