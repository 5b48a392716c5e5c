package proxy

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// TestIncident replays the benchmark in test/incident on fake time, with its targets.
func TestIncident(t *testing.T) {
	t.Parallel()
	checkLoads(t, incidentLoads())
}

const (
	syncWorkers = 13
	// incidentStall is how long a worker is stuck on a call to a backend that is down.
	incidentStall = 12 * time.Second
	// defaultGrowTo bounds the calls at a replica when no cap is set.
	defaultGrowTo = 256

	nodes group = "nodes"

	recovery  = "seconds from the end of the outage to the first login"
	burstPeak = "most calls at once in the burst"
)

// incident is 100 nodes that each ask once a second, 30 bad tokens a second and
// 2 new users a second, before a webhook with synchronous workers.
type incident struct {
	webhook  behaviour
	badToken func(i int) string
	lasts    time.Duration
	// outage marks a webhook that recovers at the end, and afterBurst an incident
	// that begins as soon as a burst of logins is in.
	outage, afterBurst bool
}

func accountToken(i int) string {
	return jwt(fmt.Sprintf(`{"sub":"system:serviceaccount:default:app-%d","kubernetes.io":{"namespace":"default"}}`, i), "bad")
}

func junkToken(i int) string { return fmt.Sprint("bad-", i) }

func mixedToken(i int) string { return []func(int) string{accountToken, junkToken}[i%2](i) }

func denyingBadTokens(after time.Duration) behaviour {
	return allows(quick).unless(func(q question) bool { return strings.Contains(q.token, "bad") }, denies(after))
}

func incidentLoads() []load {
	anyScenario := []target{nodes.decided(granted).is(100), culprits.decided(granted).is(0), culprits.wait(100).atMost(3500)}
	outage := []target{nodes.wait(90).under(100), culprits.wait(50).under(100), figure(recovery).atMost(2.5)}
	var loads []load
	for _, setup := range []struct {
		name       string
		settings   []string
		afterBurst bool
		targets    []target
	}{
		{"a cap of 13", capOf(syncWorkers), false, []target{peakCalls().atMost(syncWorkers)}},
		{"no cap", nil, false, []target{peakCalls().atMost(defaultGrowTo)}},
		{"no cap, after a burst", nil, true, []target{peakCalls().atMost(defaultGrowTo), figure(burstPeak).atLeast(9)}},
	} {
		add := func(name string, in incident, targets ...target) {
			in.afterBurst = setup.afterBurst
			l := load{
				name: setup.name + "/" + name, settings: append([]string{"cache: {allowTTL: 5s}"}, setup.settings...),
				webhook: func(c *cluster) behaviour {
					c.hook.setWorkers(syncWorkers)
					c.api.tokenTTL = 2 * time.Second
					return allows(quick)
				},
				play: in.play, targets: slices.Concat(anyScenario, setup.targets, targets),
			}
			if setup.settings != nil && in.lasts == 30*time.Second {
				l.noProxy = []target{nodes.wait(90).atLeast(10_000), peakCalls().atLeast(100)}
			}
			loads = append(loads, l)
		}
		add("service accounts", incident{webhook: denyingBadTokens(incidentStall), badToken: accountToken, lasts: 30 * time.Second},
			nodes.wait(99).under(250), users.failing().atMost(2))
		add("junk", incident{webhook: denyingBadTokens(2 * time.Second), badToken: junkToken, lasts: 30 * time.Second},
			nodes.wait(99).under(250), users.neverIn().atMost(2))
		// How soon the end is seen depends on where in a round of stalls it falls.
		for lasts := 2 * incidentStall; lasts < 3*incidentStall; lasts += incidentStall / 10 {
			add(fmt.Sprint("an outage of ", lasts), incident{webhook: denies(incidentStall), badToken: mixedToken, lasts: lasts, outage: true}, outage...)
		}
	}
	return loads
}

func (in incident) play(c *cluster) {
	node := func(i int) query { return loginOf(fmt.Sprint("system:node:node-", i%100)) }
	c.atOnce(5, func(lane int) {
		for i := lane; i < 100; i += 5 {
			c.once("nodes, beforehand", node(i))
		}
	})
	c.callers.Wait()
	if in.afterBurst {
		c.atOnce(400, func(i int) { c.once("the burst", loginOf(fmt.Sprint("early-", i))) })
		c.callers.Wait()
		c.record(burstPeak, float64(c.hook.mostAtOnce()))
	}

	c.hook.set(in.webhook)
	end := c.elapsed() + in.lasts
	// After an outage the load goes on for a while, as it would in life, and only
	// the first login counts.
	lasts, recovered := in.lasts, sync.Once{}
	if in.outage {
		lasts += 4 * time.Second
	}
	counted := func(g group) group { return map[bool]group{true: g, false: "afterwards"}[c.elapsed() < end] }
	c.steadily(100, lasts, func(i int) { c.once(counted(nodes), node(i)) })
	c.steadily(30, lasts, func(i int) { c.once(counted(culprits), loginOf(in.badToken(i))) })
	c.steadily(2, lasts, func(i int) {
		if c.insist(counted(users), newLogin(i), 3, time.Second) && in.outage {
			recovered.Do(func() { c.record(recovery, (c.elapsed() - end).Seconds()) })
		}
	})
	time.Sleep(in.lasts)
	if in.outage {
		c.hook.set(denyingBadTokens(quick))
	}
}
