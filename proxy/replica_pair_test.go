package proxy

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

const replicaA, replicaB = "10.0.0.1:5000", "10.0.0.2:5000"

func TestReplicaThatDeniesEveryTokenIsFoundOut(t *testing.T) {
	for name, between := range map[string]func(r *rig, i int){
		"alone": func(*rig, int) {},
		"beside expired tokens": func(r *rig, i int) {
			r.ask(tokenReview(fmt.Sprint("expired-", 2*i)))
			r.ask(tokenReview(fmt.Sprint("expired-", 2*i+1)))
		},
		"beside access reviews": func(r *rig, i int) {
			r.ask(accessTo("bob", 2*i))
			r.ask(accessTo("bob", 2*i+1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.replicas = []string{replicaA, replicaB}
				r.start()
				nodes := named("node-", 200)
				r.signIn(nodes...)
				r.hook.set(allows(quick).except("expired", denies(quick)).
					unless(func(q question) bool { return q.replica == replicaB }, denies(quick)).
					unless(about("SubjectAccessReview"), permits(quick)))
				denied := 0
				for i, node := range nodes {
					if r.ask(tokenReview(node)).outcome == event.Denied {
						denied++
					}
					between(r, i)
					pass(100 * time.Millisecond)
				}
				if r.Logf("%d of 200 good tokens were denied", denied); denied > 5 {
					r.Fail()
				}
			})
		})
	}
}

func TestSuspectDoesNotGiveItsOwnSecondOpinion(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.replicas = []string{replicaA, replicaB}
		r.start()
		nodes := named("node-", 6)
		r.signIn(nodes...)
		var denials atomic.Int32
		r.hook.set(func(q question) reaction {
			switch {
			case atB(q):
				denials.Add(1)
				return denies(quick)(q)
			case denials.Load() >= 3:
				return allows(2 * time.Second)(q)
			}
			return allows(quick)(q)
		})
		for _, node := range nodes {
			before := denials.Load()
			if got := r.ask(tokenReview(node)); before == 2 && denials.Load() > 2 && got.outcome != event.Allowed {
				r.Errorf("%s was %s after %d denials by the suspect, while the other was about to allow it", node, got.outcome, denials.Load()-before)
			}
		}
	})
}

func TestHedgeWithNowhereToGoHoldsUpNobody(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.replicas = []string{replicaA, replicaB}
		r.start()
		r.hook.setStopped(replicaB, true)
		r.hook.set(permits(quick).unless(about(`"r-999"`), permits(time.Hour)))
		for i := range 20 {
			r.check(r.ask(accessTo("ann", i)), event.Allowed)
		}
		r.beginAsking(accessTo("ann", 999))
		pass(150 * time.Millisecond)
		if got := r.ask(accessTo("ann", 100)); got.outcome != event.Allowed || got.took > 100*time.Millisecond {
			r.Errorf("the user's next review was %s after %s", got.outcome, got.took)
		}
	})
}

func TestHealthyReplicasAllowsDoNotDisarmARenewedCanary(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.replicas = []string{replicaA, replicaB}
		r.start(r.canarySetting())
		nodes := named("node-", 40)
		r.signIn(nodes...)
		r.hook.set(allows(quick).unless(func(q question) bool { return q.replica == replicaB }, denies(quick)))
		for shift := range 2 {
			r.reload(r.tokenFileSetting("canary", fmt.Sprint("renewed-", shift)))
			pass(100 * time.Millisecond)
			if !r.parts().Canary.Proven() {
				break // it was first asked at the sick replica
			}
		}
		for _, node := range nodes {
			if got := r.ask(tokenReview(node)); got.outcome == event.Denied || !r.parts().Canary.Armed() {
				r.Fatalf("%s was %s, and the canary is armed: %t", node, got.outcome, r.parts().Canary.Armed())
			}
		}
	})
}

func TestListingTheWebhookAsAReplicaKeepsItsCap(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.host = replicaA
		r.start("limits: {maxConcurrent: 4}")
		r.hook.set(permits(20 * time.Second))
		for i := range 4 {
			r.beginAsking(accessTo(fmt.Sprint("user-", i), i))
		}
		r.replicas = []string{replicaA}
		r.reload("limits: {maxConcurrent: 4}")
		for i := range 4 {
			r.beginAsking(accessTo(fmt.Sprint("other-", i), i))
		}
		if got := r.hook.usedAt(replicaA).peak; got > 4 {
			r.Errorf("the webhook had %d calls at once", got)
		}
	})
}
