package proxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// amongThree starts a proxy before three replicas, of which replicaB is the one to fall ill.
func (r *rig) amongThree(settings ...string) {
	r.replicas = []string{replicaA, replicaB, "10.0.0.3:5000"}
	r.start(settings...)
}

func atB(q question) bool { return q.replica == replicaB }

// steadily sends a review every so often, whatever became of the last, and counts the outcomes.
func (r *rig) steadily(n int, every time.Duration, send func(i int) <-chan result) map[event.Outcome]int {
	var results []<-chan result
	for i := range n {
		results = append(results, send(i))
		pass(every)
	}
	outcomes := map[event.Outcome]int{}
	for _, got := range results {
		outcomes[(<-got).outcome]++
	}
	return outcomes
}

func TestSickReplicaIsNotBelieved(t *testing.T) {
	for name, tc := range map[string]struct {
		after          time.Duration
		canary, oneTry bool
		mayLose        int
	}{
		// Until it has denied three in a row, nothing tells it from a wave of revocations.
		"at once":                                   {after: quick, mayLose: 5},
		"at once, with a canary":                    {after: quick, canary: true},
		"late, with no second attempt":              {after: 12 * time.Second, oneTry: true},
		"late, with a canary and no second attempt": {after: 12 * time.Second, canary: true, oneTry: true},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				settings := []string{"cache: {allowTTL: 5s}"}
				if tc.canary {
					settings = append(settings, r.canarySetting())
				}
				if tc.oneTry {
					r.upstream = []string{"attempts: 1"}
				}
				r.amongThree(settings...)
				nodes := named("node-", 200)
				r.signIn(nodes...)
				r.hook.set(allows(quick).unless(atB, denies(tc.after)))
				got := r.steadily(1000, 50*time.Millisecond, func(i int) <-chan result { return r.beginAsking(tokenReview(nodes[i%len(nodes)])) })
				if lost := 1000 - got[event.Allowed] - got[event.StaleAllow] - got[event.CachedAllow]; lost > tc.mayLose {
					r.Errorf("%d reviews of nodes were lost: %v", lost, got)
				}
			})
		})
	}
}

func TestReplicaThatIsFirstToDenyARevokedTokenStaysInService(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.replicas = []string{replicaA, replicaB}
		r.start()
		r.hook.set(allows(quick).unless(func(q question) bool { return atB(q) && strings.HasPrefix(q.token, "revoked") }, denies(quick)))
		for _, token := range slices.Concat(named("before-", 4), named("revoked-", 6), named("after-", 4)) {
			r.ask(tokenReview(token))
			for _, replica := range r.status().Replicas {
				if !replica.State.Is(breaker.InService) {
					r.Fatalf("%s is %s after %s", replica.Address, replica.State, token)
				}
			}
		}
	})
}

func TestAdmissionGoesToAnotherReplicaOnlyIfItWasNotTaken(t *testing.T) {
	for name, tc := range map[string]struct {
		fallIll     func(r *rig)
		least, most int
	}{
		"one refuses connections": {func(r *rig) { r.hook.setStopped(replicaB, true) }, 0, 0},
		"one hangs":               {func(r *rig) { r.hook.set(permits(quick).unless(atB, hangs())) }, 1, 10},
		"one answers 500":         {func(r *rig) { r.hook.set(permits(quick).unless(atB, errs(500))) }, 1, 10},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.amongThree()
				r.hook.set(permits(quick))
				tc.fallIll(r)
				got := r.steadily(200, 100*time.Millisecond, func(i int) <-chan result {
					return r.begin(post(r.Context(), "/?timeout=10s", admissionBy(fmt.Sprint("user-", i), "object")))
				})
				if lost := 200 - got[event.Forwarded]; lost < tc.least || lost > tc.most || r.hook.used().calls != 200 {
					r.Errorf("%d calls for 200 reviews, which ended as %v", r.hook.used().calls, got)
				}
			})
		})
	}
}

func TestChangingTheReplicasLosesNoVerdict(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.amongThree()
		r.expect("ann", event.Allowed)
		r.replicas = []string{"10.0.0.9:5000"}
		r.reload()
		r.expect("ann", event.CachedAllow)
		for _, token := range named("user-", 4) {
			r.expect(token, event.Allowed)
		}
		if got := r.hook.usedAt("10.0.0.9:5000").calls; got != 4 {
			r.Errorf("the new replica had %d of the 4 calls since the reload", got)
		}
	})
}
