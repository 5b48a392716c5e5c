package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// TestSickReplicaIsNotBelieved has a replica that denies everyone, beside two that are well.
func TestSickReplicaIsNotBelieved(t *testing.T) {
	t.Parallel()
	denying := func(name string, after time.Duration, canary bool, upstream []string, targets ...target) load {
		l := load{name: name, upstream: append(listingReplicas(), upstream...), targets: targets, settings: []string{"cache: {allowTTL: 5s}"}}
		l.webhook = func(c *cluster) behaviour {
			c.api.tokenTTL = 2 * time.Second
			return grants(usual)
		}
		l.play = func(c *cluster) {
			c.steadily(50, 60*time.Second, func(i int) { c.once(nodes, loginOf(fmt.Sprint("node-", i%500))) })
			time.Sleep(10 * time.Second)
			c.afflict(true, denies(after))
		}
		if canary {
			l.settings = append(l.settings, (&rig{T: t}).canarySetting())
		}
		return l
	}
	checkLoads(t, []load{
		// Until it has denied three in a row, nothing tells it from a wave of revocations.
		denying("at once", usual, false, nil, nodes.failing().atMost(100*5.0/3000)),
		denying("at once, with a canary", usual, true, nil, nodes.failing().is(0)),
		denying("late, with no second attempt", incidentStall, false, []string{"attempts: 1"}, nodes.failing().is(0)),
		denying("late, with a canary and no second attempt", incidentStall, true, []string{"attempts: 1"}, nodes.failing().is(0)),
	})
}

func TestAdmissionGoesToAnotherReplicaOnlyIfItWasNotTaken(t *testing.T) {
	t.Parallel()
	const calls = "calls for each review"
	creating := func(name string, fallIll func(*cluster), targets ...target) load {
		return load{
			name: name, upstream: listingReplicas(), webhook: always(grants(usual)), targets: append(targets, figure(calls).is(1)),
			play: func(c *cluster) {
				fallIll(c)
				streamOf(10, 20*time.Second, newCreate)(c)
				c.callers.Wait()
				c.record(calls, float64(c.hook.used().calls)/200)
			},
		}
	}
	checkLoads(t, []load{
		creating("one refuses connections", func(c *cluster) { c.hook.setStopped(sickReplica, true) }, users.failing().is(0)),
		creating("one hangs", func(c *cluster) { c.afflict(true, hangs()) }, users.failing().between(0.5, 5)),
		creating("one answers 500", func(c *cluster) { c.afflict(true, errs(500)) }, users.failing().between(0.5, 5)),
	})
}

func TestChangingTheReplicasLosesNoVerdict(t *testing.T) {
	load{
		upstream: listingReplicas(), webhook: always(allows(quick)),
		play: func(c *cluster) {
			c.expect("ann", event.Allowed)
			cfg, err := config.Parse("breakwater.yaml", []byte("webhooks: [{upstream: {url: 'http://a.test', replicas: ['10.0.0.9:5000']}}]"))
			if err != nil {
				c.Fatal(err)
			}
			plan, err := prepare(cfg, c.environment())
			if err != nil {
				c.Fatal(err)
			}
			c.proxy.Apply(plan)
			c.expect("ann", event.CachedAllow)
			for i := range 4 {
				c.expect(fmt.Sprint("user-", i), event.Allowed)
			}
		},
	}.run(t, enforcing, func(c *cluster) {
		if got := c.hook.usedAt("10.0.0.9:5000").calls; got != 4 {
			c.Errorf("the new replica had %d of the 4 calls since the reload", got)
		}
	})
}
