package breaker

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Gate guards one webhook. It gives the rules a lock, a clock and a way to wait.
type Gate struct {
	mu    sync.Mutex
	state state
	// timer runs while calls are out or waiting. It is due at wakesAt, or that is zero.
	timer   *time.Timer
	wakesAt time.Time
}

// NewGate returns a gate for the classes below n, with one replica whose address is
// empty. report runs under the gate's lock: it must not block or call back.
func NewGate(n Class, settings Settings, report func(Change)) *Gate {
	g := new(Gate)
	g.state = state{Settings: settings, gate: g, report: report, classes: make([]class, n), services: map[serviceKey]*service{}, credit: firstCredit}
	g.state.setReplicas(nil)
	g.timer = time.AfterFunc(tick, g.wake)
	return g
}

// change applies an event, and then starts whatever may start.
func (g *Gate) change(event func(s *state, now time.Time)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s, now := &g.state, time.Now()
	event(s, now)
	wait := s.dispatch(now)
	idle := len(s.out) == 0 && s.waiting == [FlowCount]int{}
	if !idle && (g.wakesAt.IsZero() || g.wakesAt.After(now.Add(wait))) {
		g.wakesAt = now.Add(wait)
		g.timer.Reset(wait)
	}
}

func (g *Gate) wake() {
	g.change(func(s *state, now time.Time) {
		g.wakesAt = time.Time{}
		for _, slot := range s.out {
			s.mark(slot, now)
		}
		for c := range s.classes {
			s.thin(&s.classes[c], now)
		}
	})
}

// ask puts a question to the rules that lets no call start.
func ask[T comparable](g *Gate, question func(s *state) T) T {
	g.mu.Lock()
	defer g.mu.Unlock()
	return question(&g.state)
}

// Configure changes the limits in place. Slots in use and open circuits carry
// over: after a cut in the cap, no call starts until enough have ended.
func (g *Gate) Configure(settings Settings) {
	g.change(func(s *state, _ time.Time) {
		old := s.Settings
		s.Settings = settings
		if s.OpenFor != old.OpenFor {
			s.retime()
		}
		if s.Least != old.Least || s.Start != old.Start || s.Most != old.Most {
			for _, r := range s.replicas {
				s.resize(r)
			}
		}
	})
}

// SetReplicas says where calls may go. Replicas that stay keep their slots, limits
// and health. An empty list means one replica whose address is empty.
func (g *Gate) SetReplicas(addresses []string) {
	g.change(func(s *state, _ time.Time) { s.setReplicas(addresses) })
}

// Acquire waits for a slot until ctx ends. The caller must end the slot with Done.
func (g *Gate) Acquire(ctx context.Context, req Request) (*Slot, error) {
	w := &waiter{Request: req}
	var tooLong <-chan time.Time
	g.change(func(s *state, now time.Time) {
		paced := s.rateWait(req.Lane.Flow, now)
		s.enqueue(w, paced, now)
		if w.line != nil && s.MaxWait > 0 {
			tooLong = time.After(s.MaxWait + paced)
		}
	})
	if w.decided == nil {
		return w.slot, w.err
	}
	cause := ErrQueueTimeout
	select {
	case <-w.decided:
		return w.slot, w.err
	case <-tooLong:
	case <-ctx.Done():
		cause = context.Cause(ctx)
	}
	g.change(func(s *state, _ time.Time) {
		if w.line != nil {
			s.decide(w, nil, cause)
		}
	})
	return w.slot, w.err
}

// Force takes a slot past every limit, so that calls made while only observing still count
// when enforcing begins. The request must not insist on a replica. overCap is about Settings.Start.
func (g *Gate) Force(req Request) (slot *Slot, overCap bool) {
	g.change(func(s *state, now time.Time) {
		r := s.choose(&req, now, func(*replica) bool { return true })
		r.ceiling.TryAcquire(1)
		slot = s.occupy(r, req, now)
		overCap = len(r.out) > s.Start
	})
	return slot, overCap
}

// TryAcquire takes a slot only if its flow has one free now, and otherwise returns nil.
// It is for work that is no call, and so does not count toward MaxPerSecond.
func (g *Gate) TryAcquire(req Request) (slot *Slot) {
	g.change(func(s *state, now time.Time) {
		r := s.choose(&req, now, func(r *replica) bool {
			return len(r.out) < max(1, s.Start-s.keptFrom(req.Lane, false)) && s.load(r) < s.Most
		})
		if r != nil {
			r.ceiling.TryAcquire(1)
			slot = s.occupy(r, req, now)
		}
	})
	return slot
}

// GivesUpAt is when a review that has waited since then fails for silence, unless
// somebody is allowed first.
func (g *Gate) GivesUpAt(req *Request, since time.Time) time.Time {
	return ask(g, func(s *state) time.Time { return s.givesUpAt(req, since) })
}

// Patience is how long a class may be silent: Silence, or more if its allows are usually slow.
func (g *Gate) Patience(c Class) time.Duration {
	return ask(g, func(s *state) time.Duration { return s.patience(&s.classes[c]) })
}

// State returns the state of a request's circuit.
func (g *Gate) State(req *Request) State {
	return ask(g, func(s *state) State { return s.services[req.service()].state() })
}

// HasOther reports whether there is any replica but this one to try.
func (g *Gate) HasOther(address string) bool {
	return ask(g, func(s *state) bool {
		return slices.ContainsFunc(s.replicas, func(r *replica) bool { return r.address != address && s.replaces(r, address) })
	})
}

// Pick names a replica that is in service, for a request that takes no slot.
func (g *Gate) Pick() string {
	return ask(g, func(s *state) string {
		return s.choose(&Request{Aside: true}, time.Time{}, func(*replica) bool { return true }).address
	})
}

// TakeRetry takes one more call for a review from the budget, if it can.
func (g *Gate) TakeRetry() bool {
	return ask(g, func(s *state) bool { return s.has("retry") && s.takeCredit() })
}
