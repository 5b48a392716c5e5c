package proxy

import "time"

// canaryWithin is the longest that a denial can wait for the canary to be asked:
// a round under way, with its wait for a slot, and then the next round's wait.
const canaryWithin = 2*modelDeadline + modelTimeout

// canaryRecord is what the oracle knows of the canary. Between a canary that surely
// shields and one that surely does not lie crashes and reloads, when either will do.
type canaryRecord struct {
	*person
	// passedAt holds the upstreams that ever allowed it.
	passedAt map[string]bool
	// armed is since when the proxy has surely known it to pass, or zero.
	armed time.Time
	// changed is when it was last turned on or off, or the upstream replaced.
	changed time.Time
}

func (c *canaryRecord) reloaded(from, to settings) {
	if from.canary != to.canary || from.host != to.host {
		c.armed, c.changed = time.Time{}, time.Now()
	}
}

// settledFor reports whether a call was surely made under today's canary setting,
// though it may have waited for a slot since before a reload.
func (c *canaryRecord) settledFor(v *verdict) bool { return v.sent.Sub(c.changed) > modelDeadline }

// canaryMayJudge is false for a denial that must stand or fall by its timing alone.
func (o *oracle) canaryMayJudge(v *verdict) bool {
	return v.kind == login && o.canary.passedAt[v.host] && (o.settings.canary || !o.canary.settledFor(v))
}

// shields reports whether a verdict is a denial that the canary must judge.
func (o *oracle) shields(v *verdict) bool {
	standing := o.owed[v.subject]
	return v.kind == login && !v.allow && !v.observed && !o.canary.armed.IsZero() && o.canary.settledFor(v) &&
		standing != nil && !standing.contested && time.Now().Before(standing.staleUntil)
}

// canaryAnswered lets a pass bear out the denials that came before it was asked.
func (o *oracle) canaryAnswered(round *verdict) {
	if !round.allow {
		return
	}
	o.canary.passedAt[round.host] = true
	if o.settings.canary && o.canary.settledFor(round) && o.canary.armed.IsZero() {
		o.canary.armed = time.Now()
	}
	for _, v := range o.verdicts {
		waited := round.sent.Sub(v.arrived)
		if v.kind != login || v.allow || v.host != round.host || v.process != round.process || waited < 0 || waited > canaryWithin {
			continue
		}
		v.believable, v.settled, v.freshUntil = true, time.Now(), time.Time{}
		v.limit(o.settings)
		for _, other := range o.verdicts {
			other.contested = other.contested || other.subject == v.subject
		}
	}
}

// denialGiven ends the allows from before a denial that a caller was given, and
// that the proxy has therefore believed, with a canary or without.
func (o *oracle) denialGiven(v *verdict) {
	for _, other := range o.verdicts {
		if other.subject == v.subject && other.allow && other.ended && other.sent.Before(v.sent) {
			other.overruled = earlier(other.overruled, time.Now())
		}
	}
}
