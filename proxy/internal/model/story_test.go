package model

import (
	"fmt"
	"time"
)

// saveEvery is how long an allow may take to reach the disk.
const saveEvery = 30 * time.Second

// story is the shape of most ways back for a revoked token. It is allowed, and that is ended while
// something stands in the news's way. An instance then gets a chance to forget, and the webhook fails.
// Each part is drawn apart from the others.
func story(w *world) {
	w.lead = pick(w, w.instances...)
	defer func() { w.lead = nil }()
	mend(w)
	reinstate(w)
	w.sometimes(3, 4, reconnect)

	allow, obstacle := step(allowSomeone), w.drawObstacle()
	if w.oneIn(3) {
		allow, obstacle = obstacle, allow
	}
	allow(w)
	obstacle(w)

	overtaking := w.oneIn(4)
	if overtaking {
		slowCall(w)
	}
	pick(w, revoke, revoke, revoke, revoke, purge, purge, purge, refuse, changeGroups, incident, recovery, twist)(w)
	if overtaking {
		reviewEverywhere(w)
		wait(w)
	}

	w.sometimes(1, 3, restart)
	w.sometimes(1, 3, twist)
	w.sometimes(1, 4, outlive)
	if len(w.instances) > 1 && !w.oneIn(4) {
		reconnect(w)
		w.pass(pick(w, 0, newsTakes, mendingTakes, mendingTakes))
	}
	outage(w)
}

func (w *world) sometimes(times, outOf int, s step) {
	if w.rand.IntN(outOf) < times {
		w.pass(w.upTo(time.Millisecond))
		s(w)
	}
}

// someInstance is mostly the story's lead, since most faults need several events at one instance.
func (w *world) someInstance() *instance {
	if w.lead != nil && w.lead.process != nil && !w.oneIn(6) {
		return w.lead
	}
	return pick(w, w.instances...)
}

func (w *world) drawObstacle() step {
	obstacles := []step{twist, twist, fillDiskAfterSave}
	if len(w.instances) > 1 {
		obstacles = append(obstacles, partition, partition, partition, partition, startOrStop, rotateKey)
	}
	return pick(w, obstacles...)
}

// allowSomeone mostly waits until the allow is no longer fresh, since the webhook is not asked before that.
func allowSomeone(w *world) {
	q := w.drawQuestion()
	w.asked = append(w.asked, q)
	for range pick(w, 1, len(w.instances)) {
		w.ask(pick(w, w.instances...), q, usualTimeout)
	}
	fresh := w.lead.settings.lifetimes(q.kind).allowTTL
	w.pass(100*time.Millisecond + pick(w, 0, fresh, fresh, fresh, fresh, fresh, fresh, saveEvery))
}

func fillDiskAfterSave(w *world) {
	w.pass(saveEvery)
	w.fillDisk(w.someInstance())
}

// outlive waits until one instance's last allow has only just run out, or until it has tidied up too.
func outlive(w *world) {
	in, q := w.someInstance(), w.lastAsked()
	var sent time.Time
	for _, c := range w.calls {
		if c.question == q && c.verdict == allowed {
			sent = c.sent
		}
	}
	w.pass(max(0, time.Until(sent.Add(in.settings.life(q.kind)))) + pick(w, w.upTo(time.Second), saveEvery))
}

// refuse mostly lifts its rule again, which must bring nothing back.
func refuse(w *world) {
	reload(setRule)(w)
	for _, in := range w.instances {
		w.ask(in, w.vary(w.lastAsked()), usualTimeout)
	}
	w.pass(w.upTo(200 * time.Millisecond))
	w.sometimes(3, 4, reload(liftRule))
}

// incident has a sick webhook deny one review again and again, and allow another in between.
func incident(w *world) {
	in, q, other := w.someInstance(), w.lastAsked(), loginOf(w.tokens[3])
	other.about = fmt.Sprint("incident-", w.rand.Uint32())
	w.setWeather(sick, false)
	for _, next := range []question{q, other, q} {
		w.ask(in, next, usualTimeout)
		w.pass(sickTakes)
	}
	w.ask(in, q, usualTimeout)
}

// recovery has a sick webhook's last denial arrive after the mended one has answered the same review.
func recovery(w *world) {
	in, q := w.someInstance(), w.lastAsked()
	w.setWeather(sick, false)
	w.ask(in, q, usualTimeout)
	mend(w)
	w.pass(timely + w.upTo(time.Second))
	w.ask(in, q, usualTimeout)
	w.pass(sickTakes)
}
