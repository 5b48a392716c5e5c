package worlds

import (
	"fmt"
	"slices"
	"time"
)

const (
	// IncidentWorkers is the number of the webhook's synchronous workers.
	IncidentWorkers = 13
	// IncidentStall is how long one is stuck on a call to a backend that is down.
	IncidentStall = 12 * time.Second

	incidentLasts = 30 * time.Second
)

// incident is 100 nodes that each ask once a second, 2 new users a second, and from
// Start on 30 bad tokens a second. No cap is set.
func incident(name, story string, lasts time.Duration, looks ...Look) World {
	const start, afterwards = 3 * time.Second, 4 * time.Second
	until := (start + lasts + afterwards).Seconds()
	w := World{
		Name: "incident-" + name, Story: story, Start: start, End: start + lasts,
		Replicas: replicasOf(1, IncidentWorkers), Median: 2 * quick, TokenTTL: 2 * time.Second, Leaves: 10 * time.Second, Settings: shortAllowTTL(),
		Streams:  []Stream{steady(Regulars, 100, until).repeating(100), steady(Users, 2, until).trying(3, time.Second)},
		Targets:  []Target{Regulars.Failing().is(0), Culprits.decided(Granted).is(0), Culprits.Wait(100).atMost(3.5)},
		Premises: []Target{PeakCalls().atLeast(100)},
	}
	for _, look := range looks {
		w.Streams = append(w.Streams, steady(Culprits, 30/float64(len(looks)), lasts.Seconds()).after(start).bad(look))
	}
	return w
}

func outageOf(name string, lasts time.Duration) World {
	w := incident(name, fmt.Sprintf("for %v, every token is denied after %v", lasts, IncidentStall), lasts, ServiceAccount, Login)
	w.Outage, w.Faults = true, []Fault{{From: w.Start, To: w.End, Wait: IncidentStall, Reply: Deny}}
	w.Targets = append(w.Targets, Regulars.Wait(90).atMost(0.1), Recovery().atMost(1.5), PeakInOutage().atMost(2*IncidentWorkers))
	return w
}

func floodOf(name, story string, look Look, cost time.Duration, logins Target) World {
	w := incident(name, fmt.Sprintf("%s, each denied after %v", story, cost), incidentLasts, look)
	w.Faults = []Fault{{Group: Culprits, Wait: cost, Reply: Deny}}
	w.Targets = append(w.Targets, Regulars.Wait(99).atMost(0.25), logins)
	return w
}

// Incident returns the incident's three scenarios.
func Incident() []World {
	return []World{
		outageOf("outage", incidentLasts),
		floodOf("accounts", "service account tokens", ServiceAccount, IncidentStall, Users.Failing().atMost(2)),
		floodOf("junk", "junk that looks like logins", Login, 2*time.Second, Users.NeverIn().atMost(2)),
	}
}

// incidentVariants are the same under other settings and timings.
func incidentVariants() (all []World) {
	for _, w := range Incident() {
		// The burst raises the limit just before the trouble, and its own peak is no fault.
		primed := w
		primed.Name, primed.Story = w.Name+"-after-burst", w.Story+", just after 200 logins at once"
		primed.Streams = slices.Concat(w.Streams, []Stream{atOnce(200).after(w.Start - time.Second)})
		primed.Targets = slices.DeleteFunc(slices.Clone(w.Targets), func(t Target) bool { return t.Name == PeakInOutage().Name })
		all = append(all, w.capped(IncidentWorkers), primed)
	}
	// How soon the end is seen depends on where in a round of stalls it falls.
	for lasts := 2 * IncidentStall; lasts < 3*IncidentStall; lasts += IncidentStall / 5 {
		all = append(all, outageOf(fmt.Sprint("outage-", lasts), lasts))
	}
	long := outageOf("outage-long", 145*time.Second)
	long.Story, long.TokenTTL = long.Story+", which outlasts kube-apiserver's default cache TTL", 2*time.Minute

	staleFirst := outageOf("outage-stale-at-once", incidentLasts)
	staleFirst.Story, staleFirst.Settings.Webhook = staleFirst.Story+", with staleAfter: 0s", []string{"cache: {allowTTL: 5s, staleAfter: 0s}"}
	staleFirst.Targets = append(staleFirst.Targets, Regulars.Wait(99).atMost(0.05))

	repeating := floodOf("repeating", "200 service account tokens that repeat", ServiceAccount, IncidentStall, Users.Failing().atMost(2))
	repeating.Streams[len(repeating.Streams)-1].Pool = 200
	return append(all, long, staleFirst, repeating,
		floodOf("junk-family", "junk of another family than the logins", Junk, 2*time.Second, Users.Failing().atMost(10)))
}
