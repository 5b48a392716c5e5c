package proxy

import (
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestLateCallsDenialDoesNotEndANewerAllow(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start(r.canarySetting())
		pass(time.Second)
		r.hook.set(allows(quick).except("ann", denies(12*time.Second)))
		r.expect("ann", event.Deadline)
		r.hook.set(allows(quick))
		pass(time.Second)
		r.expect("ann", event.Allowed)
		pass(9 * time.Second)
		r.expect("ann", event.CachedAllow)
	})
}

func TestLateCallsAllowDoesNotReplaceANewerVerdict(t *testing.T) {
	t.Run("a denial with an evaluationError", func(t *testing.T) {
		onFakeTime(t, func(r *rig) {
			r.start("authorization: {allowTTL: 1m}", "deadline: 3s")
			r.hook.set(permits(6 * time.Second))
			r.check(r.ask(accessReview("ann")), event.Deadline)
			r.hook.set(replies(quick, 200, `{"status":{"allowed":false,"denied":true,"evaluationError":"role not found"}}`))
			r.check(r.ask(accessReview("ann")), event.Forwarded)
			pass(4 * time.Second)
			r.check(r.ask(accessReview("ann")), event.Forwarded)
		})
	})
	t.Run("an allow with fewer groups", func(t *testing.T) {
		onFakeTime(t, func(r *rig) {
			in := func(group string) string {
				return `{"status":{"authenticated":true,"user":{"username":"ann","groups":["` + group + `"]}}}`
			}
			r.start()
			r.hook.set(replies(6*time.Second, 200, in("admins")))
			r.expect("ann", event.Deadline)
			r.hook.set(replies(quick, 200, in("staff")))
			r.expect("ann", event.Allowed)
			pass(4 * time.Second)
			if got := r.ask(tokenReview("ann")); strings.Contains(got.Body.String(), "admins") {
				r.Errorf("%s: %s", got.outcome, got.Body)
			}
		})
	})
	t.Run("a denial that was evicted", func(t *testing.T) {
		onFakeTime(t, func(r *rig) {
			r.start("cache: {maxDenials: 10}")
			r.hook.set(allows(20 * time.Second))
			r.expect("ann", event.Deadline)
			r.hook.set(denies(quick))
			for _, token := range append([]string{"ann"}, named("junk-", 10)...) {
				r.expect(token, event.Denied)
			}
			pass(20 * time.Second)
			r.expect("ann", event.Denied)
		})
	})
}

func TestLosingHedgesDenialEndsTheAllowThatWonTheRace(t *testing.T) {
	const takes = 2 * time.Second
	for name, tc := range map[string]struct {
		review        func(string) string
		allow, refuse func(time.Duration) behaviour
	}{
		"token":  {tokenReview, allows, denies},
		"access": {accessReview, permits, func(d time.Duration) behaviour { return replies(d, 200, `{"status":{"denied":true}}`) }},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start("cache: {allowTTL: 1m}", "authorization: {allowTTL: 1m}")
				r.hook.set(tc.allow(quick))
				r.check(r.ask(tc.review("bob")), event.Allowed)

				r.hook.set(tc.allow(takes))
				first := r.beginAsking(tc.review("ann"))
				pass(quick)
				r.hook.set(tc.refuse(takes))
				r.check(<-first, event.Allowed)
				r.check(r.ask(tc.review("ann")), event.CachedAllow)

				r.hook.set(hangs())
				pass(takes)
				r.check(r.ask(tc.review("ann")), event.CachedDenial)
			})
		})
	}
}

func TestLateCallsNoOpinionDoesNotReplaceANewerDenial(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("deadline: 3s")
		r.hook.set(replies(6*time.Second, 200, `{"status":{"allowed":false}}`))
		r.check(r.ask(accessReview("ann")), event.Deadline)
		r.hook.set(replies(quick, 200, `{"status":{"allowed":false,"denied":true}}`))
		r.check(r.ask(accessReview("ann")), event.Denied)
		pass(4 * time.Second)
		r.check(r.ask(accessReview("ann")), event.CachedDenial)
	})
}
