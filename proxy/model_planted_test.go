package proxy

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

type plantedBug struct {
	name   string
	breaks promise
	sabotage
}

func plantedBugs() []plantedBug {
	const tooLong = 2 * time.Second
	return []plantedBug{
		{"the cap is one too high", promiseCap, misconfigured(func(s *settings) { s.cap++ })},
		{"the deadline is a little late", promiseDeadline, misconfigured(func(s *settings) { s.deadline += quick })},
		{"refuse rules are ignored", promiseRefusal, misconfigured(func(s *settings) { s.refuse = "" })},
		{"an allow is fresh too long", promiseFreshBound, misconfigured(func(s *settings) { s.tokens.allowTTL += tooLong })},
		{"stale use lasts too long", promiseStaleBound, misconfigured(func(s *settings) { s.tokens.staleFor += tooLong })},
		{"a failure is never covered by a stale allow", promiseStaysIn, misconfigured(func(s *settings) { s.tokens.staleFor = 0 })},
		{"a denial leaves the allow in place", promiseRevocation, replays(login, event.Allowed, event.CachedDenial, event.StaleAllow)},
		{"a failure becomes a denial", promiseRealDenial, failsWith(login, `{"status":{"authenticated":false}}`)},
		{"a failure invites a retry", promiseRealDenial, altersReplies(login, func(w *httptest.ResponseRecorder) { w.Header().Set("Retry-After", "1") })},
		{"a denial echoes its token", promiseSecrecy, rewritesReplies(login, "[redacted]", marker)},
		{"a purge does nothing", promisePurge, sabotage{purge: func(*model, Subject) {}}},
		{"a purge leaves the state file", promisePurge, sabotage{purge: purgesMemoryOnly}},
		{"the state file is lost", promiseStaysIn, sabotage{stopped: func(m *model) { m.loseState() }}},
		{"a clock set back to before the last save goes unnoticed", promiseStaleBound, sabotage{
			clock: func(m *model, file string, back time.Duration) { m.shiftTimes(file, `"saved"`, -back) },
		}.after(stepsTheClock)},

		{"a denied canary counts as a pass", promiseShield, mishears(`"authenticated":false`, `"authenticated":true`, canaryCalls(0))},
		{"the canary never bears out a revocation", promiseRecovery, mishears(`"authenticated":true`, `"authenticated":false`, canaryCalls(1))},

		{"access is cached without its verb", promiseRealAllow, rewritesReviews(access, `"delete"`, `"get"`)},
		{"no opinion becomes a denial", promiseUnchanged, rewritesReplies(access, `"allowed":false,"denied":false`, `"allowed":false,"denied":true`)},
		{"a verdict with an evaluationError is kept", promiseFreshBound, mishears("a policy did not load", "", everyCall).after(func(m *model) { m.changeWebhook(unsure) })},
		{"access is fresh too long", promiseFreshBound, misconfigured(func(s *settings) { s.access.allowTTL += tooLong })},
		{"access is stale too long", promiseStaleBound, misconfigured(func(s *settings) { s.access.staleFor += tooLong })},
		{"access is never stale", promiseStaysIn, misconfigured(func(s *settings) { s.access.staleFor = 0 })},
		{"a denial of access leaves the allow", promiseRevocation, replays(access, event.Allowed, event.CachedDenial, event.StaleAllow)},
		{"access fails open", promiseOnFailure, misconfigured(func(s *settings) { s.denyAccess = false })},
		{"access fails closed unasked", promiseOnFailure, misconfigured(func(s *settings) { s.denyAccess = true })},

		{"admission fails open", promiseOnFailure, misconfigured(func(s *settings) { s.denyAdmission = false })},
		{"a failure admits the object", promiseRealAllow, failsWith(admission, `{"response":{"allowed":true}}`)},
		{"a failed admission review is repeated", promiseOnce, around(admission, repeatsFailures)},
		{"an admission verdict is cached", promiseOnce, replays(admission, event.Forwarded, event.Forwarded, event.Forwarded)},
		{"an admission review is encoded anew", promiseUnchanged, rewritesReviews(admission, ", ", ",")},
		{"an admission reply is encoded anew", promiseUnchanged, rewritesReplies(admission, ", ", ",")},
	}
}

func stepsTheClock(m *model) {
	for range 10 {
		m.changeWebhook(healthy)
		m.review(m.people[0])
		pass(20 * time.Second) // an allow that seems to be from the future is dropped anyway
		m.restart(false, true)
	}
}

// loseState leaves a state file that is whole, and holds nothing still good.
func (m *model) loseState() { m.shiftTimes(m.stateFile(), `"\w+"`, -time.Hour) }

// TestModelCatchesPlantedBugs shows that each check can fail, and for the right reason.
func TestModelCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	const seeds = 100
	for _, bug := range plantedBugs() {
		t.Run(bug.name, func(t *testing.T) {
			found := map[promise]int{}
			for seed := uint64(1); seed <= seeds; seed++ {
				broken := runModel(t, seed, bug.sabotage).broken
				if broken == bug.breaks {
					return
				}
				found[broken]++
			}
			t.Errorf("none of %d seeds broke %q; they broke %v", seeds, bug.breaks, found)
		})
	}
}
