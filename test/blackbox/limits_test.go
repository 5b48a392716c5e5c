package blackbox

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// accessReviews are all distinct, and rank as known, so they can use every slot.
func accessReviews(prefix string, n int) [][]byte {
	reviews := make([][]byte, n)
	for i := range reviews {
		reviews[i] = harness.AccessReview(fmt.Sprintf("%s-%d", prefix, i))
	}
	return reviews
}

func TestCapCountsCallsWhoseCallersHaveLeft(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "limits: {maxConcurrent: 3, maxQueueWait: 200ms}", "breaker: {failures: 1}")
	gate := hold(hook, fakehook.Healthy)
	ctx, leave := context.WithCancel(t.Context())
	send(ctx, p, "/", accessReviews("first", 3)...)
	awaitInFlight(t, hook, 3)
	leave()
	awaitMetric(t, p, 3, "breakwater_slots_abandoned")
	awaitMetric(t, p, 3, "breakwater_reviews_total", "outcome=caller_left")
	equal(t, "slots in use", p.Metric("breakwater_slots_in_use"), 3)

	want(t, p.Post("/", harness.AccessReview("later")), "queue_timeout")
	wantFailure(t, p.Token("good-later"), "queue_timeout")
	equal(t, "calls", hook.Calls(), 3)
	equal(t, "circuits opened by leaving or shedding", p.Metric("breakwater_circuit_state"), 0)

	close(gate)
	awaitMetric(t, p, 3, "breakwater_cache_entries", "cache=access_allows")
	wantAll(t, send(t.Context(), p, "/", accessReviews("first", 3)...), "cached_allow")
	awaitMetric(t, p, 0, "breakwater_slots_in_use")
	awaitMetric(t, p, 0, "breakwater_slots_abandoned")
}

func TestSharedCallOutlivesItsFirstCaller(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	gate := hold(hook, fakehook.Healthy)
	ctx, leave := context.WithCancel(t.Context())
	send(ctx, p, "/", harness.TokenReview("good-alice"))
	awaitInFlight(t, hook, 1)
	second := send(t.Context(), p, "/", harness.TokenReview("good-alice"))
	awaitMetric(t, p, 2, "breakwater_held_requests")
	leave()
	awaitMetric(t, p, 1, "breakwater_held_requests")
	close(gate)
	wantAll(t, second, "allowed")
	equal(t, "calls", hook.Calls(), 1)
}

func TestUpstreamTimeoutGivesUpASlot(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Hung)
	p := harness.Start(t, harness.Options{Config: harness.Config{Webhooks: []harness.Webhook{{
		URL: hook.URL, Upstream: "timeout: 2s", Settings: []string{"deadline: 300ms"},
	}}}.YAML()})
	began := time.Now()
	want(t, p.Token("good-alice"), "deadline")
	awaitInFlight(t, hook, 1)
	awaitMetric(t, p, 0, "breakwater_slots_in_use")
	if took := time.Since(began); took < 2*time.Second {
		t.Errorf("the slot was freed after %v, before upstream.timeout", took)
	}
}

func TestFlowsKeepSlotsForThoseAbove(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, alwaysAsk, noBreaker, "limits: {maxConcurrent: 13, maxQueueWait: 25s}")
	known, returning := tokenReviews("good-known", 2), tokenReviews("good-returning", 2)
	wantAll(t, send(t.Context(), p, "/", known...), "allowed")
	want(t, p.Token("denied-before"), "denied")
	hook.Set(fakehook.Broken)
	wantAll(t, send(t.Context(), p, "/", returning...), "upstream_error")
	doubtful := [][]byte{harness.TokenReview("denied-before")}
	for i := range 10 {
		doubtful = append(doubtful, harness.TokenReview(harness.ServiceAccountJWT(fmt.Sprint(i))))
	}

	gate := hold(hook, fakehook.Healthy)
	var replies []<-chan harness.Response
	for i, flow := range []struct {
		name    string
		reviews [][]byte
	}{{"doubtful", doubtful}, {"new", tokenReviews("good-new", 2)}, {"returning", returning}, {"known", known}} {
		replies = append(replies, send(t.Context(), p, "/", flow.reviews...))
		awaitMetric(t, p, 1, "breakwater_queue_length", "flow="+flow.name)
		awaitInFlight(t, hook, 10+i)
	}

	before := hook.Calls()
	gate <- struct{}{}
	harness.Eventually(t, "the freed slot is taken", func() bool { return hook.Calls() > before })
	contains(t, "the token that got it", hook.Last().Token, "good-known")
	close(gate)
	for _, flow := range replies {
		wantAll(t, flow, "allowed", "denied")
	}
	equal(t, "peak at the webhook", hook.Peak(), 13)
}

