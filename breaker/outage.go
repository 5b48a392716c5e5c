package breaker

import (
	"errors"
	"time"
)

// outage follows one class across its flows, to tell a webhook that stalls on
// everything from one that stalls on junk, and paces the probes. Each stalled call
// holds a slot long after it has failed, so the calls spent on finding out decide
// how soon the recovery is seen, and whether a worker is free when it comes.
type outage struct {
	// failures counts those since the class's last answer.
	failures int
	// stall is how long late calls hold their slots; zero if calls fail fast.
	stall time.Duration
	// measured is set once a late call has ended, so that stall is its whole length.
	measured  bool
	nextProbe time.Time
	// tripping is set while a failure is reported that must open its circuit alone.
	tripping bool
}

func (o *outage) total(s Settings) bool { return o.stall > 0 && o.failures >= s.Failures }

// probeGap is the time between a class's probes. Under a fixed cap, the stalled
// ones must leave a slot for new users. Otherwise nobody knows how many workers
// there are, so probes slow down as they pile up. Once the length of a stall is
// known, they are spaced to keep a quarter more than MaxConcurrent out.
func (g *Gate) probeGap(c *class) time.Duration {
	s := g.settings
	if !s.grows() {
		return max(s.OpenFor/2, c.outage.stall/time.Duration(max(1, s.share(New)*g.inService()-1)))
	}
	slots := time.Duration(s.MaxConcurrent * g.inService())
	gap := s.OpenFor * time.Duration(c.holder.stalled) * 2 / (3 * slots)
	if c.outage.measured && c.outage.total(s) {
		gap = c.outage.stall * 4 / (5 * slots)
	}
	return min(max(s.OpenFor/2, gap), s.OpenFor)
}

// heldBack keeps a closed lane, in an outage, to one call at a time. If that call
// fails too, its circuit opens; one answer in the class lifts both rules.
func (g *Gate) heldBack(l *lane) bool {
	return l.unjudged > 0 && l.class.outage.total(g.settings) && l.circuit.state() == Closed
}

// probeDue reports whether a lane whose circuit is not closed may send this source's call.
func (g *Gate) probeDue(l *lane, source Source, now time.Time) bool {
	s, rested := g.settings, now.Sub(l.lastProbe)
	switch {
	case l.circuit.state() == Open || l.circuit.probing():
		return false
	case g.sources.strikes(source, now).count >= 2 && rested < 2*s.OpenFor:
		return false // it would only fail again, so others are asked first
	case !l.class.outage.total(s):
		return true
	}
	// The flows share the pace, but a flood cannot take every turn: known users
	// have every other one, and the rest one in each stall.
	turn := l.class.outage.stall
	if l.Flow == Known {
		turn = min(turn, 2*g.probeGap(l.class))
	}
	return rested >= turn || !now.Before(l.class.outage.nextProbe)
}

// judge gives a call's circuit its one result.
func (g *Gate) judge(slot *Slot, result error, now time.Time) {
	if slot.report == nil {
		return
	}
	l, report := slot.lane, slot.report
	slot.report = nil
	l.unjudged--
	if !errors.Is(result, errFailed) {
		report(result)
		return
	}
	o, was := &l.class.outage, l.circuit.state()
	if l.class.answered < slot.number {
		o.failures++
	}
	o.tripping = slot.inOutage && o.total(g.settings)
	report(errFailed)
	o.tripping = false
	if l.circuit.state() != Open {
		return
	}
	for l.queue.length > 0 {
		g.decide(l.queue.next(now), nil, ErrOpen)
	}
	if was == Closed {
		l.lastProbe = now
		g.onChange(l.Lane, Open)
	}
}

// blame says whether a failure is evidence against the webhook, and not just
// against this source or this one call.
func (g *Gate) blame(slot *Slot, now time.Time) error {
	strikes := g.sources.strikes(slot.request.Source, now).count
	if slot.lane.lastAnswered > slot.number || slot.request.Repeat || strikes >= 2 || strikes == 1 && !slot.probe {
		return errExcluded
	}
	return errFailed
}

// recovered closes a lane's circuit, if closes is set, and after an outage those
// of its whole class.
func (g *Gate) recovered(l *lane, closes bool) {
	over := l.class.outage.failures >= g.settings.Failures
	l.class.outage.failures, l.class.outage.measured = 0, false
	for _, other := range l.class.lanes {
		if !over && (other != l || !closes) {
			continue
		}
		other.trusted = other.trusted || over
		if other.circuit.state() != Closed {
			other.circuit.close()
			g.onChange(other.Lane, Closed)
		}
	}
}
