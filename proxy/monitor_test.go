package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status/health"
)

func (r *rig) expectCondition(name health.Type, want health.Status) {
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
		r.expectCondition(health.Connects, health.Progressing)
		pass(20 * time.Second)
		r.expectCondition(health.Connects, health.False)
		r.hook.setDown(false)
		pass(6 * time.Second)
		r.expectCondition(health.Connects, health.True)
		r.expectCondition(health.Answers, health.Unknown)
		r.hook.setDown(true)
		pass(35 * time.Second)
		r.expectCondition(health.Connects, health.False)
		r.expectCalls("", 0)
	})
}

func TestOurOwnShedsCountAgainstNobody(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("limits: {maxConcurrent: 1, maxQueue: 0}")
		r.hook.set(allows(1900 * time.Millisecond))
		for i := range 10 {
			served := r.beginAsking(tokenReview(fmt.Sprint("user-", i)))
			r.expect(fmt.Sprint("shed-", i), event.QueueFull)
			r.check(<-served, event.Allowed)
			r.expect(fmt.Sprint("user-", i), event.CachedAllow)
			r.expectCondition(health.Answers, health.True)
		}
		if n := r.logged("began to go without"); n != 1 {
			r.Errorf("ten sheds in a row were logged %d times, want once", n)
		}
	})
}
