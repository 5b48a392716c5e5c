package proxy

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// TestObservingPredictsEnforcing plays each load of an ordinary day both ways, with
// its own settings and with a cap that is too small.
func TestObservingPredictsEnforcing(t *testing.T) {
	t.Parallel()
	loads := slices.DeleteFunc(ordinaryLoads(), func(l load) bool { return l.route == observing })
	for _, l := range busyLoads()[4:6] {
		l.name, l.settings = l.name+", lowered to 2", capOf(2)
		loads = append(loads, l)
	}
	for _, l := range loads {
		t.Run(l.name, func(t *testing.T) {
			// A client that tries again as soon as it fails sends more reviews the faster they
			// fail, which no shadow can know. There, only the other users' failures compare.
			closedLoop := strings.HasPrefix(l.name, "one token always") || strings.HasSuffix(l.name, "retry tokens that get a 500")
			var failed, predicted float64
			l.run(t, enforcing, func(c *cluster) {
				var all, without uint64
				now := c.proxy.current()[0].snapshot().Now
				for labels, n := range now.Reviews {
					if all += n; slices.Contains(event.Failures(), labels.Outcome) {
						without += n
					}
				}
				if failed = 100 * float64(without) / float64(all); closedLoop {
					failed = users.failing().value(c)
				}
			})
			l.run(t, observing, func(c *cluster) {
				pass(10 * time.Second)
				now := c.proxy.current()[0].snapshot().Now
				if predicted = 100 * float64(now.Observed.WouldFail) / float64(now.Observed.Reviews); closedLoop {
					predicted = 100 * float64(now.Observed.WouldFailMore) / float64(len(c.tries[users]))
				}
			})
			if t.Logf("enforcing failed %.1f%%, and observing predicted %.1f%%", failed, predicted); !(math.Abs(failed-predicted) <= 3) {
				t.Fail()
			}
		})
	}
}
