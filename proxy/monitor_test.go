package proxy

import (
	"fmt"
	"testing"
	"time"
)

func (r *rig) expectCondition(name ConditionType, want ConditionStatus) {
	r.Helper()
	conditions := r.status().Conditions
	for _, c := range conditions {
		if c.Type == name && c.Status == want {
			return
		}
	}
	r.Fatalf("%s is not %s: %+v", name, want, conditions)
}

func TestIdleWebhookIsCheckedWithoutAReview(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.hook.setDown(true)
		r.start()
		r.expectCondition(ConditionConnects, ConditionProgressing)
		pass(20 * time.Second)
		r.expectCondition(ConditionConnects, ConditionFalse)
		r.hook.setDown(false)
		pass(6 * time.Second)
		r.expectCondition(ConditionConnects, ConditionTrue)
		r.expectCondition(ConditionAnswers, ConditionUnknown)
		r.hook.setDown(true)
		pass(35 * time.Second)
		r.expectCondition(ConditionConnects, ConditionFalse)
		r.expectCalls("", 0)
	})
}

func TestOurOwnShedsCountAgainstNobody(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("limits: {maxConcurrent: 1, maxQueue: 0}")
		r.hook.set(allows(2 * time.Second))
		for i := range 10 {
			served := r.beginAsking(tokenReview(fmt.Sprint("user-", i)))
			r.expect(fmt.Sprint("shed-", i), OutcomeQueueFull)
			r.check(<-served, OutcomeAllowed)
			r.expect(fmt.Sprint("user-", i), OutcomeCachedAllow)
			r.expectCondition(ConditionAnswers, ConditionTrue)
		}
		if n := r.logged("began to go without"); n != 1 {
			r.Errorf("ten sheds in a row were logged %d times, want once", n)
		}
	})
}
