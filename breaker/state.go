package breaker

import (
	"slices"
	"time"
)

const (
	// Each answer earns two repeats, which is enough when every other call fails.
	creditPerAnswer = 2
	// maxCredit lets one restart of the webhook cut off a good many calls, and
	// firstCredit is what a webhook has before its first answer.
	maxCredit   = 50
	firstCredit = 10
)

// state is the gate's rules, as a machine that is given events and the time. It has
// no lock, goroutine or timer.
type state struct {
	Settings
	pace
	// gate is only for its slots to come back through.
	gate     *Gate
	report   func(Change)
	classes  []class
	services map[serviceKey]*service
	replicas []*replica

	sources company[Source]
	paths   company[string]
	// waiting counts each flow's waiters, over all classes.
	waiting [FlowCount]int
	// started numbers the calls, so that "sent after" needs no clock.
	started uint64
	// out is every replica's calls, and peak the most that there have been.
	out  []*Slot
	peak int
	// credit is the one budget for retries and hedges. In an outage it is soon spent, so
	// the load is not multiplied.
	credit int
}

func (s *state) takeCredit() bool {
	had := s.credit > 0
	s.credit = max(0, s.credit-1)
	return had
}

// occupy records a call that has its place under the replica's ceiling.
func (s *state) occupy(r *replica, req Request, now time.Time) *Slot {
	s.started++
	slot := &Slot{Request: req, Address: r.address, gate: s.gate, replica: r, service: s.serviceOf(&req), number: s.started, limit: r.value, sent: now}
	slot.beside = count(r.out, func(other *Slot) bool { return !other.overtaken || !other.slow })
	r.out, r.lastSent, r.triedAt = append(r.out, slot), slot.number, now
	if !req.Aside {
		r.movedAt = now
	}
	slot.service.out++
	s.out = append(s.out, slot)
	s.peak = max(s.peak, len(s.out))
	slot.Risked = req.Guarded && r.state == LeftOut && s.anyServing((*replica).well)
	if req.Ticket != nil {
		req.Ticket.sent.CompareAndSwap(nil, &slot.sent)
		req.Ticket.HeldUp.CompareAndSwap(false, slot.Risked)
	}
	return slot
}

// mark notes that a call has become slow or late.
func (s *state) mark(slot *Slot, now time.Time) {
	if slot.Aside || slot.late && slot.judged {
		return
	}
	c, took := &s.classes[slot.Lane.Class], now.Sub(slot.sent)
	if !slot.slow && took < min(minSlow, s.lateAfter(slot)) {
		return
	}
	if !slot.late && took >= s.lateAfter(slot) {
		slot.late = true
		slot.replica.failures++
		if slot.onLate != nil {
			slot.onLate()
		}
		s.blame(slot, "calls are late, and nothing is answered", now)
	}
	slot.slow = slot.slow || slot.late || took >= c.slowAfter()
	if slot.slow && !slot.judged && c.answered >= slot.number {
		s.judge(slot, now)
	}
}

// judge takes a slow call, once a later one has been answered. If that was at the same
// replica, this call is at fault. If only elsewhere, its replica is.
func (s *state) judge(slot *Slot, now time.Time) {
	c := &s.classes[slot.Lane.Class]
	slot.judged = true
	if !slot.overtaken && !c.flooded {
		s.strike(slot, ReasonStalls, now)
	}
	if slot.Lane.Flow.stranger() && !slot.Repeat {
		s.sawStranger(c, true)
	}
	switch {
	case !slot.overtaken || slot.Ticket == nil:
	case slot.Lane.Flow == Returning, slot.flow() == Doubtful:
		slot.Ticket.stuck.Store(maxStuck)
	default:
		slot.Ticket.known.Store(slot.Lane.Flow == Known)
		slot.Ticket.stuck.Add(1)
	}
}

func (s *state) lateAfter(slot *Slot) time.Duration {
	if slot.FailsAfter > 0 {
		return slot.FailsAfter
	}
	return s.patience(&s.classes[slot.Lane.Class])
}

// finish frees a call's slot, and learns from its result.
func (s *state) finish(slot *Slot, result Result, now time.Time) {
	r := slot.replica
	ahead := slices.Index(r.out, slot)
	if ahead < 0 {
		return
	}
	r.out = slices.Delete(r.out, ahead, ahead+1)
	s.out = slices.DeleteFunc(s.out, func(other *Slot) bool { return other == slot })
	if len(r.out) < s.Most {
		r.ceiling.Release(1)
	}
	slot.service.out--
	if slot.Aside || result == Neutral {
		return
	}
	r.calls++
	c, took := &s.classes[slot.Lane.Class], now.Sub(slot.sent)
	// A late denial is how a sick webhook ends a call, unless its allows are as slow.
	answered := result == Answered || result == Denied && took < s.lateAfter(slot) && took < max(Silence, slot.FailsAfter, 2*c.usual())
	if answered {
		s.answered(slot, result, r.out[:ahead], now)
	} else {
		s.failed(slot, result, now)
	}
	if slot.Lane.Flow.stranger() && (result == Answered || slot.slow && !slot.judged && !slot.Repeat) {
		s.sawStranger(c, result != Answered)
	}
	s.learn(slot, result, ahead, now)
	s.backOff(slot, result)
}

func (s *state) answered(slot *Slot, result Result, earlier []*Slot, now time.Time) {
	c, r, svc := &s.classes[slot.Lane.Class], slot.replica, slot.service
	for _, other := range earlier {
		other.overtaken = true
	}
	c.answered, r.movedAt, svc.heard = max(c.answered, slot.number), now, s.started
	if result == Answered {
		svc.allowedAt = now
		c.crowded = c.flooded && (c.crowded || slot.slow && !slot.overtaken) && s.has("crowd")
		if !c.crowded {
			c.add(now.Sub(slot.sent), 16)
		}
		r.heardAllow(slot, s.Start)
	} else {
		r.heardDenial(slot)
	}
	s.closeCircuit(svc, "a call was answered")
	s.credit = min(s.credit+creditPerAnswer, maxCredit)
	s.hangUp(r)
}

func (s *state) failed(slot *Slot, result Result, now time.Time) {
	s.mark(slot, now)
	slot.replica.failures += uint64(one(!slot.late))
	if result == Unreachable {
		s.strike(slot, ReasonUnreachable, now)
	} else if !slot.judged {
		s.strike(slot, ReasonErrors, now)
	}
	switch {
	case s.CountErrors, slot.slow:
		s.blame(slot, "calls fail, and nothing is answered", now)
	case slot.service.state() != Closed:
		s.closeCircuit(slot.service, "calls fail at once, so asking costs little")
	}
}
