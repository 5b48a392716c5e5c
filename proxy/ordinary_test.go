package proxy

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// TestOrdinaryDay holds the proxy to its promise never to be worse than no proxy.
// With -v it prints every figure.
func TestOrdinaryDay(t *testing.T) {
	t.Parallel()
	checkLoads(t, ordinaryLoads())
}

func ordinaryLoads() []load {
	return slices.Concat(busyLoads(), hangingLoads(), erringLoads(), poisonedLoads(), greedyLoads())
}

const (
	// users are the clients who do nothing wrong.
	users group = "users"
	// culprits are those whose reviews the webhook cannot answer, or who send too many.
	culprits group = "culprits"
)

func noneFail() []target { return []target{users.failing().is(0)} }

func capOf(n int) []string { return []string{fmt.Sprintf("limits: {maxConcurrent: %d}", n)} }

func newLogin(i int) query  { return loginOf(fmt.Sprint("user-", i)) }
func newAccess(i int) query { return accessBy(fmt.Sprint("system:node:node-", i), i) }
func newCreate(i int) query { return createBy(fmt.Sprint("user-", i), "/", i) }

func burstOf(n int, review func(int) query) func(*cluster) {
	return func(c *cluster) { c.atOnce(n, func(i int) { c.once(users, review(i)) }) }
}

func streamOf(perSecond int, lasts time.Duration, review func(int) query) func(*cluster) {
	return func(c *cluster) { c.steadily(perSecond, lasts, func(i int) { c.once(users, review(i)) }) }
}

// busyLoads have a healthy webhook.
func busyLoads() []load {
	burst := func(name string, review func(int) query) load {
		return load{name: name, webhook: always(grants(usual)), play: burstOf(1000, review), targets: noneFail(), noProxy: noneFail()}
	}
	return []load{
		burst("1000 logins at once", newLogin),
		burst("1000 access reviews at once", newAccess),
		burst("1000 creates at once by one user", func(i int) query { return createBy("job-controller", "/", i) }),
		{
			name: "5000 nodes start within 20 s", webhook: always(grants(usual)),
			play: func(c *cluster) {
				c.steadily(250, 20*time.Second, func(i int) { c.insist(users, newLogin(i), 10, time.Second) })
			},
			targets: append(noneFail(), users.doneAfter().atMost(1.1*20.1)),
			noProxy: append(noneFail(), users.doneAfter().between(20, 20.1)),
		},
		{
			name: "600 at once with a cap of 10", settings: capOf(10),
			webhook: always(grants(15 * time.Millisecond)), play: burstOf(600, newLogin),
			targets: append(noneFail(), peakCalls().atMost(10)), noProxy: noneFail(),
		},
		{
			name: "27 logins a second with a cap of 4", settings: capOf(4),
			webhook: always(grants(usual)), play: streamOf(27, 20*time.Second, newLogin),
			targets: append(noneFail(), peakCalls().atMost(4)), noProxy: noneFail(),
		},
		{
			name: "an allow after 2.5 s under a time-out of 3 s", webhook: always(grants(2500 * time.Millisecond)),
			play: func(c *cluster) {
				q := newAccess(0)
				q.timeout = 3 * time.Second
				c.once(users, q)
			},
			targets: noneFail(), noProxy: noneFail(),
		},
	}
}

func hangingLoads() []load {
	// The reviews whose first call is the one to stall are set apart, so what is
	// left is what fails beyond that share.
	some := func(name string, percent float64, wrong behaviour, lost float64) load {
		return load{
			name: name, webhook: sometimes(percent, wrong),
			play: func(c *cluster) {
				c.steadily(20, 3*time.Minute, func(i int) {
					q := newLogin(i)
					c.once(map[bool]group{true: culprits, false: users}[luck(q.body, 0) < percent], q)
				})
			},
			targets: []target{users.failing().atMost(0.5)},
			noProxy: append(noneFail(), culprits.failing().is(lost)),
		}
	}
	const blipEnds = 6 * time.Second
	retryWorks := []target{users.neverIn().is(0)}
	return []load{
		some("1% of calls hang", 1, hangs(), 100),
		some("5% of calls hang", 5, hangs(), 100),
		some("5% of calls take 8 s", 5, grants(8*time.Second), 0),
		{
			name: "every call hangs for 1 s",
			webhook: func(c *cluster) behaviour {
				return grants(usual).unless(c.during(blipEnds-time.Second, blipEnds), hangs())
			},
			play:    streamOf(20, 30*time.Second, newLogin),
			targets: []target{users.failingAfter(blipEnds).atMost(3 + 2)},
			noProxy: []target{users.failingAfter(blipEnds).is(0), users.failing().between(3, 4)},
		},
		{
			name: "an access review is lost once", webhook: onAttempt(0, hangs()),
			play:    func(c *cluster) { c.insist(users, newAccess(0), 2, time.Second) },
			targets: retryWorks, noProxy: append(retryWorks, users.failing().is(100)),
		},
		{
			// kube-apiserver waits 30 s for each, so 9,000 are held at once.
			name: "300 stalling tokens a second", route: observing,
			webhook: always(grants(usual).except("stalling", hangs())),
			play: func(c *cluster) {
				c.steadily(300, 30*time.Second, func(i int) { c.once(culprits, loginOf(fmt.Sprint("stalling-", i))) })
				streamOf(5, 30*time.Second, newLogin)(c)
			},
			targets: noneFail(), noProxy: noneFail(),
		},
	}
}