func TestNoFlowStarves(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{1, 2, 4} {
		t.Run(fmt.Sprint("cap of ", limit), func(t *testing.T) {
			t.Parallel()
			hook, p := start(t, patient, alwaysAsk, fmt.Sprintf("limits: {maxConcurrent: %d, maxQueueWait: 10s}", limit))
			hook.Set(slowly(20 * time.Millisecond))
			repeatedly(t, 4*limit, 0, func(n int) { p.Token(fmt.Sprint("good-node-", n%(8*limit))) })
			harness.Eventually(t, "known tokens fill the cap", func() bool {
				return p.Metric("breakwater_queue_length", "flow=known") > 0 && hook.Calls() > 16*limit
			})
			want(t, p.Token("good-newcomer"), "allowed")
			want(t, p.Token(harness.ServiceAccountJWT("builder")), "denied")
			equal(t, "peak at the webhook", hook.Peak(), limit)
		})
	}
}

func TestFullQueueShedsAtOnce(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "limits: {maxConcurrent: 1, maxQueue: 3, maxQueueWait: 25s}")
	gate := hold(hook, fakehook.Healthy)
	replies := send(t.Context(), p, "/", tokenReviews("good", 4)...)
	awaitMetric(t, p, 3, "breakwater_queue_length", "flow=new")
	wantFailure(t, p.Token("good-extra"), "queue_full")
	close(gate)
	wantAll(t, replies, "allowed")

	want(t, p.Token("good-extra"), "allowed")
	equal(t, "the retry's rank", p.Metric("breakwater_reviews_total", "flow=returning", "outcome=allowed"), 1)
}

func TestBurstOfNewTokensIsServedWithDefaults(t *testing.T) {
	// Not parallel: the default queue wait is part of what is tested.
	for _, limits := range []string{"limits: {}", "limits: {maxConcurrent: 8}"} {
		hook, p := start(t, limits)
		hook.Set(slowly(20 * time.Millisecond))
		wantAll(t, send(t.Context(), p, "/", tokenReviews("good", 100)...), "allowed")
		if limits != "limits: {}" && hook.Peak() > 8 {
			t.Errorf("the webhook had %d calls at once, above the cap", hook.Peak())
		}
	}
}

func TestMaxPerSecondPacesCalls(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "limits: {maxPerSecond: 10, maxQueueWait: 25s}")
	began := time.Now()
	wantAll(t, send(t.Context(), p, "/", tokenReviews("good", 30)...), "allowed")
	// One second's worth may go at once.
	if took := time.Since(began); took < 2*time.Second {
		t.Errorf("%d calls took only %v at 10 a second", hook.Calls(), took)
	}
}

func TestMaxPerSecondFailsAtOnceWhenTheWaitWouldPassTheDeadline(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "limits: {maxPerSecond: 0.01, maxQueueWait: 25s}")
	want(t, p.Token("good-alice"), "allowed")
	got := p.Token("good-bob")
	wantFailure(t, got, "rate_limited")
	if got.Took > 10*time.Second {
		t.Errorf("waited %v for a call that could not be made", got.Took)
	}
	want(t, p.Token("good-alice"), "cached_allow")
	equal(t, "calls", hook.Calls(), 1)
}
