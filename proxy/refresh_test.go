package proxy

import (
	"fmt"
	"testing"
	"time"
)

func TestStaleAfterBoundsTheWaitAndTheCallGoesOn(t *testing.T) {
	for _, after := range []time.Duration{0, 50 * time.Millisecond} {
		onFakeTime(t, func(r *rig) {
			r.start(fmt.Sprintf("cache: {staleAfter: %s}", after))
			r.signIn("ann", "bob")
			r.hook.set(allows(time.Second).except("bob", denies(time.Second)))
			for token, then := range map[string]Outcome{"ann": OutcomeCachedAllow, "bob": OutcomeCachedDenial} {
				if got := r.check(r.ask(tokenReview(token)), OutcomeStaleAllow); got.took != after {
					r.Errorf("waited %s, want %s", got.took, after)
				}
				pass(time.Second)
				r.expect(token, then)
			}
			r.expect("stranger", OutcomeAllowed)
		})
	}
}

func TestAnswerWithinStaleAfterIsTheWebhooksOwn(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {staleAfter: 50ms}")
		r.signIn("ann")
		r.hook.set(denies(quick))
		r.expect("ann", OutcomeDenied)
	})
}

func TestPurgedCallerWaitsPastStaleAfter(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {staleAfter: 50ms}")
		r.signIn("ann")
		r.hook.set(denies(time.Second))
		waiter := r.beginAsking(tokenReview("ann"))
		r.mustPurge(Purge{Token: "ann"})
		r.check(<-waiter, OutcomeDenied)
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
			r.expect(node, OutcomeStaleAllow)
		}
		pass(time.Millisecond)
		if got := r.check(r.ask(tokenReview("ann")), OutcomeAllowed); got.took != quick {
			r.Errorf("a login took %s beside the refreshes", got.took)
		}
	})
}
