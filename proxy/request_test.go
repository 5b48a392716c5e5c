package proxy

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestEqualReviewsShareOneCallAndNoQueue(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("limits: {maxConcurrent: 1, maxQueue: 0}")
		ctx, leave := context.WithCancel(r.Context())
		first := r.begin(post(ctx, "/?timeout=30s", tokenReview("ann")))
		var others []<-chan result
		for i := range 50 {
			others = append(others, r.begin(post(r.Context(), fmt.Sprintf("/?timeout=%ds", 10+i), tokenReview("ann"))))
		}
		leave()
		r.check(<-first, event.CallerLeft)
		for _, other := range others {
			r.check(<-other, event.Allowed)
		}
		r.expectCalls("ann", 1)
	})
}

func TestWhatMayChangeAVerdictChangesTheKey(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.expect("ann", event.Allowed, event.CachedAllow)
		r.check(r.serve(post(r.Context(), "/other", tokenReview("ann"))), event.Allowed)
		r.check(r.serve(post(r.Context(), "/?tenant=b", tokenReview("ann"))), event.Allowed)
		r.check(r.ask(strings.Replace(tokenReview("ann"), `"token"`, `"audiences":["b"],"token"`, 1)), event.Allowed)
		withCredential := post(r.Context(), "/", tokenReview("ann"))
		withCredential.Header.Set("Authorization", "Bearer b")
		r.check(r.serve(withCredential), event.Allowed)
	})
}

func TestCallWhoseCallerLeftKeepsItsSlot(t *testing.T) {
	for name, body := range map[string]string{"token": tokenReview("ann"), "admission": admissionReview(0)} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.timeout = 20 * time.Second
				r.start("limits: {maxConcurrent: 1}")
				r.hook.set(allows(time.Hour))
				r.check(r.serve(post(r.Context(), "/?timeout=3s", body)), event.Deadline)
				if slots := r.status().Slots; slots.InUse != 1 || slots.Abandoned != 1 {
					r.Errorf("slots %+v, want one in use and abandoned", slots)
				}
				r.hook.set(allows(quick))
				r.expect("bob", event.QueueTimeout)
				pass(15 * time.Second) // to upstream.timeout
				r.expect("bob", event.Allowed)
			})
		})
	}
}

func TestLateAllowServesTheRetry(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("deadline: 3s", "breaker: {failures: 1, openFor: 30s}")
		r.hook.set(allows(slow))
		r.expect("ann", event.Deadline)
		pass(time.Second)
		r.expect("bob", event.CircuitOpen)
		pass(slow)
		r.expect("ann", event.CachedAllow)
		r.expect("cy", event.Deadline)
	})
}

func TestHowLongACallerWaits(t *testing.T) {
	for _, tc := range []struct {
		body, target string
		settings     []string
		want         time.Duration
	}{
		{tokenReview("ann"), "/?timeout=30s", nil, 3 * time.Second},
		{tokenReview("ann"), "/?timeout=2s", nil, 1900 * time.Millisecond},
		{tokenReview("ann"), "/?timeout=soon", nil, 3 * time.Second},
		{tokenReview("ann"), "/?timeout=30s", []string{"deadline: 7s"}, 7 * time.Second},
		{accessReview("ann"), "/?timeout=30s", nil, 30 * time.Second},
		{accessReview("ann"), "/?timeout=30s", []string{"authorization: {onFailure: deny}"}, 3 * time.Second},
		{admissionReview(0), "/", nil, 30 * time.Second},
		{admissionReview(0), "/?timeout=10s", nil, 10 * time.Second},
		{admissionReview(0), "/?timeout=1s", nil, time.Second},
		{admissionReview(0), "/?timeout=10s", []string{"admission: {onFailure: deny}"}, 3 * time.Second},
		{admissionReview(0), "/?timeout=10s", []string{"deadline: 2s"}, 2 * time.Second},
	} {
		onFakeTime(t, func(r *rig) {
			r.start(tc.settings...)
			r.hook.set(allows(time.Hour))
			if got := r.check(r.serve(post(r.Context(), tc.target, tc.body)), event.Deadline); got.took != tc.want {
				r.Errorf("%.25s at %s with %v waited %s, want %s", tc.body, tc.target, tc.settings, got.took, tc.want)
			}
		})
	}
}
