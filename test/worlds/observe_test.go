package worlds

import (
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/status"
)

var predictCount = flag.Uint64("predict-count", 24, "how many drawn worlds to observe")

// Where the webhook has any number of workers, what it does under observation is what
// it would do under the gate. A pool that nothing protects does worse, so there the
// prediction errs toward failure. Users who leave, and lookups that kube-apiserver
// merges, are counted here and not by the proxy, so a few worlds differ.
func TestObservingPredictsEnforcing(t *testing.T) {
	t.Parallel()
	const points = 3
	var agreed, wary uint64
	for seed := range *predictCount {
		w := Wide.World(seed)
		var observed status.Observed
		Simulate(t, w, Contender{Settings: Settings{Observe: true}, Watch: func(_ time.Duration, p *proxy.Proxy) { observed = *p.Status()[0].Observed }})
		enforced, failed := Simulate(t, w, Contender{}), 0
		for _, try := range enforced.Tries {
			if try.Decision == Undecided || try.Decision != Granted && !try.Bad {
				failed++
			}
		}
		percent := 100 / float64(len(enforced.Tries))
		fact, predicted := float64(failed)*percent, float64(observed.WouldFail)*percent
		pool := slices.ContainsFunc(w.Replicas, func(r Replica) bool { return r.Workers > 0 })
		if math.Abs(predicted-fact) <= points {
			agreed++
			continue
		}
		t.Logf("seed %d: %.1f%% failed, and %.1f%% were predicted to: %s", seed, fact, predicted, w.Story)
		if pool && predicted > fact {
			wary++
		}
	}
	t.Logf("of %d worlds, %d agree within %d points, and %d are pools for which it predicted more failures", *predictCount, agreed, points, wary)
	if all := *predictCount; 3*agreed < 2*all || 6*(agreed+wary) < 5*all {
		t.Fail()
	}
}
