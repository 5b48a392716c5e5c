package model

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy"
)

type step func(*world)

const usualTimeout = 30 * time.Second

// deck returns the steps that a seed draws from, each as often as its weight.
func (w *world) deck() []step {
	deck := slices.Concat(
		slices.Repeat([]step{review, review, review, wait}, 8),
		slices.Repeat([]step{reviewEverywhere, mend}, 4),
		slices.Repeat([]step{outage}, 3),
	)
	for _, s := range []step{
		burst, changeWeather, changeWeather, revoke, revoke, reinstate, changeGroups,
		purge, restart, startOrStop, fillOrFreeDisk, partition, roughen, rotateKey,
		reload(setName, setRemoved), reload(setHost, setHost, setIdentity), reload(setRule), reload(setLifetimes), reload(setMode),
		reload(setReplicas, setCanary, setLimit, setDeadline, setStaleAfter, setOnFailure),
	} {
		deck = append(deck, slices.Repeat([]step{s}, pick(w, 0, 0, 1, 5))...)
	}
	// These take a minute of fake time, in which the peers keep the processor busy.
	return append(deck, pick(w, wait, insist), pick(w, wait, waitLong))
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
	q := w.drawQuestion()
	how := refusal{verdict: denied, status: http.StatusOK, late: w.oneIn(4), withError: w.oneIn(3)}
	switch {
	case q.kind == access && w.oneIn(3):
		how.verdict = noOpinion
	case q.kind == login && w.oneIn(4):
		how.status = http.StatusUnauthorized
	}
	w.setRefusal(q, how)
	if w.oneIn(2) {
		w.ask(pick(w, w.instances...), w.vary(q), usualTimeout)
		w.pass(w.upTo(200 * time.Millisecond))
	}
}

func reinstate(w *world) {
	w.note("the webhook refuses nobody")
	clear(w.revoked)
}

func changeGroups(w *world) {
	user := w.drawQuestion().user
	w.demoted[user] = !w.demoted[user]
	w.note("%s is out of the admins: %t", user, w.demoted[user])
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

func purge(w *world) {
	p, q := pick(w, w.instances...).process, w.drawQuestion()
	if p == nil {
		return
	}
	order, matches := proxy.Subject{All: true}, func(question) bool { return true }
	switch {
	case q.token != nil && w.oneIn(2):
		order = proxy.Subject{Token: pick(w, q.bearer(), `"`+q.bearer()+`"`)}
		matches = func(other question) bool { return other.token == q.token }
	case !w.oneIn(5):
		order = proxy.Subject{User: pick(w, q.user, strings.ToUpper(q.user))}
		matches = func(other question) bool { return other.user == q.user }
	}
	w.note("%s purges %s: %s%s", p.name, order, order.User, order.Token)
	e := w.purged(p, matches)
	var err error
	w.enter(func() { _, _, err = p.proxy.Purge(order) })
	w.must(err)
	if len(w.instances) > 1 && w.oneIn(2) {
		w.confirm(p, e)
	}
}

// confirm holds each peer to its receipt.
func (w *world) confirm(p *process, e *ending) {
	var confirmed []string
	w.enter(func() {
		for _, receipt := range p.proxy.ConfirmPurges(context.Background()).Peers {
			if receipt.Confirmed {
				confirmed = append(confirmed, receipt.Address)
			}
		}
	})
	w.note("it is confirmed by %s", confirmed)
	for _, in := range w.instances {
		if slices.Contains(confirmed, in.address) {
			e.learn(in, time.Now())
		}
	}
}

func restart(w *world) {
	in := pick(w, w.instances...)
	w.stop(in, w.oneIn(2))
	w.pass(w.upTo(pick(w, time.Second, 5*time.Second)))
	w.start(in)
	if w.oneIn(2) {
		outage(w)
	}
}

func startOrStop(w *world) {
	in := pick(w, w.instances...)
	if i := slices.IndexFunc(w.instances, func(in *instance) bool { return in.process == nil }); i >= 0 {
		w.start(w.instances[i])
		outage(w)
	} else if len(w.instances) > 1 {
		w.stop(in, w.oneIn(2))
	}
}

func fillOrFreeDisk(w *world) {
	if in := pick(w, w.instances...); w.oneIn(3) {
		w.freeDisk(in)
	} else {
		w.fillDisk(in)
	}
}

func partition(w *world) {
	in := pick(w, w.instances...)
	if i := slices.IndexFunc(w.instances, func(in *instance) bool { return in.cutOff }); i >= 0 {
		in = w.instances[i]
	}
	w.disturb(in)
	in.cutOff = !in.cutOff
	w.note("%s is cut off from its peers: %t", in.name, in.cutOff)
}

func roughen(w *world) {
	for _, in := range w.instances {
		w.disturb(in)
	}
	w.rough = !w.rough && w.oneIn(2)
	w.note("the peers' network is rough: %t", w.rough)
}

// rotateKey takes the next step on an instance that is behind.
func rotateKey(w *world) {
	in := slices.MinFunc(w.instances, func(a, b *instance) int { return a.settings.rotation - b.settings.rotation })
	w.disturb(in)
	w.reload(in, func(s *settings) { s.rotation++ })
}

// reload changes one setting, on one instance or on all.
func reload(changes ...func(*world) edit) step {
	return func(w *world) {
		change := pick(w, changes...)(w)
		for _, in := range pick(w, w.instances, w.instances, []*instance{pick(w, w.instances...)}) {
			w.pass(w.upTo(time.Millisecond))
			w.reload(in, change)
		}
	}
}
