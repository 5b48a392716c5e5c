package model

import (
	"slices"
	"time"
)

const (
	// A denial within this time is timely, unless a shorter deadline is set.
	timely = 3 * time.Second
	// News reaches a peer within two seconds. After trouble, a lost question is first waited out.
	newsTakes, mendingTakes = 2 * time.Second, 8 * time.Second
	// mostStrikes is how often a token may fail alone before it must count as refused.
	mostStrikes = 9
)

// ending is something that must have ended the allows whose calls were sent before it.
type ending struct {
	promise promise
	before  time.Time
	matches func(*call) bool
	origin  *instance
	reach   reach
	// known is the time from which each instance must heed it.
	known map[*instance]time.Time
}

// reach is how far an ending must travel.
type reach int

const (
	// here is for what does not leave its instance, such as a refuse rule.
	here reach = iota
	// passing is for a denial that found no allow. It is told to peers, but neither
	// saved nor passed on, since a flood of bad tokens must not fill the disk.
	passing
	everywhere
)

func (w *world) end(p promise, origin *instance, r reach, before time.Time, matches func(*call) bool) *ending {
	e := &ending{p, before, matches, origin, r, map[*instance]time.Time{origin: time.Now()}}
	w.endings = append(w.endings, e)
	return e
}

func (e *ending) ends(allow *call) bool { return allow.sent.Before(e.before) && e.matches(allow) }

func (e *ending) learn(in *instance, at time.Time) {
	if known, ok := e.known[in]; !at.After(time.Now()) && (!ok || at.Before(known)) {
		e.known[in] = at
	}
}

// tells returns since when an instance has had an ending to pass on.
func (e *ending) tells(in *instance) (time.Time, bool) {
	since, known := e.known[in]
	return since, known && (e.reach == everywhere || e.reach == passing && in == e.origin)
}

// linked returns since when two instances have been in steady touch.
func (w *world) linked(a, b *instance) (time.Time, bool) {
	return latest(a.disturbed, b.disturbed), a != b && a.process != nil && b.process != nil && !a.cutOff && !b.cutOff && !w.rough
}

// disturb comes before any change to an instance's links.
func (w *world) disturb(in *instance) {
	w.spread()
	in.disturbed = time.Now()
}

// spread works out what has had time to arrive where.
func (w *world) spread() {
	settled := true
	for range len(w.instances) - 1 { // once for each hop
		for _, from := range w.instances {
			for _, to := range w.instances {
				steady, linked := w.linked(from, to)
				settled = settled && (from == to || linked && time.Since(steady) > mendingTakes+2*newsTakes)
				for _, e := range w.endings {
					if since, tells := e.tells(from); linked && tells {
						e.learn(to, latest(since.Add(newsTakes), steady.Add(mendingTakes)))
					}
				}
			}
		}
	}
	if settled {
		w.settled = time.Now().Add(-time.Duration(len(w.instances)-1) * newsTakes)
	}
}

// mustKnow includes what a peer knew when the process started, since allows wait for that news.
func (w *world) mustKnow(p *process, e *ending) bool {
	if since, known := e.known[p.instance]; known && since.Before(time.Now()) {
		return true
	}
	return slices.ContainsFunc(w.instances, func(peer *instance) bool {
		since, tells := e.tells(peer)
		steady, linked := w.linked(p.instance, peer)
		return tells && linked && since.Before(p.started) && !steady.After(p.started)
	})
}

// stopped lets an instance forget what it could not save. That is an excuse only if a
// peer has not heard either, and so may hand the allow back.
func (w *world) stopped(p *process, crash bool) {
	for _, e := range w.endings {
		if (p.forgetful || e.reach == passing) && len(e.known) < len(w.instances) {
			delete(e.known, p.instance)
		}
	}
	w.lose(p, crash)
}

func (w *world) purged(p *process, matches func(question) bool) *ending {
	w.doubt(matches)
	return w.end(purging, p.instance, everywhere, time.Now(), func(c *call) bool { return matches(c.question) })
}

// configured runs as a config takes effect.
func (w *world) configured(in *instance) {
	if r := in.settings.refuse; r != (rule{}) && !in.settings.removed {
		w.end(refusing, in, here, time.Now(), func(c *call) bool { return r.matches(c.question) })
	}
}

// heed draws the endings that follow from one answer of the webhook.
func (w *world) heed(c *call) {
	now := c.from.settings
	switch {
	case c.kind == admission || c.under.removed || now.removed:
	case c.isCanary():
		w.heedCanary(c)
	case c.verdict == allowed:
		w.heedGroups(c)
	case c.kind == access && !c.isTimely() && w.overtaken(c):
	case c.kind == access && c.verdict != failed:
		w.believe(c)
	case c.under.replicas || now.replicas: // another replica may be asked for a second opinion
	case c.verdict == denied && c.isTimely():
		if !c.under.canary && !now.canary {
			w.believe(c)
		}
	case c.kind == login:
		w.heedStrikes(c)
	}
}

