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

// enqueue queues a request, which may decide it at once.
func (s *state) enqueue(req Request, now time.Time) *waiter {
	w := &waiter{Request: req, arrived: now}
	if !req.Aside {
		s.sources.see(req.party(), now)
		s.paths.see(req.Service, now)
	}
	if req.Guarded {
		s.allowMoreTime(&req)
	}
	if wait := s.rateWait(req.Lane.Flow, now); wait > 0 && wait >= req.Deadline.Sub(now) {
		w.err = ErrRateLimited
		return w
	}
	s.line(w, s.queueOf(w))
	s.dispatch(now)
	switch {
	case w.line == nil:
	case s.services[w.service()].state() != Closed && !s.awaitsProbe(w):
		s.decide(w, nil, ErrOpen)
	case s.classes[w.Lane.Class].queued[w.Lane.Flow] > s.MaxQueue:
		s.decide(w, nil, ErrQueueFull)
	}
	return w
}

func (s *state) queueOf(w *waiter) *queue { return &s.classes[w.Lane.Class].queues[w.Lane.Flow] }

func (s *state) line(w *waiter, q *queue) {
	w.queue = q
	q.add(w)
	s.waiting[w.Lane.Flow]++
	s.classes[w.Lane.Class].queued[w.Lane.Flow]++
}

func (s *state) unline(w *waiter) {
	w.queue.remove(w)
	s.waiting[w.Lane.Flow]--
	s.classes[w.Lane.Class].queued[w.Lane.Flow]--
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
	add := func(of func(*class) *queue) {
		start := len(busy)
		for c := range s.classes {
			if q := of(&s.classes[c]); q.all.Len() > 0 {
				busy = append(busy, q)
			}
		}
		slices.SortFunc(busy[start:], func(a, b *queue) int { return cmp.Compare(a.served, b.served) })
	}
	for flow := range FlowCount {
		add(func(c *class) *queue { return &c.queues[flow] })
	}
	owed := func(q *queue) int { return q.passes * one(q.passes >= maxPasses) }
	slices.SortStableFunc(busy, func(a, b *queue) int { return owed(b) - owed(a) })
	add(func(c *class) *queue { return &c.overdue })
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
			s.line(w, s.queueOf(w))
			return true
		}
		r, othersMay := s.place(w, now)
		if r != nil {
			q.turns.MoveToBack(w.line.turn)
			return s.start(w, r, busy, now)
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
	return r, w.Aside || w.Placement != Anywhere || w.Guarded && svc != nil && len(svc.failed) > 0
}

func (s *state) start(w *waiter, r *replica, busy []*queue, now time.Time) bool {
	admitted := r.ceiling.take()
	if !admitted {
		return false
	}
	if s.rate != nil {
		s.rate.AllowN(now, 1)
	}
	slot := s.occupy(r, w.Request, now)
	if slot.service.state() == HalfOpen {
		slot.service.fail()
	}
	for _, q := range busy {
		q.passes++
	}
	w.queue.served, w.queue.passes, s.sentAt = slot.number, 0, now
	s.decide(w, slot, nil)
	return true
}

// pause is how long MaxPerSecond or a 429 holds back the next call.
func (s *state) pause(now time.Time) time.Duration {
	pause := s.sentAt.Add(s.throttle.gap).Sub(now)
	if s.rate != nil && s.rate.TokensAt(now) < 1 {
		pause = max(pause, s.turnsTake(1-s.rate.TokensAt(now))+time.Microsecond)
	}
	return pause
}

// rateWait estimates how long MaxPerSecond would hold up a new call. Turns are handed
// out by rank as they come due, never reserved, so a flood cannot book them ahead.
func (s *state) rateWait(flow Flow, now time.Time) time.Duration {
	if s.rate == nil {
		return 0
	}
	turns := 1 - s.rate.TokensAt(now)
	for _, n := range s.waiting[:flow+1] {
		turns += float64(n)
	}
	return s.turnsTake(turns)
}

func (s *state) turnsTake(turns float64) time.Duration {
	seconds := min(max(0, turns/s.MaxPerSecond), time.Hour.Seconds())
	return time.Duration(seconds * float64(time.Second))
}
