package proxy

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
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
		r.expect(token, OutcomeAllowed)
	}
}

func TestCanaryDecidesWhichDenialsToBelieve(t *testing.T) {
	for name, tc := range map[string]struct {
		user, canary behaviour
		outcome      Outcome
		believed     bool
	}{
		"a revocation":                {denies(quick), allows(quick), OutcomeDenied, true},
		"a late revocation":           {denies(slow), allows(quick), OutcomeStaleAllow, true},
		"everyone is denied quickly":  {denies(quick), denies(quick), OutcomeStaleAllow, false},
		"everyone is denied late":     {denies(slow), denies(slow), OutcomeStaleAllow, false},
		"the canary gets no verdict":  {denies(quick), broken(), OutcomeStaleAllow, false},
		"the canary passes, but late": {denies(quick), allows(slow), OutcomeStaleAllow, true},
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
		r.expect("junk", OutcomeDenied)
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
		r.check(<-revoked, OutcomeDenied)
		for _, other := range others {
			r.check(<-other, OutcomeStaleAllow)
		}
		r.expectCalls(canaryToken, 3) // the three share one
	})
}

func TestCanaryThatNeverPassedShieldsNobody(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.hook.set(allows(quick).except(canaryToken, denies(quick)))
		r.start(r.canarySetting())
		r.expect("ann", OutcomeAllowed)
		pass(expired)
		r.hook.set(denies(quick))
		r.expect("ann", OutcomeDenied)
		r.expectCondition(ConditionCanaryPasses, ConditionFalse)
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
		r.expect("ann", OutcomeStaleAllow)
	})
}

// The call stalls in an outage that ends before its denial arrives.
func TestCanaryDoesNotConfirmADenialFromAnOutageJustEnded(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startWithCanary(8, "ann")
		r.hook.set(denies(12 * time.Second))
		r.expect("ann", OutcomeStaleAllow)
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
		r.expect("ann", OutcomeForwarded)
		r.hook.set(denies(quick))
		pass(30 * time.Second)
		r.expect("ann", OutcomeForwarded)
		r.reload(canary, "cache: {allowTTL: 0s}")
		r.expect("ann", OutcomeStaleAllow)
	})
}

func TestLateDenialWhileObservingKeepsTheAllow(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		canary := r.canarySetting()
		r.start(canary, "mode: observe", "cache: {allowTTL: 0s}")
		r.expect("ann", OutcomeForwarded)
		r.hook.set(denies(slow))
		r.expect("ann", OutcomeForwarded)
		r.reload(canary, "cache: {allowTTL: 0s}")
		r.expect("ann", OutcomeStaleAllow)
	})
}

// With one slot, the canary is always shed while the slow denial holds it.
func TestSlowRevocationEndsItsAllowThoughTheCanaryIsShed(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startWithCanary(1, "ann")
		r.hook.set(denies(12*time.Second).except(canaryToken, allows(quick)))
		pass(11 * time.Minute)
		r.expect("ann", OutcomeDeadline)
		pass(10 * time.Second)
		if n := r.status().Cache.Allows; n != 0 {
			r.Errorf("%d allows are held, want none", n)
		}
	})
}
