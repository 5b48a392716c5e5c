package proxy

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status/health"
)

const canaryToken = "canary"

func (r *rig) canarySetting() string { return r.tokenFileSetting("canary", canaryToken) }

// startWithCanary leaves the tokens with standing allows, and no periodic call
// of the canary due for ten seconds.
func (r *rig) startWithCanary(maxConcurrent int, tokens ...string) {
	r.Helper()
	r.start(r.canarySetting(), "cache: {allowTTL: 0s}", fmt.Sprintf("limits: {maxConcurrent: %d}", maxConcurrent))
	pass(time.Second)
	r.expectCalls(canaryToken, 1)
	for _, token := range tokens {
		r.expect(token, event.Allowed)
	}
}

func TestCanaryDecidesWhichDenialsToBelieve(t *testing.T) {
	for name, tc := range map[string]struct {
		user, canary behaviour
		outcome      event.Outcome
		believed     bool
	}{
		"a revocation":                {denies(quick), allows(quick), event.Denied, true},
		"a late revocation":           {denies(slow), allows(quick), event.StaleAllow, true},
		"everyone is denied quickly":  {denies(quick), denies(quick), event.StaleAllow, false},
		"everyone is denied late":     {denies(slow), denies(slow), event.StaleAllow, false},
		"the canary gets no verdict":  {denies(quick), broken(), event.StaleAllow, false},
		"the canary passes, but late": {denies(quick), allows(slow), event.StaleAllow, true},
		"both are late":               {denies(slow), allows(slow), event.StaleAllow, false},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.startWithCanary(1, "ann") // with one slot, the denial's must be free first
				r.hook.set(tc.user.except(canaryToken, tc.canary))
				r.expect("ann", tc.outcome)
				pass(2 * slow)
				r.expectStanding("ann", !tc.believed)
				if n := r.hook.mostAtOnce(); n != 1 {
					r.Errorf("the webhook had %d calls at once with a cap of 1", n)
				}
			})
		})
	}
}

func TestCanaryIsNotAskedAboutStrangers(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startWithCanary(8)
		r.hook.set(denies(quick))
		r.expect("junk", event.Denied)
		r.expectCalls(canaryToken, 1)
	})
}

// The backend fails while a canary call that will pass is on its way.
func TestCanaryAskedBeforeADenialProvesNothingOfIt(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startWithCanary(8, "revoked", "ann", "bob", "cy")
		r.hook.set(denies(quick).except(canaryToken, allows(time.Second)))
		revoked := r.beginAsking(tokenReview("revoked"))
		pass(2 * quick)
		r.expectCalls(canaryToken, 2)

		r.hook.set(denies(quick))
		others := []<-chan result{r.beginAsking(tokenReview("ann")), r.beginAsking(tokenReview("bob")), r.beginAsking(tokenReview("cy"))}
		r.check(<-revoked, event.Denied)
		for _, other := range others {
			r.check(<-other, event.StaleAllow)
		}
		r.expectCalls(canaryToken, 3) // the three share one
	})
}

func TestCanaryThatNeverPassedShieldsNobody(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.hook.set(allows(quick).except(canaryToken, denies(quick)))
		r.start(r.canarySetting())
		r.expect("ann", event.Allowed)
		pass(expired)
		r.hook.set(denies(quick))
		r.expect("ann", event.Denied)
		r.expectCondition(health.CanaryPasses, health.False)
		if n := r.logged("never passed"); n != 1 {
			r.Errorf("the fault was logged %d times, want once", n)
		}
	})
}

func TestCanaryStillShieldsAfterARestartInAnOutage(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.stateDir = filepath.Join(r.TempDir(), "state")
		setting := r.canarySetting()
		r.start(setting)
		r.signIn("ann")
		r.hook.set(denies(quick))
		r.start(setting)
		r.expect("ann", event.StaleAllow)
	})
}

// The call stalls in an outage that ends before its denial arrives.
func TestCanaryDoesNotConfirmADenialFromAnOutageJustEnded(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startWithCanary(8, "ann")
		r.hook.set(denies(12 * time.Second))
		r.expect("ann", event.StaleAllow)
		pass(time.Second)
		r.hook.set(allows(quick))
		pass(20 * time.Second)
		r.expectStanding("ann", true)
	})
}

func TestFailingCanaryShieldsAllowsWhileObserving(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		canary := r.canarySetting()
		r.start(canary, "mode: observe", "cache: {allowTTL: 0s}")
		r.expect("ann", event.Forwarded)
		r.hook.set(denies(quick))
		pass(30 * time.Second)
		r.expect("ann", event.Forwarded)
		r.reload(canary, "cache: {allowTTL: 0s}")
		r.expect("ann", event.StaleAllow)
	})
}

func TestLateDenialWhileObservingKeepsTheAllow(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		canary := r.canarySetting()
		r.start(canary, "mode: observe", "cache: {allowTTL: 0s}")
		r.expect("ann", event.Forwarded)
		r.hook.set(denies(slow))
		r.expect("ann", event.Forwarded)
		r.reload(canary, "cache: {allowTTL: 0s}")
		r.expect("ann", event.StaleAllow)
	})
}

// With one slot, the canary is always shed while the slow denial holds it.
func TestSlowRevocationEndsItsAllowThoughTheCanaryIsShed(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startWithCanary(1, "ann")
		r.hook.set(denies(12*time.Second).except(canaryToken, allows(quick)))
		pass(11 * time.Minute)
		r.expect("ann", event.Deadline)
		pass(10 * time.Second)
		if n := r.status().Cache.Allows; n != 0 {
			r.Errorf("%d allows are held, want none", n)
		}
	})
}
