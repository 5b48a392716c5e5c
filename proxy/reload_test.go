package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

func TestShortenedLifetimeBitesAndLengthenedRevivesNothing(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.expect("ann", event.Allowed)
		pass(10 * time.Second)
		r.hook.set(broken())
		r.reload("limits: {maxConcurrent: 2}")
		r.expect("ann", event.CachedAllow)
		r.reload("cache: {allowTTL: 5s}")
		r.reload()
		r.expect("ann", event.StaleAllow)
		r.reload("cache: {staleFor: 0s}")
		r.reload()
		r.expect("ann", event.UpstreamError)
	})
}

func TestNewUpstreamSharesNoVerdictWithTheOld(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.expect("ann", event.Allowed)
		inFlight := r.beginAsking(tokenReview("bob"))
		r.host = "b.test"
		r.reload()
		r.hook.set(broken())
		r.expect("bob", event.UpstreamError)
		r.check(<-inFlight, event.Allowed)
		r.expect("bob", event.UpstreamError)
		r.expect("ann", event.UpstreamError)
	})
}

func TestRenamedWebhookKeepsToItsCap(t *testing.T) {
	const limits = "limits: {maxConcurrent: 1}"
	for name, meanwhile := range map[string][]string{"renamed": {"name: new", limits}, "removed and put back": {"path: /elsewhere"}} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.hook.set(allows(time.Second))
				r.start("name: old", limits)
				first := r.beginAsking(tokenReview("ann"))
				r.reload(meanwhile...)
				r.reload("name: new", limits)
				r.expect("bob", event.Allowed)
				r.check(<-first, event.Allowed)
				if most := r.hook.mostAtOnce(); most != 1 {
					r.Errorf("the webhook had %d calls at once", most)
				}
			})
		})
	}
}

func TestAllowIsKeptIfItsUsersRuleWasLiftedOnTheWay(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.hook.set(allows(time.Second))
		r.start("refuse: [{user: ANN}]")
		waiting := r.beginAsking(tokenReview("ann"))
		pass(quick)
		r.reload()
		r.check(<-waiting, event.Allowed)
		r.expect("ann", event.CachedAllow)
	})
}

func TestRefuseRuleEndsCachedAllows(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		tokens := []string{"old-ann", jwt(`{"iss":"https://gone.test"}`, "sig")}
		r.start()
		for _, token := range append(tokens, "bob") {
			r.expect(token, event.Allowed)
		}
		r.reload("refuse: [{prefix: old-}, {issuer: 'https://gone.test'}]")
		r.expect("bob", event.CachedAllow)
		for _, token := range tokens {
			r.expect(token, event.Refused)
			r.expectCalls(token, 1)
		}
	})
}

func TestObservedCallsCountOnceEnforcing(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		const limits = "limits: {maxConcurrent: 1, maxQueueWait: 2s}"
		r.start(limits, "mode: observe")
		r.hook.set(allows(slow))
		ann, bob := r.beginAsking(tokenReview("ann")), r.beginAsking(tokenReview("bob"))
		pass(slow - 2100*time.Millisecond)
		if got, want := *r.status().Observed, (status.Observed{Reviews: 2, OverCap: 1, WouldFail: 1}); got != want {
			r.Errorf("observed %+v, want %+v", got, want)
		}
		r.reload(limits)
		r.expect("cy", event.QueueTimeout)
		r.check(<-ann, event.Forwarded)
		r.check(<-bob, event.Forwarded)
	})
}

func TestObservingWarmsTheCacheOnlyWithWhatEnforcingWouldSend(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("mode: observe")
		tenant := post(r.Context(), "/", tokenReview("tenant"))
		tenant.Header.Set("X-Tenant", "b")
		r.check(r.serve(tenant), event.Forwarded)
		r.expect("ann", event.Forwarded)
		r.reload()
		r.expect("tenant", event.Allowed)
		r.expect("ann", event.CachedAllow)
	})
}

func TestRaisingStaleForExtendsOnlyWhatHasNotRunOut(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {allowTTL: 10s, staleFor: 1m}")
		r.expect("gone", event.Allowed)
		pass(time.Minute)
		bound := time.Now().Add(time.Hour + 10*time.Second)
		expiring := jwt(fmt.Sprintf(`{"exp":%d}`, time.Now().Add(5*time.Minute).Unix()), "sig")
		r.expect("ann", event.Allowed)
		r.expect(expiring, event.Allowed)
		r.hook.set(replies(0, 404, ""))
		pass(20 * time.Second)
		r.reload("cache: {allowTTL: 10s, staleFor: 1h}")
		r.expect("gone", event.UpstreamError)
		pass(4 * time.Minute)
		r.expect(expiring, event.StaleAllow)
		pass(time.Minute)
		r.expect(expiring, event.UpstreamError)
		pass(time.Until(bound) - time.Millisecond)
		r.expect("ann", event.StaleAllow)
		pass(time.Millisecond)
		r.expect("ann", event.UpstreamError)
	})
}
