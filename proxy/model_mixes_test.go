package proxy

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var mixSeeds = flag.Uint64("model.mixes", 6, "how many seeds TestModelOfPartialFaults runs")

// TestModelOfPartialFaults checks two promises over seeded mixes of small faults:
// that with default settings no review fails for another's fault, a passing error or
// a needless limit, and that under any settings no replica has more calls than its bound.
func TestModelOfPartialFaults(t *testing.T) {
	t.Parallel()
	var loads []load
	for seed := range *mixSeeds {
		m := newMix(seed)
		loads = append(loads, m.withDefaults(), m.withBound(0))
	}
	checkLoads(t, loads)
}

// TestModelOfPartialFaultsCatchesPlantedBugs shows that both checks can fail.
func TestModelOfPartialFaultsCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	starved, oneTry := newMix(2).withDefaults(), newMix(0).withDefaults()
	starved.settings, oneTry.upstream = capOf(2), []string{"attempts: 1"}
	for name, bug := range map[string]struct {
		load
		target int
	}{
		"the limit never grows":   {starved, 0},
		"no error is retried":     {oneTry, 1},
		"the bound is set higher": {newMix(0).withBound(4), 0},
	} {
		t.Run(name, func(t *testing.T) {
			bug.run(t, enforcing, func(c *cluster) {
				if report, met := bug.targets[bug.target].judge(c); met {
					c.Error("the bug went unseen: ", report)
				}
			})
		})
	}
}

// mix is a webhook's small faults, and the traffic that meets them.
type mix struct {
	seed    uint64
	latency time.Duration
	// Of every hundred calls, how many hang, get an error status, and are reset.
	hang, err, reset float64
	// poison is what happens to one token, two users and one path, every time.
	poison behaviour
	// perSecond and poisonPerSecond are rates for each kind of review.
	perSecond, poisonPerSecond int
	burst                      int
	burstAt                    time.Duration
	burstOf                    func(int) query
	cap, growTo                int
}

const (
	mixLasts = 12 * time.Second
	// mixHang ends before upstream.timeout, up to which a call counts against the cap.
	mixHang = 50 * time.Second

	// The clients of a mix, by what the webhook would do with their review alone.
	answered group = "reviews that the webhook answers at once"
	retried  group = "reviews that kube-apiserver's retries would save within the deadline"
)

func newMix(seed uint64) mix {
	r := rand.New(rand.NewPCG(seed, 1))
	some := func(most float64) float64 { return float64(min(r.IntN(3), 1)) * r.Float64() * most }
	m := mix{
		seed: seed, latency: quick + time.Duration(r.Int64N(int64(usual))),
		hang: some(5), err: 2 + some(10), reset: some(5),
		poison:    []behaviour{errs(500), resets(), grants(mixHang), grants(8 * time.Second)}[seed%4],
		perSecond: 2 + r.IntN(15), poisonPerSecond: 1 + r.IntN(8),
		burst: 50 + r.IntN(250), burstAt: time.Duration(r.Int64N(int64(mixLasts))),
		burstOf: []func(int) query{newLogin, newAccess, newCreate}[r.IntN(3)],
		cap:     1 + r.IntN(12),
	}
	if seed%2 == 1 {
		m.growTo = m.cap + r.IntN(12)
	}
	return m
}

type fate int

const (
	fateAnswer fate = iota
	fateHang
	fateError
	fateReset
)

func (m mix) fate(body string, attempt int) fate {
	switch n := luck(fmt.Sprint(m.seed, body), attempt); {
	case n < m.hang:
		return fateHang
	case n < m.hang+m.err:
		return fateError
	case n < m.hang+m.err+m.reset:
		return fateReset
	default:
		return fateAnswer
	}
}

func (m mix) webhook(*cluster) behaviour {
	return byAttempt(func(body string, attempt int) behaviour {
		return []behaviour{grants(m.latency), grants(mixHang), errs([]int{500, 429, 502, 504}[len(body)%4]), resets()}[m.fate(body, attempt)]
	}).unless(about("poison"), m.poison)
}

// groupOf says what a review is owed. kube-apiserver's first three attempts fall
// well within the deadline, and it makes only one at an admission review.
func (m mix) groupOf(q query) group {
	if strings.Contains(q.path+q.body, "poison") {
		return culprits
	}
	for attempt := range 3 {
		switch f := m.fate(q.body, attempt); {
		case f == fateAnswer && attempt == 0:
			return answered
		case f == fateAnswer:
			return retried
		case f == fateHang, q.kind == admission:
			return culprits
		}
	}
	return culprits
}

func (m mix) play(c *cluster) {
	send := func(review func(int) query) func(int) {
		return func(i int) { c.once(m.groupOf(review(i)), review(i)) }
	}
	for _, review := range []func(int) query{newLogin, newAccess, newCreate} {
		c.steadily(m.perSecond, mixLasts, send(review))
	}
	for _, review := range []func(int) query{
		func(int) query { return loginOf("poison") },
		func(i int) query { return accessBy("poison", i) },
		func(i int) query { return createBy("poison", "/", i) },
		func(i int) query { return createBy(fmt.Sprint("user-", i), "/poison", -1-i) },
	} {
		c.steadily(m.poisonPerSecond, mixLasts, send(review))
	}
	time.Sleep(m.burstAt)
	c.atOnce(m.burst, send(func(i int) query { return m.burstOf(1e6 + i) }))
}

func (m mix) withDefaults() load {
	owed := []target{answered.failing().is(0), retried.failing().is(0)}
	return load{
		name: fmt.Sprintf("seed %d with the defaults", m.seed), webhook: m.webhook, play: m.play,
		targets: append(owed, peakCalls().atMost(defaultGrowTo)), noProxy: owed,
	}
}

// withBound sets a cap, on odd seeds room to grow, and on every third seed three
// replicas. The proxy is told of a bound that is higher by excess.
func (m mix) withBound(excess int) load {
	l := load{webhook: m.webhook, play: m.play, settings: capOf(m.cap + excess)}
	if m.growTo > 0 {
		l.settings = []string{fmt.Sprintf("limits: {maxConcurrent: %d, growTo: %d}", m.cap+excess, m.growTo+excess)}
	}
	peak := peakCalls()
	if m.seed%3 == 2 {
		l.upstream, peak = listingReplicas(), peakAtOneReplica()
	}
	bound := max(m.cap, m.growTo)
	l.name, l.targets = fmt.Sprintf("seed %d with a bound of %d", m.seed, bound), []target{peak.between(1, float64(bound))}
	return l
}
