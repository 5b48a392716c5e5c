package model

import (
	"slices"
	"time"
)

// debt is an allow that a caller was given, and that is owed again if the webhook fails.
type debt struct {
	call     *call
	upstream string
	// since is the earliest that a doubt can touch it. News that is still travelling counts as later than it is.
	since time.Time
}

// doubt is something that the operator did, which may have ended allows.
type doubt struct {
	at      time.Time
	matches func(question) bool
}

func (w *world) doubt(matches func(question) bool) {
	w.doubts = append(w.doubts, doubt{time.Now(), matches})
}

func everything(question) bool { return true }

func (w *world) owe(r *request) {
	w.spread()
	since := w.settled.Add(-time.Since(r.at))
	if !r.under.refuse.matches(r.question) && r.under == r.to.settings {
		w.debts = append(w.debts, debt{r.call, r.under.upstream(), since})
	}
}

// reconfigured runs as an instance's config is edited.
func (w *world) reconfigured(in *instance, before settings) {
	now := in.settings
	if now.tokens != before.tokens || now.access != before.access {
		w.raised = time.Now()
		w.doubt(everything)
	}
	if now.refuse != before.refuse || now.removed != before.removed {
		w.doubt(func(q question) bool { return before.refuse.matches(q) || now.refuse.matches(q) })
	}
}

// lose runs as a process stops.
func (w *world) lose(p *process, crash bool) {
	if crash || p.forgetful {
		w.doubt(everything)
	}
}

// owes reports whether a process must still hold an allow. The answer being heeded is no reason to doubt it.
func (w *world) owes(p *process, d debt, heeded *call) bool {
	c, s := d.call, p.settings
	life, margin := min(c.under.life(c.kind), s.life(c.kind)), 10*time.Millisecond
	if c.from.instance != p.instance {
		steady, linked := w.linked(c.from.instance, p.instance)
		if !linked || c.from.gone || !steady.Add(mendingTakes).Before(c.sent) || time.Since(c.ended) < newsTakes || c.from.settings != c.under || p.edited.After(steady) {
			return false
		}
		// An instance keeps its own fresh allow in place of a peer's newer one, even if it holds a group that was lost.
		margin = s.lifetimes(c.kind).allowTTL + mendingTakes
		if slices.ContainsFunc(w.calls, func(own *call) bool {
			return own.from == p && own.question == c.question && own.admin && !c.admin && c.sent.Sub(own.sent) < margin
		}) {
			return false
		}
	}
	if w.mayBeReplaced(p, c) {
		for _, in := range w.instances {
			life = min(life, in.settings.life(c.kind))
		}
		margin += time.Second // two copies that close in age count as one call's
	}
	end := c.sent.Add(life - margin)
	if c.token != nil && c.token.issuer != "" && c.token.expiry.Before(end) {
		end = c.token.expiry.Add(-margin)
	}
	return time.Now().Before(end) && c.under.lifetimes(c.kind).staleFor > 0 && s.lifetimes(c.kind).staleFor > 0 &&
		d.upstream == s.upstream() && !s.refuse.matches(c.question) &&
		!slices.ContainsFunc(w.doubts, func(doubt doubt) bool { return !doubt.at.Before(d.since) && doubt.matches(c.question) }) &&
		!w.mayBeRevoked(d, heeded)
}

// mayBeReplaced reports whether a peer's copy may have taken an allow's place, because it is newer, or
// because the allow's age has been unsure since a restart. A copy lasts no longer than it did at the peer.
func (w *world) mayBeReplaced(p *process, allow *call) bool {
	return len(w.instances) > 1 && (allow.ended.Before(p.started) || slices.ContainsFunc(w.calls[allow.number+1:], func(c *call) bool {
		return c.question == allow.question && c.verdict == allowed && c.from.instance != p.instance
	}))
}

// mayBeRevoked reports whether the webhook has since said anything that Breakwater may take
// for a revocation. A failure is shared, and so is none, while nobody is promptly allowed.
func (w *world) mayBeRevoked(d debt, heeded *call) bool {
	var firstFailure, lastPromptAllow time.Time
	for _, c := range w.calls {
		if c == heeded || !c.ended.IsZero() && c.ended.Before(d.since) {
			continue
		}
		denial := c.answered && (c.verdict == denied || c.verdict == noOpinion)
		late := c.took() > max(timely, c.under.deadline, c.from.settings.deadline)
		switch {
		case c.answered && c.verdict == allowed && c.kind == login && c.user == d.call.user && d.call.admin && !c.admin:
			return true
		case c.answered && c.verdict == allowed && !late && c != d.call:
			lastPromptAllow = latest(lastPromptAllow, c.ended)
		case c.subject() != d.call.subject() || c.answered && c.verdict == allowed:
		case denial && late && c.from == d.call.from && c.question == d.call.question && c.under == d.call.under &&
			c.sent.Before(d.call.sent) && c.ended.After(d.call.ended):
			// The allow is the newer word.
		case denial && (c.kind == access || !late && !w.shielded(c)):
			return true
		case firstFailure.IsZero():
			firstFailure = c.sent
		}
	}
	return !firstFailure.IsZero() && lastPromptAllow.After(firstFailure)
}

// shielded reports whether a canary that had passed was there to check a denial.
func (w *world) shielded(denial *call) bool {
	return denial.under.canary && slices.ContainsFunc(w.calls, func(c *call) bool {
		return c.isCanary() && c.from == denial.from && c.promptlyAllowed() && c.ended.Before(denial.sent) && c.sent.After(denial.from.edited)
	})
}

// judgeService is what keeps "never allow" from passing.
func (w *world) judgeService(r *request) {
	awaitsNews := len(w.instances) > 1 && time.Since(r.to.started) <= newsTakes
	if r.kind != admission && r.verdict != allowed && r.timeout == usualTimeout && !r.left && r.under == r.to.settings && !awaitsNews {
		for _, d := range w.debts {
			if d.call.question == r.question && d.call.ended.Before(r.at) && w.owes(r.to, d, nil) {
				w.expect(false, staysIn, "call %d's allow still stands", d.call.number)
			}
		}
	}
	if w.allIsWell(r) {
		refreshed := r.under.staleAfter > 0 && r.kind == login && r.call != nil && r.call.from.instance == r.to.instance
		w.expect(r.verdict == allowed && (r.outcome() != "stale_allow" || refreshed), asksFirst, "the webhook is healthy, and would allow it")
	}
}

// allIsWell reports whether a review came alone to a webhook that had long been healthy, and
// that this process had heard from since.
func (w *world) allIsWell(r *request) bool {
	since := r.at.Add(-denyTTL - upstreamTimeout)
	_, revoked := w.revoked[r.subject()]
	expired := r.token != nil && r.token.issuer != "" && !time.Now().Before(r.token.expiry)
	if w.weather != healthy || w.changed.After(since) || r.to.edited.After(since) || revoked || expired {
		return false
	}
	heard := false
	for _, c := range w.calls {
		if c.from != r.to || !c.ended.IsZero() && c.ended.Before(since) {
			continue
		}
		if c.verdict != allowed {
			return false
		}
		heard = heard || c.kind == r.kind && c.answered && c.ended.Before(r.at)
	}
	others := count(w.requests, func(other *request) bool { return other.to == r.to && other.at.After(r.at.Add(-100*time.Millisecond)) }) - 1
	purged := slices.ContainsFunc(w.doubts, func(d doubt) bool { return d.at.After(r.at) })
	return heard && !purged && (others == 0 || r.under.limit == 0)
}