// overtaken reports that the same process has since asked the same again, and been told yes.
// That is the webhook's newer word, so a late denial need end nothing.
func (w *world) overtaken(c *call) bool {
	return slices.ContainsFunc(w.calls[c.number:], func(later *call) bool {
		return later.from == c.from && later.question == c.question && later.sent.After(c.sent) && later.answered && later.verdict == allowed
	})
}

func (c *call) isTimely() bool {
	within := func(s settings) bool { return s.deadline == 0 || c.took() < s.deadline }
	return c.took() < timely && within(c.under) && within(c.from.settings)
}

func (c *call) promptlyAllowed() bool { return c.answered && c.verdict == allowed && c.isTimely() }

// believe has a late denial end only the allows from before its own call, since a later
// call's allow is the newer word.
func (w *world) believe(denial *call) {
	before := denial.sent
	if denial.isTimely() {
		before = denial.ended
	}
	matches := func(c *call) bool { return c.subject() == denial.subject() }
	w.end(revocation, denial.from.instance, w.reachOf(denial, matches), before, matches)
}

// reachOf goes by whether the instance surely held an allow for a call's answer to end.
func (w *world) reachOf(answer *call, matches func(*call) bool) reach {
	if slices.ContainsFunc(w.debts, func(d debt) bool {
		return matches(d.call) && d.call.sent.Before(answer.sent) && w.owes(answer.from, d, answer)
	}) {
		return everywhere
	}
	return passing
}

// toldDenied takes Breakwater at its word. With a canary, a stranger's denial is passed on unchecked.
func (w *world) toldDenied(r *request, said []*call) {
	if len(said) > 0 && !said[0].under.canary && !r.under.canary && !r.to.settings.canary {
		w.end(revocation, r.to.instance, passing, said[0].sent, func(c *call) bool { return c.subject() == r.subject() })
	}
}

// heedCanary believes the timely denials that the canary was asked straight after.
func (w *world) heedCanary(canary *call) {
	if !canary.promptlyAllowed() || canary.under != canary.from.settings || canary.under.replicas {
		return
	}
	// In observe mode nobody waits for the canary, so its last result stands in.
	if canary.under.observe && !slices.ContainsFunc(w.calls[:canary.number], func(c *call) bool {
		return c.isCanary() && c.from == canary.from && c.promptlyAllowed() && c.sent.After(w.changed)
	}) {
		return
	}
	for _, c := range slices.Backward(w.calls[:canary.number]) {
		switch {
		case c.from != canary.from:
		case c.isCanary() && !c.answered, canary.sent.Sub(c.sent) > timely:
			return
		case c.kind == login && c.verdict == denied && c.answered && c.isTimely() && c.under == canary.under && c.ended.Equal(canary.sent):
			w.believe(c)
		}
	}
}

// heedGroups is for stale allows only. One is good again once the group is given back.
func (w *world) heedGroups(newer *call) {
	if newer.kind != login || newer.admin {
		return
	}
	matches := func(c *call) bool {
		return c.kind == login && c.user == newer.user && c.admin && c.host == newer.host &&
			!slices.ContainsFunc(w.calls[newer.number:], func(later *call) bool { return later.user == c.user && later.admin })
	}
	if w.reachOf(newer, matches) == everywhere {
		w.end(groups, newer.from.instance, everywhere, newer.sent, matches)
	}
}

// heedStrikes counts a token's failures since its last allow here. Between each and the next,
// the webhook must have promptly allowed another token of the family.
func (w *world) heedStrikes(last *call) {
	// Going back in time, voucher is such an allow from before the earliest failure so far.
	strikes, first, voucher := 1, last, (*call)(nil)
	for _, c := range slices.Backward(w.calls[:last.number]) {
		switch {
		case c.from != last.from || c.kind != login:
		case c.under != last.under || c.under.observe || c.sent.Before(w.changed) || w.weather != healthy, c.token == last.token && c.verdict == allowed:
			return
		case c.question == last.question:
			if voucher != nil && c.answered && c.ended.Before(voucher.sent) {
				strikes++
			}
			first, voucher = c, nil
		case c.token != last.token && c.token.issuer == last.token.issuer && c.promptlyAllowed() && c.ended.Before(first.sent):
			voucher = c
		}
		if strikes == mostStrikes {
			w.end(singledOut, last.from.instance, here, first.sent, func(c *call) bool {
				return c.from == last.from && c.question == last.question && c.ended.Before(first.sent)
			})
			return
		}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
