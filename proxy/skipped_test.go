package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// Under failurePolicy Ignore, any reply but a 200 skips the policy. These tests are about
// whose fault that is: it must be the webhook's, and then it must not be prevented.

func (r *rig) beginCreating(user, object string, timeout time.Duration) <-chan result {
	return r.begin(post(r.Context(), "/?timeout="+timeout.String(), admissionBy(user, object)))
}

func (r *rig) create(user, object string) result {
	return <-r.beginCreating(user, object, 10*time.Second)
}

func (r *rig) expectSkipped(what string, got result, want bool) {
	r.Helper()
	if skipped := got.Code != http.StatusOK; skipped != want {
		r.Errorf("%s: skipped is %t: %s after %s, HTTP %d", what, skipped, got.outcome, got.took, got.Code)
	}
}

func (r *rig) openPolicysCircuit() {
	r.hook.set(hangs())
	for _, user := range named("user-", 5) {
		r.beginCreating(user, "hangs", 10*time.Second)
	}
	pass(10100 * time.Millisecond)
}

func TestNoBoundOfOursRefusesForAWebhookThatIsDown(t *testing.T) {
	for _, limit := range []string{"maxQueue: 0", "maxQueueWait: 200ms"} {
		onFakeTime(t, func(r *rig) {
			r.start("limits: {" + limit + "}")
			r.openPolicysCircuit()
			r.expectSkipped(limit, r.create("ann", "pod"), true)
		})
	}
}

func TestShortTimeOutsOpenNoCircuitForLongerOnes(t *testing.T) {
	for _, gap := range []time.Duration{0, 1100 * time.Millisecond} {
		onFakeTime(t, func(r *rig) {
			r.start()
			r.hook.set(allows(6 * time.Second))
			for _, user := range named("hasty-", 5) {
				r.beginCreating(user, "pod", time.Second)
			}
			pass(gap)
			var all []<-chan result
			for _, user := range named("user-", 8) {
				all = append(all, r.beginCreating(user, "pod", 10*time.Second))
			}
			for _, done := range all {
				r.expectSkipped(fmt.Sprint("after ", gap), <-done, false)
			}
		})
	}
}

func TestSlowPolicyThatIsBackIsNotSkippedDuringItsProbe(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(allows(4 * time.Second))
		r.create("ann", "pod")
		r.openPolicysCircuit()
		r.hook.set(allows(4 * time.Second))
		pass(time.Hour)
		var all []<-chan result
		for _, object := range named("pod-", 6) {
			all = append(all, r.beginCreating("mallory", object, 10*time.Second))
		}
		for _, done := range all {
			r.expectSkipped("beside the probe", <-done, false)
		}
	})
}

func TestRetryThatWeHoldUpSkipsNoPolicy(t *testing.T) {
	for _, limits := range []string{"limits: {maxConcurrent: 1}", "limits: {maxConcurrent: 1, maxQueue: 0}"} {
		onFakeTime(t, func(r *rig) {
			r.replicas = []string{replicaA, replicaB}
			r.start(limits)
			r.hook.set(allows(20*time.Second).unless(atB, allows(quick)))
			for _, object := range named("one takes the first replica's slot-", 2) {
				r.beginCreating("bob", object, 30*time.Second)
			}
			pass(2 * quick)
			r.hook.setStopped(replicaB, true)
			pass(quick)
			r.expectSkipped(limits, r.create("ann", "pod"), false)
		})
	}
}

func TestTrialOfASickReplicaSkipsNoPolicy(t *testing.T) {
	for name, sick := range map[string]behaviour{"hangs": hangs(), "fails": broken()} {
		onFakeTime(t, func(r *rig) {
			r.replicas = []string{replicaA, replicaB}
			r.start()
			r.hook.set(allows(quick).unless(atB, sick))
			for _, user := range named("user-", 20) {
				r.create(user, "pod")
			}
			before := r.hook.usedAt(replicaB).calls
			for range 6 {
				pass(11 * time.Second)
				r.expectSkipped("beside a replica that "+name, r.create("ann", "pod"), false)
			}
			if r.hook.usedAt(replicaB).calls == before {
				r.Errorf("the replica that %s had no trial", name)
			}

			r.hook.set(sick)
			refused := 0
			for range 6 {
				pass(11 * time.Second)
				refused += strings.Count(r.create("ann", "pod").Body.String(), `"allowed":false`)
			}
			if refused > 1 {
				r.Errorf("when every replica %s, %d of 6 were refused", name, refused)
			}
		})
	}
}

func TestAccessReviewWhoseStaleAllowHasGoneGetsItsWholeTime(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("authorization: {allowTTL: 10s, staleFor: 10s}")
		r.hook.set(permits(quick))
		r.ask(accessReview("ann"))
		pass(19 * time.Second)
		r.hook.set(replies(4*time.Second, 200, `{"status":{"allowed":false,"denied":true}}`))
		r.expectSkipped("a denial that takes 4 s", r.ask(accessReview("ann")), false)
	})
}
