package proxy

import (
	"strings"
	"testing"
	"time"
)

func TestLostCallsDenialDoesNotEndANewerAllow(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start(r.canarySetting())
		pass(time.Second)
		r.hook.set(allows(quick).except("ann", denies(12*time.Second)))
		r.expect("ann", OutcomeDeadline)
		r.hook.set(allows(quick))
		pass(time.Second)
		r.expect("ann", OutcomeAllowed)
		pass(9 * time.Second)
		r.expect("ann", OutcomeCachedAllow)
	})
}

func TestLostCallsAllowDoesNotReplaceANewerVerdict(t *testing.T) {
	t.Run("a denial with an evaluationError", func(t *testing.T) {
		onFakeTime(t, func(r *rig) {
			r.start("authorization: {allowTTL: 1m}")
			r.hook.set(permits(6 * time.Second))
			r.check(r.ask(accessReview("ann")), OutcomeDeadline)
			r.hook.set(replies(quick, 200, `{"status":{"allowed":false,"denied":true,"evaluationError":"role not found"}}`))
			r.check(r.ask(accessReview("ann")), OutcomeForwarded)
			pass(4 * time.Second)
			r.check(r.ask(accessReview("ann")), OutcomeForwarded)
		})
	})
	t.Run("an allow with fewer groups", func(t *testing.T) {
		onFakeTime(t, func(r *rig) {
			in := func(group string) string {
				return `{"status":{"authenticated":true,"user":{"username":"ann","groups":["` + group + `"]}}}`
			}
			r.start()
			r.hook.set(replies(6*time.Second, 200, in("admins")))
			r.expect("ann", OutcomeDeadline)
			r.hook.set(replies(quick, 200, in("staff")))
			r.expect("ann", OutcomeAllowed)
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
			r.expect("ann", OutcomeDeadline)
			r.hook.set(denies(quick))
			for _, token := range append([]string{"ann"}, named("junk-", 10)...) {
				r.expect(token, OutcomeDenied)
			}
			pass(20 * time.Second)
			r.expect("ann", OutcomeDenied)
		})
	})
}

func TestLostCallsNoOpinionDoesNotReplaceANewerDenial(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(replies(6*time.Second, 200, `{"status":{"allowed":false}}`))
		r.check(r.ask(accessReview("ann")), OutcomeDeadline)
		r.hook.set(replies(quick, 200, `{"status":{"allowed":false,"denied":true}}`))
		r.check(r.ask(accessReview("ann")), OutcomeDenied)
		pass(4 * time.Second)
		r.check(r.ask(accessReview("ann")), OutcomeCachedDenial)
	})
}
