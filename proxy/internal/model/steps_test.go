package model

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

type step func(*world)

const usualTimeout = 30 * time.Second

// drawTwists picks the few kinds of event that one seed is about.
func (w *world) drawTwists() (twists []step) {
	all := []step{
		burst, changeWeather, changeWeather, waitLong, restart, restart, fillOrFreeDisk,
		reload(setName, setRemoved), reload(setHost, setHost, setIdentity), reload(setRule, liftRule), reload(setLifetimes), reload(setMode),
		reload(setReplicas, setCanary, setLimit, setDeadline, setStaleAfter, setOnFailure),
	}
	if len(w.instances) > 1 {
		all = append(all, startOrStop, partition, partition, roughen, rotateKey)
	}
	for range pick(w, 2, 3, 4, 6, 30) {
		twists = append(twists, pick(w, all...))
	}
	// What an instance has saved shows only after a restart.
	return append(twists, pick(w, restart, wait))
}

// deck returns the steps that a seed draws from, each as often as its weight.
func (w *world) deck() []step {
	return slices.Concat(
		slices.Repeat([]step{review, review, review, twist}, 8),
		slices.Repeat([]step{story, story, wait, mend}, 4),
		slices.Repeat([]step{reviewEverywhere, outage, reinstate}, 2),
		[]step{revoke, purge, changeGroups, pick(w, calm, wait, insist)},
	)
}

func twist(w *world) {
	w.pass(w.upTo(time.Millisecond))
	pick(w, w.twists...)(w)
}

func review(w *world) {
	q := w.drawQuestion()
	w.asked = append(w.asked, q)
	w.ask(pick(w, w.instances...), q, pick(w, usualTimeout, usualTimeout, usualTimeout, 10*time.Second, time.Second))
	w.pass(w.upTo(pick(w, 10*time.Millisecond, 200*time.Millisecond)))
}

func reviewEverywhere(w *world) {
	for _, in := range w.instances {
		for i, q := range w.recent() {
			if !slices.Contains(w.recent()[:i], q) {
				w.ask(in, q, usualTimeout)
			}
		}
	}
	w.pass(w.upTo(time.Second))
}

func burst(w *world) {
	in := pick(w, w.instances...)
	for range 8 {
		q := w.drawQuestion()
		q.about = fmt.Sprint("burst-", w.rand.IntN(8))
		w.ask(in, q, usualTimeout)
	}
}

func wait(w *world) { w.pass(w.upTo(pick(w, time.Second, 3*time.Second, 8*time.Second))) }

func waitLong(w *world) { w.pass(w.upTo(pick(w, 20*time.Second, 70*time.Second))) }

func (w *world) setWeather(to weather, spared bool) {
	if to != w.weather {
		w.note("the webhook is %s (second replica spared: %t)", to, spared)
		w.weather, w.spared, w.changed = to, spared, time.Now()
	}
}

func changeWeather(w *world) {
	w.setWeather(pick(w, slow, slow, erratic, erratic, sick, sick, denying, failing, hanging, unreachable), w.oneIn(3))
}

func mend(w *world) { w.setWeather(healthy, false) }

// calm lets all trouble pass, and has a new review go from one instance to the next.
func calm(w *world) {
	mend(w)
	reinstate(w)
	w.pass(denyTTL + 2*upstreamTimeout)
	for _, t := range w.tokens[:2] {
		q := loginOf(t)
		q.about = fmt.Sprint("calm-", w.rand.Uint32())
		for _, in := range w.instances {
			w.ask(in, q, usualTimeout)
			w.pass(newsTakes)
		}
	}
}

// slowCall leaves a call on its way, to be joined, or overtaken by whatever comes next.
func slowCall(w *world) {
	before := w.weather
	w.setWeather(pick(w, slow, slow, slow, sick), false)
	in := pick(w, w.instances...)
	w.ask(in, w.lastAsked(), usualTimeout)
	w.setWeather(before, false)
	w.pass(w.upTo(pick(w, time.Millisecond, time.Second, 6*time.Second)))
	if w.oneIn(3) {
		w.ask(in, w.lastAsked(), usualTimeout)
	}
}

// outage shows what the instances remember, since only then do they give it.
func outage(w *world) {
	before := w.weather
	w.setWeather(pick(w, failing, unreachable, hanging), false)
	reviewEverywhere(w)
	w.pass(w.upTo(4 * time.Second))
	w.setWeather(before, false)
}

func (w *world) setRefusal(q question, how refusal) {
	w.note("the webhook refuses %s with %+v", q, how)
	w.revoked[q.subject()] = how
}

func revoke(w *world) {
	q := w.lastAsked()
	how := refusal{verdict: denied, status: http.StatusOK, late: w.oneIn(4), withError: w.oneIn(3)}
	switch {
	case q.kind == access && w.oneIn(3):
		how.verdict = noOpinion
	case q.kind == login && w.oneIn(4):
		how.status = http.StatusUnauthorized
	}
	w.setRefusal(q, how)
	w.ask(w.someInstance(), w.vary(q), usualTimeout)
	w.pass(w.upTo(200 * time.Millisecond))
}

func reinstate(w *world) {
	if len(w.revoked) > 0 {
		w.note("the webhook refuses nobody")
		clear(w.revoked)
	}
}

func changeGroups(w *world) {
	user := w.lastAsked().user
	w.demoted[user] = !w.demoted[user]
	w.note("%s is out of the admins: %t", user, w.demoted[user])
	for _, t := range w.tokens {
		if t.user == user && t != w.lastAsked().token {
			w.ask(pick(w, w.instances...), loginOf(t), usualTimeout)
		}
	}
	w.pass(w.upTo(200 * time.Millisecond))
}

// insist has a token fail again and again, in a way that could be an outage, while another gets in.
func insist(w *world) {
	in, q := pick(w, w.instances...), loginOf(pick(w, w.tokens[:3]...))
	w.ask(in, q, usualTimeout)
	w.pass(time.Second)
	w.setRefusal(q, pick(w,
		refusal{verdict: denied, status: http.StatusOK, late: true},
		refusal{verdict: failed, status: pick(w, http.StatusInternalServerError, http.StatusNotFound, http.StatusUnprocessableEntity)}))
	for round := range mostStrikes + 3 {
		other := loginOf(w.tokens[3])
		other.about = fmt.Sprint("round-", round)
		w.ask(in, other, usualTimeout)
		w.pass(100 * time.Millisecond)
		w.ask(in, q, usualTimeout)
		w.pass(map[bool]time.Duration{true: 6 * time.Second, false: 3 * time.Second}[w.revoked[q.subject()].late])
	}
	delete(w.revoked, q.subject())
}
