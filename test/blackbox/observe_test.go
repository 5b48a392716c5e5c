package blackbox

import (
	"net/http"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const observe = "mode: observe"

func TestObserveModeForwardsEverythingUntouched(t *testing.T) {
	t.Parallel()
	hook, p := start(t, observe, "refuse: [{prefix: other-}, {user: bob}]", "breaker: {failures: 1, openFor: 10m}")
	allow := `{ "spec":{"token":"good-alice"}, "status":{"authenticated":true} }`
	replies := []fakehook.Reply{
		fakehook.Text(200, allow).WithHeader("Warning", `299 - "deprecated"`),
		fakehook.Text(429, "slow down").WithHeader("Retry-After", "1"),
		fakehook.Text(500, "no backend for good-alice").WithHeader("Content-Type", "text/plain"),
		fakehook.Text(401, "good-alice"),
		fakehook.Text(200, "not JSON"),
	}
	review := string(harness.TokenReview("good-alice"))
	for _, reply := range replies {
		hook.Set(always(reply))
		got := want(t, request(t, p, "POST", p.URL+"/review?timeout=30s", review, http.Header{"Authorization": {"Bearer caller"}}), "forwarded")
		equal(t, "HTTP status", got.Code, reply.Status)
		equal(t, "body", string(got.Body), string(reply.Body))
		for name := range reply.Header {
			equal(t, name, got.Header.Get(name), reply.Header.Get(name))
		}
		equal(t, "the review", string(hook.Last().Body), review)
		equal(t, "its URL", hook.Last().URL.String(), "/review?timeout=30s")
		equal(t, "its credential", hook.Last().Header.Get("Authorization"), "Bearer caller")
	}
	equal(t, "calls", hook.Calls(), len(replies))
}

func TestObserveModeCountsWhatEnforcingWouldHaveDone(t *testing.T) {
	t.Parallel()
	hook, p := start(t, observe, hasty, "limits: {maxConcurrent: 2}")
	want(t, p.Token("good-alice"), "forwarded")
	want(t, p.Token("good-alice"), "forwarded")
	hook.Set(fakehook.Call.Deny)
	equal(t, "user", want(t, p.Token("good-alice"), "forwarded").User(), "")

	gate := hold(hook, fakehook.Healthy)
	replies := send(t.Context(), p, "/", accessReviews("user", 5)...)
	awaitInFlight(t, hook, 5)
	awaitMetric(t, p, 5, "breakwater_upstream_late_calls_total")
	close(gate)
	wantAll(t, replies, "forwarded")

	for event, n := range map[string]float64{"review": 8, "over_cap": 3, "over_deadline": 5, "cache_hit": 2, "cache_disagreed": 1} {
		awaitMetric(t, p, n, "breakwater_observed_total", "event="+event)
	}
	equal(t, "peak", p.Metric("breakwater_slots_peak"), 5)
	equal(t, "calls timed", p.Metric("breakwater_upstream_duration_seconds"), 8)
}

func TestSwitchingModeIsAReloadAndTheCapCountsObservedCalls(t *testing.T) {
	t.Parallel()
	limits := "limits: {maxConcurrent: 2, maxQueueWait: 100ms}"
	hook, p := start(t, observe, patient, limits)
	equal(t, "the gauge", p.Metric("breakwater_observing"), 1)
	gate := hold(hook, fakehook.Healthy)
	observed := send(t.Context(), p, "/", accessReviews("user", 3)...)
	awaitInFlight(t, hook, 3)

	p.Reload(harness.Simple(hook.URL, patient, limits).YAML())
	equal(t, "the gauge", p.Metric("breakwater_observing"), 0)
	want(t, p.Post("/", harness.AccessReview("later")), "queue_timeout")
	close(gate)
	wantAll(t, observed, "forwarded")
	want(t, p.Token("good-alice"), "allowed")
	want(t, p.Token("good-alice"), "cached_allow")

	p.Reload(harness.Simple(hook.URL, observe).YAML())
	want(t, p.Token("good-alice"), "forwarded")
}
