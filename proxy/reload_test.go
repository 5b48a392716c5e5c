package proxy

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestShortenedLifetimeBitesAndLengthenedRevivesNothing(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.expect("ann", OutcomeAllowed)
		pass(10 * time.Second)
		r.hook.set(broken())
		r.reload("limits: {maxConcurrent: 2}")
		r.expect("ann", OutcomeCachedAllow)
		r.reload("cache: {allowTTL: 5s}")
		r.reload()
		r.expect("ann", OutcomeStaleAllow)
		r.reload("cache: {staleFor: 0s}")
		r.reload()
		r.expect("ann", OutcomeUpstreamError)
	})
}

func TestNewUpstreamSharesNoVerdictWithTheOld(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.expect("ann", OutcomeAllowed)
		inFlight := r.beginAsking(tokenReview("bob"))
		r.host = "b.test"
		r.reload()
		r.hook.set(broken())
		r.expect("bob", OutcomeUpstreamError)
		r.check(<-inFlight, OutcomeAllowed)
		r.expect("bob", OutcomeUpstreamError)
		r.expect("ann", OutcomeUpstreamError)
	})
}

func TestRefuseRuleEndsCachedAllows(t *testing.T) {
	const rules = "refuse: [{prefix: old-}, {issuer: 'https://gone.test'}]"
	tokens := []string{"old-ann", jwt(`{"iss":"https://gone.test"}`, "sig")}
	for name, tc := range map[string]struct {
		before  []string
		outcome Outcome
	}{
		"cached before the rule": {nil, OutcomeAllowed},
		"cached while observing": {[]string{rules, "mode: observe"}, OutcomeForwarded},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start(tc.before...)
				for _, token := range append(tokens, "bob") {
					r.expect(token, tc.outcome)
				}
				r.reload(rules)
				r.expect("bob", OutcomeCachedAllow)
				for _, token := range tokens {
					r.expect(token, OutcomeRefused)
					r.expectCalls(token, 1)
				}
			})
		})
	}
}

func TestObservedCallsCountOnceEnforcing(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		const limits = "limits: {maxConcurrent: 1}"
		r.start(limits, "mode: observe")
		r.hook.set(allows(slow))
		ann, bob := r.beginAsking(tokenReview("ann")), r.beginAsking(tokenReview("bob"))
		pass(slow - 2100*time.Millisecond)
		if got, want := *r.status().Observed, (Observed{Reviews: 2, OverCap: 1, WouldFail: 1}); got != want {
			r.Errorf("observed %+v, want %+v", got, want)
		}
		r.reload(limits)
		r.expect("cy", OutcomeQueueTimeout)
		r.check(<-ann, OutcomeForwarded)
		r.check(<-bob, OutcomeForwarded)
	})
}

func TestObservingWarmsTheCacheOnlyWithWhatEnforcingWouldSend(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("mode: observe")
		put, tenant := post(r.Context(), "/", tokenReview("put")), post(r.Context(), "/", tokenReview("tenant"))
		put.Method = http.MethodPut
		tenant.Header.Set("X-Tenant", "b")
		r.check(r.serve(put), OutcomeForwarded)
		r.check(r.serve(tenant), OutcomeForwarded)
		r.expect("ann", OutcomeForwarded)
		r.reload()
		r.expect("put", OutcomeAllowed)
		r.expect("tenant", OutcomeAllowed)
		r.expect("ann", OutcomeCachedAllow)
	})
}

func TestRaisingStaleForExtendsOnlyWhatHasNotRunOut(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {allowTTL: 10s, staleFor: 1m}")
		r.expect("gone", OutcomeAllowed)
		pass(time.Minute)
		bound := time.Now().Add(time.Hour + 10*time.Second)
		expiring := jwt(fmt.Sprintf(`{"exp":%d}`, time.Now().Add(5*time.Minute).Unix()), "sig")
		r.expect("ann", OutcomeAllowed)
		r.expect(expiring, OutcomeAllowed)
		r.hook.set(replies(0, 404, ""))
		pass(20 * time.Second)
		r.reload("cache: {allowTTL: 10s, staleFor: 1h}")
		r.expect("gone", OutcomeUpstreamError)
		pass(4 * time.Minute)
		r.expect(expiring, OutcomeStaleAllow)
		pass(time.Minute)
		r.expect(expiring, OutcomeUpstreamError)
		pass(time.Until(bound) - time.Millisecond)
		r.expect("ann", OutcomeStaleAllow)
		pass(time.Millisecond)
		r.expect("ann", OutcomeUpstreamError)
	})
}
