package breaker

import (
	"context"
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
	g := &Gate{state: state{report: report, classes: make([]class, n), services: map[serviceKey]*service{}, credit: firstCredit}}
	g.state.configure(settings)
	g.state.setReplicas(nil)
	return g
}

// change applies an event, and then starts whatever may start.
func (g *Gate) change(event func(s *state, now time.Time)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s, now := &g.state, time.Now()
	event(s, now)
	wait := s.dispatch(now)
	if s.inUse == 0 && s.waiting == [FlowCount]int{} || !g.wakesAt.IsZero() && !g.wakesAt.After(now.Add(wait)) {
		return
	}
	g.wakesAt = now.Add(wait)
	if g.timer == nil {
		g.timer = time.AfterFunc(wait, g.wake)
	} else {
		g.timer.Reset(wait)
	}
}

func (g *Gate) wake() {
	g.change(func(s *state, now time.Time) {
		g.wakesAt = time.Time{}
		s.age(now)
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
	g.change(func(s *state, _ time.Time) { s.configure(settings) })
}

// SetReplicas says where calls may go. Replicas that stay keep their slots, limits
// and health. An empty list means one replica whose address is empty.
func (g *Gate) SetReplicas(addresses []string) {
	g.change(func(s *state, _ time.Time) { s.setReplicas(addresses) })
}

// Acquire waits for a slot until ctx ends. The caller must end the slot with Done.
func (g *Gate) Acquire(ctx context.Context, req Request) (*Slot, error) {
	var (
		w       *waiter
		maxWait time.Duration
	)
	g.change(func(s *state, now time.Time) {
		if s.MaxWait > 0 {
			maxWait = s.MaxWait + s.rateWait(req.Lane.Flow, now)
		}
		w = s.enqueue(req, now)
		if w.line != nil {
			w.decided = make(chan struct{})
		}
	})
	if w.decided != nil {
		g.await(ctx, w, maxWait)
	}
	if w.slot != nil {
		w.slot.gate = g
	}
	return w.slot, w.err
}

func (g *Gate) await(ctx context.Context, w *waiter, maxWait time.Duration) {
	if maxWait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, maxWait, ErrQueueTimeout)
		defer cancel()
	}
	select {
	case <-w.decided:
	case <-ctx.Done():
		g.change(func(s *state, _ time.Time) {
			if w.line != nil {
				s.decide(w, nil, context.Cause(ctx))
			}
		})
	}
}

// Force takes a slot past every limit, so that calls made while only observing
// still count when enforcing begins. overCap is about Settings.Start.
func (g *Gate) Force(req Request) (slot *Slot, overCap bool) {
	g.change(func(s *state, now time.Time) {
		r := s.choose(&req, now, func(*replica) bool { return true })
		if r == nil {
			r = s.replicas[0]
		}
		r.ceiling.force()
		slot, overCap = s.occupy(r, req, now), len(r.out) > s.Start
		slot.gate = g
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
			r.ceiling.force()
			slot = s.occupy(r, req, now)
			slot.gate = g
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
		return s.choose(&Request{Placement: Elsewhere, Replica: address}, time.Time{}, func(r *replica) bool { return r.address != address }) != nil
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
	return ask(g, func(s *state) bool { return s.has(ruleRetry) && s.credit.take() })
}
