package proxy

import (
	"sync/atomic"
	"testing"
	"time"
)

// TestManyCallsAreLost has more calls hang than growTo could hold until they time out.
func TestManyCallsAreLost(t *testing.T) {
	t.Parallel()
	checkLoads(t, []load{
		{
			name: "5% of calls hang, more than growTo holds", webhook: sometimes(5, hangs()), play: streamOf(150, time.Minute, newLogin),
			targets: []target{users.failing().atMost(5.5)}, noProxy: []target{users.failing().between(4.5, 5.5)},
		}, {
			name: "every third call hangs, as behind a balancer",
			webhook: func(*cluster) behaviour {
				var calls atomic.Int32
				return grants(usual).unless(func(question) bool { return calls.Add(1)%3 == 0 }, hangs())
			},
			play:    streamOf(20, time.Minute, newLogin),
			targets: []target{users.failing().atMost(25)}, noProxy: []target{users.failing().between(30, 36)},
		}, {
			name: "every third token hangs, and is not asked about twice",
			webhook: func(*cluster) behaviour {
				var calls atomic.Int32
				return byAttempt(func(_ string, attempt int) behaviour {
					if attempt > 0 || calls.Add(1)%3 == 0 {
						return hangs()
					}
					return grants(usual)
				})
			},
			play:    streamOf(20, time.Minute, newLogin),
			targets: []target{users.failing().atMost(34), allCalls().atMost(1.02 * 20 * 60)}, noProxy: []target{users.failing().between(30, 36)},
		},
	})
}
