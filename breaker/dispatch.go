package breaker

import (
	"cmp"
	"slices"
	"time"
)

const (
	// maxPasses is how many other calls may start while a queue waits, before it is owed a turn.
	maxPasses = 4
	// tick is how soon the gate sees that a call has become slow or late, or that a probe is due.
	tick = 50 * time.Millisecond
)

// enqueue queues a request, which may decide it at once. paced is its rateWait.
func (s *state) enqueue(w *waiter, paced time.Duration, now time.Time) {
	w.arrived = now
	if !w.Aside {
		s.sources.see(w.party(), now)
		s.paths.see(w.Service, now)
	}
	if w.Guarded {
		s.allowMoreTime(&w.Request)
	}
	if paced > 0 && paced >= w.Deadline.Sub(now) {
		w.err = ErrRateLimited
		return
	}
	// Most calls find nobody waiting and a slot free, and so are spared the cost of the queue.
	if s.waiting == [FlowCount]int{} && s.pause(now) <= 0 && w.flow() == w.Lane.Flow {
		r, _ := s.place(w, now)
		w.slot = s.start(w, r, &s.classes[w.Lane.Class].queues[w.Lane.Flow], now)
	}
	if w.slot != nil {
		return
	}
	s.line(w, w.Lane.Flow)
	s.dispatch(now)
	switch {
	case w.line == nil:
	case s.services[w.service()].state() != Closed && !s.awaitsProbe(w):
		s.decide(w, nil, ErrOpen)
	case s.classes[w.Lane.Class].queued[w.Lane.Flow] > s.MaxQueue:
		s.decide(w, nil, ErrQueueFull)
	default:
		w.decided = make(chan struct{})
	}
}

func (s *state) decide(w *waiter, slot *Slot, err error) {
	s.unline(w)
	w.slot, w.err = slot, err
	if w.decided != nil {
		close(w.decided)
	}
}

// anyWaiting leaves junk aside.
func (s *state) anyWaiting() bool { return s.waiting[Known]+s.waiting[Returning]+s.waiting[New] > 0 }

// busyQueues returns those with waiters, in the order in which to serve them: any that
// is owed a turn, then by flow, and within a flow the one that has waited longest.
func (s *state) busyQueues() (busy []*queue) {
	for c := range s.classes {
		for rank := range overdue + 1 {
			if q := &s.classes[c].queues[rank]; q.all.Len() > 0 {
				busy = append(busy, q)
			}
		}
	}
	owed := func(q *queue) int { return q.passes * one(q.passes >= maxPasses && q.rank != overdue) }
	slices.SortStableFunc(busy, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(owed(b), owed(a)), cmp.Compare(a.rank, b.rank), cmp.Compare(a.served, b.served))
	})
	return busy
}

// dispatch starts every waiting call that may start, and returns how soon to look again.
func (s *state) dispatch(now time.Time) time.Duration {
	for s.waiting != [FlowCount]int{} {
		if pause := s.pause(now); pause > 0 {
			return min(pause, tick)
		}
		queues := s.busyQueues()
		moved := false
		for _, q := range queues {
			moved = moved || s.serve(q, queues, now)
		}
		if !moved {
			break
		}
	}
	return tick
}

// serve starts one of a queue's calls, or moves one to the flow that it now belongs
// in, and reports whether it did.
func (s *state) serve(q *queue, busy []*queue, now time.Time) bool {
	first := q.oldest()
	c, state := &s.classes[first.Lane.Class], s.services[first.service()].state()
	// A probe goes to the newest, whose caller has the most time left.
	idle := s.anyServing(func(r *replica) bool { return s.mayLook(r, c, now) })
	newestFirst := state != Closed || idle
	for w := range q.inTurn(newestFirst) {
		if flow := w.flow(); flow != w.Lane.Flow {
			s.unline(w)
			w.Lane.Flow = flow
			s.line(w, flow)
			return true
		}
		r, othersMay := s.place(w, now)
		slot := s.start(w, r, q, now)
		if slot != nil {
			for _, other := range busy {
				other.passes += one(other != q)
			}
			q.turns.MoveToBack(w.line.turn)
			s.decide(w, slot, nil)
			return true
		}
		if !othersMay {
			break
		}
	}
	return false
}

// place returns the replica that a waiter may go to now. With none, it says whether
// the reason is the waiter's own, so that those behind it are worth a look.
func (s *state) place(w *waiter, now time.Time) (_ *replica, othersMay bool) {
	svc, c := s.services[w.service()], &s.classes[w.Lane.Class]
	state := svc.state()
	if state == Open {
		return nil, w.Service != ""
	}
	// One source cannot open a circuit, yet the webhook may be down. Its review can then
	// be neither skipped nor refused, so it is sent, as it would be with no proxy.
	// Half of the ceiling is kept from such reviews, or two users could jam it.
	unproven := w.Guarded && svc != nil && slices.Contains(svc.failed, w.Source)
	r := s.choose(&w.Request, now, func(r *replica) bool {
		return s.hasRoom(r, &w.Request, w.Aside || unproven && len(r.out) < s.Most/2 || state == HalfOpen || w.Lane.Flow != Doubtful && s.mayLook(r, c, now))
	})
	if r != nil && !s.fair(&w.Request, now) {
		return nil, true
	}
	return r, w.Aside || w.particular() || w.Guarded && svc != nil && len(svc.failed) > 0
}

// start gives a queue's turn to a waiter. It returns nil if there is no replica, or that is at its ceiling.
func (s *state) start(w *waiter, r *replica, q *queue, now time.Time) *Slot {
	if r == nil {
		return nil
	}
	admitted := r.ceiling.TryAcquire(1)
	if !admitted {
		return nil
	}
	s.takeTurn(now)
	slot := s.occupy(r, w.Request, now)
	if slot.service.state() == HalfOpen {
		slot.service.fail()
	}
	q.served, q.passes = slot.number, 0
	return slot
}

// pause is how long the pace holds back the next call.
func (s *state) pause(now time.Time) time.Duration { return s.turnAt.Add(s.gap()).Sub(now) }
