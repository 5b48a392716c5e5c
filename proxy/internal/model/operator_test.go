package model

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy"
)

func purge(w *world) {
	p, q := w.someInstance().process, w.lastAsked()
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
	in := w.someInstance()
	w.stop(in, w.oneIn(2))
	w.pass(w.upTo(pick(w, time.Second, 5*time.Second)))
	w.start(in)
}

func startOrStop(w *world) {
	in := pick(w, w.instances...)
	if i := slices.IndexFunc(w.instances, func(in *instance) bool { return in.process == nil }); i >= 0 {
		w.start(w.instances[i])
	} else {
		w.stop(in, w.oneIn(2))
	}
}

func fillOrFreeDisk(w *world) {
	if in := w.someInstance(); w.oneIn(3) {
		w.freeDisk(in)
	} else {
		w.fillDisk(in)
	}
}

func partition(w *world) {
	in := w.someInstance()
	if i := slices.IndexFunc(w.instances, func(in *instance) bool { return in.cutOff }); i >= 0 {
		in = w.instances[i]
	}
	w.disturb(in)
	in.cutOff = !in.cutOff
	w.note("%s is cut off from its peers: %t", in.name, in.cutOff)
}

func reconnect(w *world) {
	for _, in := range w.instances {
		if in.cutOff {
			partition(w)
		}
		if in.process == nil {
			w.start(in)
		}
	}
	if w.rough {
		roughen(w)
	}
}

func roughen(w *world) {
	for _, in := range w.instances {
		w.disturb(in)
	}
	w.rough = !w.rough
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
