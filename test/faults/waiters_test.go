package faults

import (
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const sharedToken = "good-shared"

func TestThousandsWaitOnOneCall(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		r := newRig(t, setup{protocol: p, oneAttempt: true})
		conns := r.connectFor(crowd)
		r.awaitLogin(knownUser)
		script, open := gated(fakehook.Healthy)
		r.hook.Set(script)
		wait := r.flood(conns, crowd, always(harness.TokenReview(sharedToken)))
		r.awaitHeld(crowd)
		check(t, r.tryKnownUser())
		r.awaitLogin(knownUser)

		open()
		got := wait()
		got.only(t, "allowed")
		for _, res := range got["allowed"] {
			if res.User() != "shared" {
				t.Fatalf("a waiter got %v", res)
			}
		}
		if calls := r.hook.CallsFor(sharedToken); calls != 1 {
			t.Errorf("the crowd cost %d calls, not 1", calls)
		}
	})
}

func TestThousandsWaitOnACallThatStalls(t *testing.T) {
	r := newRig(t, setup{protocol: http2, deadline: time.Second, timeout: 2 * patient, oneAttempt: true})
	r.keepServingKnownUser()
	script, open := gated(fakehook.Healthy)
	r.hook.Set(script)
	conns, began := r.connectFor(crowd), time.Now()
	got := r.flood(conns, crowd, always(harness.TokenReview(sharedToken)))()
	got.only(t, "deadline")
	got.within(t, r.deadline)
	// Whoever comes after a call has passed its deadline sends another, and waits as long again.
	if calls, most := r.hook.CallsFor(sharedToken), max(1, int(time.Since(began)/r.deadline)); calls < 1 || calls > most {
		t.Errorf("the crowd cost %d calls, not 1 to %d", calls, most)
	}
	open()
}

// More come than may be held, and those who are let in then hang up.
func TestWaitersPastTheBound(t *testing.T) {
	const callers, bound = 9000, 8192
	r := newRig(t, setup{protocol: http2, oneAttempt: true})
	r.awaitLogin(knownUser)
	script, open := gated(fakehook.Healthy)
	r.hook.Set(script)
	conns := r.connectFor(callers)
	wait := r.flood(conns, callers, always(harness.TokenReview(sharedToken)))
	harness.Eventually(t, "each caller is held or shed", func() bool {
		metrics := r.Metrics()
		return metrics.Sum("breakwater_held_requests")+metrics.Sum("breakwater_reviews_total", "outcome=at_capacity") == callers
	})
	if shed := r.counted("at_capacity"); shed < callers-bound {
		t.Errorf("only %d of %d callers were shed", shed, callers)
	}
	check(t, r.tryKnownUser())

	hangUp(conns)
	wait().only(t, "at_capacity", noReply)
	harness.Eventually(t, "the call alone remains, in its slot", func() bool {
		metrics := r.Metrics()
		return metrics.Sum("breakwater_held_requests") == 0 && metrics.Sum("breakwater_slots_abandoned") == 1
	})
	open()
}
