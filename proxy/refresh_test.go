package proxy

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestStaleAfterBoundsTheWaitAndTheCallGoesOn(t *testing.T) {
	for _, after := range []time.Duration{0, 50 * time.Millisecond} {
		onFakeTime(t, func(r *rig) {
			r.start(fmt.Sprintf("cache: {staleAfter: %s}", after))
			r.signIn("ann", "bob")
			r.hook.set(allows(time.Second).except("bob", denies(time.Second)))
			for token, then := range map[string]event.Outcome{"ann": event.CachedAllow, "bob": event.CachedDenial} {
				if got := r.check(r.ask(tokenReview(token)), event.StaleAllow); got.took != after {
					r.Errorf("waited %s, want %s", got.took, after)
				}
				pass(time.Second)
				r.expect(token, then)
			}
			r.expect("stranger", event.Allowed)
		})
	}
}

func TestAnswerWithinStaleAfterIsTheWebhooksOwn(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {staleAfter: 50ms}")
		r.signIn("ann")
		r.hook.set(denies(quick))
		r.expect("ann", event.Denied)
	})
}

func TestPurgedCallerWaitsPastStaleAfter(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {staleAfter: 50ms}")
		r.signIn("ann")
		r.hook.set(denies(time.Second))
		waiter := r.beginAsking(tokenReview("ann"))
		r.mustPurge(Subject{Token: "ann"})
		r.check(<-waiter, event.Denied)
	})
}

func TestRefreshesLeaveRoomForNewLogins(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {staleAfter: 0s}", "limits: {maxConcurrent: 8}")
		var nodes []string
		for i := range 100 {
			nodes = append(nodes, fmt.Sprint("node-", i))
		}
		r.signIn(nodes...)
		r.hook.set(allows(quick).except("node", allows(time.Second)))
		for _, node := range nodes {
			r.expect(node, event.StaleAllow)
		}
		pass(time.Millisecond)
		if got := r.check(r.ask(tokenReview("ann")), event.Allowed); got.took != quick {
			r.Errorf("a login took %s beside the refreshes", got.took)
		}
	})
}

func TestHungRefreshesDoNotStopRevocations(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {staleAfter: 0s}")
		hung := named("hung-", 4)
		r.signIn(append(hung, "ann")...)
		r.hook.set(allows(quick).except("hung", allows(time.Hour)).except("ann", denies(quick)))
		for _, token := range hung {
			r.expect(token, event.StaleAllow)
			pass(time.Second)
			r.expect("new-"+token, event.Allowed)
		}
		passed := 0
		for i := range 25 {
			if r.ask(tokenReview("ann")).outcome == event.StaleAllow {
				passed++
			}
			r.expect(fmt.Sprint("login-", i), event.Allowed)
			pass(2 * time.Second)
		}
		if passed > 1 {
			r.Errorf("a revoked token passed %d times of 25, and the webhook was asked about it %d times", passed, r.hook.callsFor("ann")-1)
		}
	})
}

func TestRefreshesGoOnWhenOnePercentHang(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {staleAfter: 0s, allowTTL: 5s}")
		nodes := named("node-", 200)
		r.signIn(nodes...)
		var calls atomic.Int32
		r.hook.set(allows(quick).unless(func(question) bool { return calls.Add(1)%100 == 0 }, allows(time.Hour)))
		for i := range 20 * 180 {
			r.ask(tokenReview(nodes[i%200]))
			pass(50 * time.Millisecond)
		}
		if got := calls.Load(); got < 3400 {
			r.Errorf("%d of 3600 stale answers were followed by a call", got)
		}
	})
}
