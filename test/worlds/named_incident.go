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
)

// incident is 100 nodes that each ask once a second, 2 new users a second, and from
// Start on 30 bad tokens a second.
func incident(name, story string, lasts time.Duration, looks ...Look) World {
	const start, afterwards = 3 * time.Second, 4 * time.Second
	until := (start + lasts + afterwards).Seconds()
	w := World{
		Name: "incident-" + name, Story: story,
		Replicas: replicasOf(1, IncidentWorkers), Median: quick, TokenTTL: 2 * time.Second, Start: start, End: start + lasts,
		Settings: Settings{Webhook: []string{"cache: {allowTTL: 5s}"}},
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
	w := incident(name, fmt.Sprintf("for %v, every token is denied after %v", lasts, IncidentStall), lasts, ServiceAccount, Junk)
	w.Outage, w.Faults = true, []Fault{{From: w.Start, To: w.End, Wait: IncidentStall, Reply: Deny}}
	w.Targets = append(w.Targets, Regulars.Wait(90).atMost(0.1), recovery().atMost(1.5), PeakCalls().atMost(2*IncidentWorkers))
	return w
}

// Incident returns the three scenarios of the incident, with no cap set.
func Incident() []World {
	const lasts = 30 * time.Second
	accounts := incident("accounts", "expired service account tokens each hold a worker for 12 s", lasts, ServiceAccount)
	accounts.Faults = []Fault{{Group: Culprits, Wait: IncidentStall, Reply: Deny}}
	accounts.Targets = append(accounts.Targets, Regulars.Wait(99).atMost(0.25), Users.Failing().atMost(2))
	junk := incident("junk", "junk tokens each hold a worker for 2 s", lasts, Junk)
	junk.Faults = []Fault{{Group: Culprits, Wait: 2 * time.Second, Reply: Deny}}
	junk.Targets = append(junk.Targets, Regulars.Wait(99).atMost(0.25), Users.neverIn().atMost(2))
	return []World{accounts, junk, outageOf("outage", lasts)}
}

func incidentWorlds() []World {
	all := Incident()
	for _, w := range Incident() {
		capped, primed := w, w
		capped.Name, capped.Story, capped.Settings.MaxConcurrent = w.Name+"-cap", w.Story+", with a cap of 13", IncidentWorkers
		capped.Targets = slices.Concat(w.Targets, []Target{PeakCalls().atMost(IncidentWorkers)})
		// The burst raises the limit just before the trouble, and its own peak is no fault.
		primed.Name, primed.Story = w.Name+"-after-burst", w.Story+", just after 400 logins at once"
		primed.Streams = slices.Concat(w.Streams, []Stream{atOnce(400).after(w.Start - time.Second)})
		primed.Targets = slices.DeleteFunc(slices.Clone(w.Targets), func(t Target) bool { return t.Name == PeakCalls().Name })
		all = append(all, capped, primed)
	}
	// How soon the end is seen depends on where in a round of stalls it falls.
	for lasts := 2 * IncidentStall; lasts < 3*IncidentStall; lasts += 2400 * time.Millisecond {
		all = append(all, outageOf(fmt.Sprint("outage-", lasts), lasts))
	}
	return all
}
